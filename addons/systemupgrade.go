package addons

import (
	"fmt"

	"github.com/hk8s/hk8s/internal/config"
	"github.com/hk8s/hk8s/internal/helm"
	"github.com/hk8s/hk8s/spec"
)

// SystemUpgrade is Rancher's system-upgrade-controller, following the patch channel of the
// cluster's minor version. Moving to another minor stays an edit of the stack file.
type SystemUpgrade struct {
	// Enabled installs the controller, which upgrades one node at a time, servers first. Default: false.
	Enabled bool `json:"enabled,omitempty"`
	Download
	Window
}

func (a Args) systemUpgrade() addon {
	source := a.SystemUpgrade.Download.withDefaults("https://github.com/rancher/system-upgrade-controller/releases/download", "v0.20.1")
	// After kured's window, so that the two never take a control plane each.
	window := a.SystemUpgrade.Window.withDefaults("05:00", "07:00")
	return addon{
		key: "systemUpgrade", on: a.SystemUpgrade.Enabled, settings: a.SystemUpgrade,
		check: func(f *config.Faults, path string) {
			if a.Distribution != spec.K3s {
				f.Add(path+".enabled", "is only for k3s")
			}
			source.check(f, path)
			window.check(f, path)
		},
		needs: func(needs *spec.NodeNeeds) { needs.PatchUpgrades = true },
		install: func(in *installer) error {
			objects, err := in.fetch(in.path, source.url("crd.yaml"), source.url("system-upgrade-controller.yaml"))
			if err != nil || objects == nil {
				return err
			}
			a.tolerateControlPlanes(objects)
			controller, err := in.apply(objects)
			if err != nil {
				return err
			}
			_, err = in.apply(a.upgradePlans(window), controller...)
			return err
		},
	}
}

// tolerateControlPlanes adds the control planes' own taints to the controller, which runs only there.
func (a Args) tolerateControlPlanes(objects []helm.Object) {
	own := helm.Tolerate(helm.TaintKeys(a.Pools, func(p spec.Pool) bool { return p.ControlPlane })...)
	for _, object := range objects {
		if pod, ok := helm.Get(object, "spec", "template", "spec").(helm.Values); ok {
			tolerations, _ := pod["tolerations"].([]any)
			pod["tolerations"] = append(tolerations, own...)
		}
	}
}

func (a Args) upgradePlans(window Window) []helm.Object {
	const namespace, image, serverPlan = "system-upgrade", "rancher/k3s-upgrade", "k3s-server"
	minor := fmt.Sprintf("v%d.%d", a.kubernetes().Major, a.kubernetes().Minor)
	plan := func(name, isControlPlane string, extra helm.Values) helm.Object {
		return helm.NewObject("upgrade.cattle.io/v1", "Plan", namespace, name, helm.Values{"spec": helm.Merge(extra, helm.Values{
			"channel":            "https://update.k3s.io/v1-release/channels/" + minor,
			"serviceAccountName": namespace,
			"upgrade":            helm.Values{"image": image},
			"concurrency":        1,
			"cordon":             true,
			"tolerations":        []any{helm.Values{"operator": "Exists"}},
			"window":             helm.Values{"days": window.days(), "startTime": window.Start, "endTime": window.End, "timeZone": window.TimeZone},
			"nodeSelector": helm.Values{"matchExpressions": []any{
				helm.Values{"key": helm.ControlPlaneRole, "operator": isControlPlane},
				// A node that an update has taken to the next minor is left alone until this plan follows.
				helm.Values{"key": "hk8s/minor", "operator": "In", "values": []any{minor}},
				helm.Values{"key": rebootLabel, "operator": "NotIn", "values": []any{rebooting}},
			}},
		})})
	}
	return []helm.Object{
		plan(serverPlan, "Exists", nil),
		plan("k3s-agent", "DoesNotExist", helm.Values{"prepare": helm.Values{"image": image, "args": []any{"prepare", serverPlan}}}),
	}
}
