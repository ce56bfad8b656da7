package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/internal/plan"
	"github.com/hk8s/hk8s/internal/state"
)

func TestNarration(t *testing.T) {
	wanted := func(text string, ids map[string]string) state.Pools {
		p := planOf(t, text)
		s := p.PoolsInput(p.Pools...)
		s.Servers = ids
		return s
	}
	two := map[string]string{"shop-web-1": "1", "shop-web-2": "2"}
	old := wanted("workers: {web: {serverType: cpx22, count: 2}}", two)

	narration := func(finished *state.Pools, now state.Pools, limit int, liveTypes ...string) []string {
		forecast := plan.Forecast{Change: state.Change[state.Pools]{Old: finished, New: now}, Plan: planOf(t, fmt.Sprint("maxUnavailable: ", limit))}
		var machines []machine.Machine
		for i, serverType := range liveTypes {
			machines = append(machines, machine.Machine{Name: fmt.Sprint("shop-web-", i+1), Pool: "web", ServerType: serverType})
		}
		forecast.Targets, _ = plan.Targets(forecast.Change, machines)
		return forecast.Narration()
	}

	assert.Empty(t, narration(&old, old, 1, "cpx22", "cpx22"))
	assert.Equal(t, []string{"Rescale from cpx42 to cpx22: shop-web-2, one at a time, each drained and powered off, keeping its disk."},
		narration(&old, old, 1, "cpx22", "cpx42"), "one that was rescaled in the console goes back")
	larger := wanted("workers: {web: {serverType: cpx32, count: 2, maxUnavailable: 2}}", two)
	assert.Empty(t, narration(&old, larger, 2, "cpx32", "cpx32"), "the console has done it already")
	assert.Contains(t, narration(&old, larger, 1, "cpx22", "cpx22")[0], "one at a time", "the cluster's bound is the lower")
	assert.Equal(t, []string{
		"Join: shop-web-3.",
		"Relabel: shop-web-1, shop-web-2, with no reboot: the label a is added.",
		"Upgrade Talos from v1.13.9 to v1.14.0: shop-web-1, shop-web-2, 2 at a time, each drained and rebooted.",
		"Rescale from cpx22 to cpx32: shop-web-1, shop-web-2, 2 at a time, each drained and powered off, keeping its disk.",
	}, narration(&old, wanted("talos: {version: v1.14.0}\nworkers: {web: {serverType: cpx32, count: 3, maxUnavailable: 2, labels: {a: b}}}", two), 2, "cpx22", "cpx22"))
	newer := old
	newer.Revision++
	assert.Equal(t, []string{"Update: this release's settings go to shop-web-1, shop-web-2, with no reboot."}, narration(&old, newer, 1))
	assert.Equal(t, []string{"Join: shop-web-1, shop-web-2, shop-web-3, ... shop-web-90 (90 nodes)."}, narration(nil, wanted("workers: {web: {count: 90}}", nil), 1))
}

func TestManifestsAreUpdatedForAVersionOrAPatch(t *testing.T) {
	today := state.Pools{Kubernetes: "v1.35.4", Talos: "v1.13.9", Patches: "a"}
	for name, c := range map[string]struct {
		edit func(old, now *state.Pools)
		want bool
	}{
		"another setting":            {func(_, now *state.Pools) { now.Settings = map[string]string{"cp": "b"} }, false},
		"Kubernetes":                 {func(_, now *state.Pools) { now.Kubernetes = "v1.35.5" }, true},
		"Talos":                      {func(_, now *state.Pools) { now.Talos = "v1.13.10" }, true},
		"a patch":                    {func(_, now *state.Pools) { now.Patches = "b" }, true},
		"an edit that is taken back": {func(_, now *state.Pools) { now.Unfinished = 1 }, true},
		"hk8s":                       {func(old, _ *state.Pools) { old.Patches = "" }, false},
		"hk8s, at the second try":    {func(old, now *state.Pools) { old.Patches, now.Unfinished = "", 1 }, false},
		"hk8s and Kubernetes":        {func(old, now *state.Pools) { old.Patches, now.Kubernetes = "", "v1.35.5" }, true},
		"k3s":                        {func(old, now *state.Pools) { old.Patches, now.Patches, now.Kubernetes = "", "", "v1.35.5" }, false},
	} {
		old, now := today, today
		c.edit(&old, &now)
		forecast := plan.Forecast{Change: state.Change[state.Pools]{Old: &old, New: now}, ControlPlane: true}
		assert.Equal(t, c.want, strings.Contains(fmt.Sprint(forecast.Narration()), "Manifests:"), name)
	}
	assert.False(t, plan.UpdatesManifests(state.Change[state.Pools]{New: today}), "a new cluster")
}
