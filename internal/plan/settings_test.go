package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hk8s/hk8s/internal/plan"
	"github.com/hk8s/hk8s/internal/remote"
	"github.com/hk8s/hk8s/internal/state"
)

// hidden is the value that neither a preview nor the state may show.
const hidden = "hunter2"

func storedSettings(t *testing.T, p plan.Plan, seed remote.Seed) state.Pools {
	t.Helper()
	input := p.PoolsInput(p.Pools...)
	var err error
	input.Settings, err = p.SettingsDigests(p.Pools, seed, hidden)
	require.NoError(t, err)
	input.Keys, err = p.KeyDigests(p.Pools, seed, hidden)
	require.NoError(t, err)
	input.Servers = map[string]string{"shop-a-1": "1"}
	return input
}

func narrationOf(p plan.Plan, old, now state.Pools) string {
	return strings.Join(plan.Forecast{Change: state.Change[state.Pools]{Old: &old, New: now}, Plan: p}.Narration(), "\n")
}

func TestAPreviewNamesTheKeysThatChange(t *testing.T) {
	const controlPlane = "\ncontrolPlanes: {a: {count: 1}}"
	registry := func(password string) string { return "needs: {registries: {ghcr.io: {password: " + password + "}}}" }
	patch := func(sysctls string, sensitive bool) string {
		return fmt.Sprintf("talos: {cluster: {sensitive: %t, patches: [{machine: {sysctls: {%s}}}]}}", sensitive, sysctls)
	}
	k3s := func(keys string) string { return "distribution: k3s\nk3s: {cluster: {" + keys + "}}" }
	for _, c := range []struct{ before, after, want string }{
		{"", registry(hidden), `addons.registries["ghcr.io"] is added`},
		{registry("a"), registry(hidden), `addons.registries["ghcr.io"] changes`},
		{"needs: {tailscaleAuthKey: " + hidden + "}", "", "addons.tailscale.authKey is removed"},
		{"", "needs: {kubeletArgs: {v: ''}}", "addons.kubeletArgs.v is added"},
		{"", "needs: {apiServerArgs: {oidc-client-id: a}}", "addons.oidc (oidc-client-id) is added"},
		{patch("a: x, b: x, c: x", false), patch("a: x, b: "+hidden, false), "cluster.talos.patches[0].machine.sysctls.b changes, cluster.talos.patches[0].machine.sysctls.c is removed"},
		{patch("a: x", true), patch(hidden+": x", true), "cluster.talos.patches[0] changes"},
		{k3s(""), k3s("options: {debug: " + hidden + "}"), "cluster.k3s.options.debug is added"},
		{k3s("commands: [a], packages: [jq]"), k3s("commands: [" + hidden + "], packages: [jq]"), "cluster.k3s.commands changes"},
	} {
		seed, p := remote.NewSeed(), planOf(t, c.after+controlPlane)
		old, now := storedSettings(t, planOf(t, c.before+controlPlane), seed), storedSettings(t, p, seed)
		said := narrationOf(p, old, now)
		assert.True(t, strings.HasSuffix(said, ": "+c.want+"."), "want %s in: %s", c.want, said)
		assert.NotContains(t, fmt.Sprint(said, old, now), hidden)
		assert.Empty(t, narrationOf(p, now, storedSettings(t, p, seed)), "no edit")

		old.Keys = nil
		assert.NotRegexp(t, "is added|is removed|changes[,.]", narrationOf(p, old, now), "a release that stored no keys")
	}
}

func TestAKeysDigestCannotBeGuessedWithoutTheSeed(t *testing.T) {
	p := planOf(t, "needs: {tailscaleAuthKey: a}\nworkers: {a: {count: 1}}")
	assert.NotEqual(t, storedSettings(t, p, remote.NewSeed()).Keys, storedSettings(t, p, remote.NewSeed()).Keys)
}

func TestAWorkerHasNoKeysOfTheControlPlanes(t *testing.T) {
	p := planOf(t, "needs: {apiServerArgs: {v: '2'}}\ncontrolPlanes: {cp: {count: 1}}\nworkers: {a: {count: 1}}")
	keys := storedSettings(t, p, remote.NewSeed()).Keys
	assert.Contains(t, keys["cp"], "addons.apiServerArgs.v")
	assert.Empty(t, keys["a"])
}

func TestALongListOfChangesIsCut(t *testing.T) {
	labelled := func(letters string) state.Pools {
		labels := strings.Join(strings.Split(letters, ""), ": x, ")
		return storedSettings(t, planOf(t, "workers: {a: {count: 1, labels: {"+labels+": x}}}"), remote.Seed("seed"))
	}
	p := planOf(t, "")
	assert.Contains(t, narrationOf(p, labelled("a"), labelled("abcdefghijklm")), "the label m is added.")
	assert.Contains(t, narrationOf(p, labelled("a"), labelled("abcdefghijklmop")), "the label m is added, and 2 more.")
}
