package addons

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/hk8s/hk8s/internal/helm"
)

const (
	talosBackupRole  = "os:etcd:backup"
	talosBackupImage = "ghcr.io/siderolabs/talos-backup:v0.1.0-beta.3-3-g38dad7c"
	pruneImage       = "docker.io/rclone/rclone:1.71.2"
	// talosAccount names a Talos service account, and the Secret that Talos makes for it.
	talosAccount = backupName + "-talos"
)

// pruneScript keeps the newest snapshots, whose names hold their time, and touches no other file.
const pruneScript = `set -eu
files=$(rclone lsf --files-only "$FOLDER")
printf '%s\n' "$files" | grep -E "$SNAPSHOT" | sort -r | tail -n "+$((RETENTION + 1))" | while read -r file; do
  echo "deleting $file"
  rclone deletefile "$FOLDER/$file"
done
`

func (a Args) installTalosBackup(in *installer, b backupPlan) error {
	if b.AgePublicKey == "" {
		in.Warn("addons.backup.agePublicKey is not set, so whoever can read the bucket can read the cluster's objects, apart from its Secrets.")
	}
	access, err := in.apply([]helm.Object{
		helm.NewObject("talos.dev/v1alpha1", "ServiceAccount", helm.SystemNamespace, talosAccount, helm.Values{
			"spec": helm.Values{"roles": []any{talosBackupRole}},
		}),
		helm.NewSecret(backupName, helm.Values{
			"AWS_ACCESS_KEY_ID":     secretOr(a.S3AccessKey, b.S3.AccessKey),
			"AWS_SECRET_ACCESS_KEY": secretOr(a.S3SecretKey, b.S3.SecretKey),
		}),
	})
	if err != nil {
		return err
	}
	_, err = in.apply([]helm.Object{a.backupCronJob(b)}, access...)
	return err
}

func (a Args) backupCronJob(b backupPlan) helm.Object {
	return helm.NewObject("batch/v1", "CronJob", helm.SystemNamespace, backupName, helm.Values{"spec": helm.Values{
		"schedule":          b.Schedule,
		"concurrencyPolicy": "Forbid",
		"jobTemplate": helm.Values{"spec": helm.Values{
			"backoffLimit":          3,
			"activeDeadlineSeconds": 3600,
			"template": helm.Values{"spec": helm.Values{
				// Pruning starts only once the upload has succeeded, so failing backups never empty the bucket.
				"initContainers":               []any{a.snapshotContainer(b)},
				"containers":                   []any{a.pruneContainer(b)},
				"restartPolicy":                "Never",
				"automountServiceAccountToken": false,
				"tolerations":                  helm.ControlPlaneTolerations(a.Pools),
				"affinity":                     helm.PreferControlPlanes(),
				"securityContext": helm.Values{
					"runAsNonRoot": true, "runAsUser": 1000, "runAsGroup": 1000,
					"seccompProfile": helm.Values{"type": "RuntimeDefault"},
				},
				"volumes": []any{
					helm.Values{"name": "tmp", "emptyDir": helm.Values{}},
					helm.Values{"name": "talos", "secret": helm.Values{"secretName": talosAccount}},
				},
			}},
		}},
	}})
}

func (a Args) snapshotContainer(b backupPlan) helm.Values {
	return backupContainer("snapshot", cmp.Or(b.Image, talosBackupImage), []any{"/talos-backup"}, map[string]string{
		"CUSTOM_S3_ENDPOINT":    "https://" + b.S3.Endpoint,
		"AWS_REGION":            b.S3.Region,
		"BUCKET":                b.S3.Bucket,
		"S3_PREFIX":             b.S3.Prefix,
		"CLUSTER_NAME":          a.Cluster,
		"AGE_X25519_PUBLIC_KEY": b.AgePublicKey,
		"DISABLE_ENCRYPTION":    strconv.FormatBool(b.AgePublicKey == ""),
	}, helm.Values{"name": "talos", "mountPath": "/var/run/secrets/talos.dev"})
}

func (a Args) pruneContainer(b backupPlan) helm.Values {
	return backupContainer("prune", cmp.Or(b.PruneImage, pruneImage), []any{"sh", "-c", pruneScript}, map[string]string{
		"FOLDER":             ":s3:" + b.S3.Bucket + "/" + b.S3.Prefix,
		"SNAPSHOT":           "^" + regexp.QuoteMeta(a.Cluster) + `-[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:]{8}Z\.snap(\.zst)?(\.age)?$`,
		"RETENTION":          strconv.Itoa(b.retention),
		"HOME":               "/tmp",
		"RCLONE_S3_PROVIDER": "Other",
		"RCLONE_S3_ENV_AUTH": "true",
		"RCLONE_S3_ENDPOINT": "https://" + b.S3.Endpoint,
		"RCLONE_S3_REGION":   b.S3.Region,
	})
}

func backupContainer(name, image string, command []any, env map[string]string, mounts ...any) helm.Values {
	var variables []any
	for _, key := range slices.Sorted(maps.Keys(env)) {
		if env[key] != "" {
			variables = append(variables, helm.Values{"name": key, "value": env[key]})
		}
	}
	return helm.Values{
		"name":         name,
		"image":        image,
		"command":      command,
		"workingDir":   "/tmp",
		"env":          variables,
		"envFrom":      []any{helm.Values{"secretRef": helm.Values{"name": backupName}}},
		"volumeMounts": append(mounts, helm.Values{"name": "tmp", "mountPath": "/tmp"}),
		"securityContext": helm.Values{
			"allowPrivilegeEscalation": false,
			"capabilities":             helm.Values{"drop": []any{"ALL"}},
		},
	}
}
