package addons

import (
	"github.com/hk8s/hk8s/internal/config"
	"github.com/hk8s/hk8s/internal/helm"
	"github.com/hk8s/hk8s/spec"
)

// Kured drains and reboots k3s nodes after unattended OS updates.
type Kured struct {
	// Enabled turns on both the updates and the reboots. Default: true with k3s.
	Enabled *bool `json:"enabled,omitempty"`
	spec.Chart
	Window
}

// A node has this label while kured reboots it, which keeps k3s upgrades off it.
const rebootLabel, rebooting = "kured", "rebooting"

func (a Args) kured() addon {
	window := a.Kured.withDefaults("02:00", "04:00")
	release := helm.Release{
		Chart:      "kured",
		Namespace:  helm.SystemNamespace,
		Repository: "https://kubereboot.github.io/charts",
		Version:    "6.1.0",
		Values: helm.Values{
			"tolerations": []any{helm.Values{"operator": "Exists"}},
			"configuration": helm.Values{
				"period":     "5m",
				"rebootDays": window.days(),
				"startTime":  window.Start,
				"endTime":    window.End,
				"timeZone":   window.TimeZone,
				// A drain gives up well before the lock expires, which frees it from a deleted node.
				"drainTimeout":         "30m",
				"lockTtl":              "2h",
				"lockReleaseDelay":     "5m",
				"concurrency":          1,
				"preRebootNodeLabels":  []any{rebootLabel + "=" + rebooting},
				"postRebootNodeLabels": []any{rebootLabel + "=done"},
			},
		},
		Locks: []helm.Lock{helm.Locked("two control planes must never be down at once", "configuration", "concurrency")},
		Wait:  !a.SkipAwait,
		User:  a.Kured.Chart,
	}
	settings := a.Kured
	settings.Enabled = nil
	return addon{
		key: "kured", on: isOn(a.Kured.Enabled, a.Distribution == spec.K3s), settings: settings,
		check: func(f *config.Faults, path string) {
			if a.Distribution == spec.Talos {
				f.Add(path+".enabled", "is only for k3s; Talos is updated by cluster.talos.version")
			}
			window.check(f, path)
			release.Check(f, path)
		},
		needs:   func(needs *spec.NodeNeeds) { needs.OSUpdates = true },
		install: installs(release),
	}
}
