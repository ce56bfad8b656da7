package kube

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/spec"
)

// BackupName names the objects in kube-system with which etcd is backed up.
const BackupName = "etcd-backup"

// get leaves into as it is when there is no such object, or no such type.
func (c *Client) get(ctx context.Context, path string, into any) error {
	return c.do(ctx, func(client *typedcorev1.CoreV1Client) error {
		return ignoreNotFound(read(ctx, client.RESTClient(), path, into))
	})
}

// Backup is nil when none is set up. snapshots is nil unless k3s takes them; on Talos a CronJob does.
func (c *Client) Backup(ctx context.Context, snapshots *spec.SnapshotNeeds) (*machine.Backup, error) {
	if snapshots != nil {
		return c.k3sBackup(ctx, *snapshots)
	}
	var job struct {
		metav1.ObjectMeta `json:"metadata"`
		Spec              struct{ Schedule string }
		Status            struct{ LastSuccessfulTime time.Time }
	}
	if err := c.get(ctx, "/apis/batch/v1/namespaces/kube-system/cronjobs/"+BackupName, &job); err != nil || job.Name == "" {
		return nil, err
	}
	return &machine.Backup{Schedule: job.Spec.Schedule, Configured: job.CreationTimestamp.Time, Last: job.Status.LastSuccessfulTime}, nil
}

// k3sBackup counts only the snapshots that have reached the bucket.
func (c *Client) k3sBackup(ctx context.Context, snapshots spec.SnapshotNeeds) (*machine.Backup, error) {
	var settings metav1.PartialObjectMetadata
	if err := c.get(ctx, "/api/v1/namespaces/kube-system/secrets/"+snapshots.SecretName, &settings); err != nil || settings.Name == "" {
		return nil, err
	}
	var files struct {
		Items []struct {
			Spec   struct{ S3 *struct{} }
			Status struct {
				CreationTime time.Time
				ReadyToUse   bool
			}
		}
	}
	if err := c.get(ctx, "/apis/k3s.cattle.io/v1/etcdsnapshotfiles", &files); err != nil {
		return nil, err
	}
	backup := &machine.Backup{Schedule: snapshots.Schedule, Configured: settings.CreationTimestamp.Time}
	for _, file := range files.Items {
		if file.Spec.S3 != nil && file.Status.ReadyToUse && file.Status.CreationTime.After(backup.Last) {
			backup.Last = file.Status.CreationTime
		}
	}
	return backup, nil
}

// Replicas lists Longhorn's, whoever installed that. There are none without it.
func (c *Client) Replicas(ctx context.Context) (replicas []machine.Replica, err error) {
	var list struct {
		Items []struct {
			Spec struct{ VolumeName, NodeID, HealthyAt, FailedAt string }
		}
	}
	err = c.get(ctx, "/apis/longhorn.io/v1beta2/replicas", &list)
	for _, item := range list.Items {
		r := item.Spec
		replicas = append(replicas, machine.Replica{Volume: r.VolumeName, Node: r.NodeID, Healthy: r.HealthyAt != "" && r.FailedAt == ""})
	}
	return replicas, err
}
