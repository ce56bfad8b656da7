package cluster

import (
	"encoding/json"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hk8s/hk8s/internal/version"
)

func TestNodesAreNamedByPoolAndNumber(t *testing.T) {
	for keys, want := range map[string]string{
		"count: 3":                        "shop-web-1 shop-web-2 shop-web-3",
		"count: 2, omit: [shop-web-2]":    "shop-web-1 shop-web-3",
		"count: 3, omit: [1, shop-web-3]": "shop-web-2 shop-web-4 shop-web-5",
		"count: 0":                        "",
	} {
		p := planOf(t, "workers: {web: {"+keys+"}}")
		assert.Equal(t, want, strings.Join(p.nodeNames(p.pools...), " "))
	}
	assert.Equal(t, []string{"control-planes", "web-1", "web-2"}, planOf(t, threeControlPlanes+"workers: {web: {count: 11}, burst: {autoscale: {max: 3}}}").placementGroups())
}

func TestControlPlanesRunWorkloadsWhenNothingElseIsSureTo(t *testing.T) {
	for workers, want := range map[string]bool{"{}": true, "{a: {count: 0}}": true, "{a: {autoscale: {max: 3}}}": true, "{a: {count: 1}}": false} {
		assert.Equal(t, want, planOf(t, threeControlPlanes+"workers: "+workers).Pools()[0].Schedulable, workers)
	}
}

func TestOneKubernetesVersionServesBothDistributions(t *testing.T) {
	kept := defaults{Talos: "v1.12.1", Kubernetes: "v1.34.1", K3s: "v1.34.2+k3s1"}
	for text, want := range map[string]version.Version{
		"kubernetesVersion: 1.35.4":                           "v1.35.4",
		"kubernetesVersion: v1.35.9+k3s1":                     "v1.35.9",
		"{distribution: k3s, kubernetesVersion: v1.35.4}":     "v1.35.4+k3s1",
		"{distribution: k3s, kubernetesVersion: 1.35.4+k3s2}": "v1.35.4+k3s2",
		"{}":                "v1.34.1",
		"distribution: k3s": "v1.34.2+k3s1",
	} {
		assert.Equal(t, want, planOf(t, text).withVersions(kept).kubernetes, text)
	}
}

func TestS38AnAutoscaledPoolGetsAStaticPoolsConfiguration(t *testing.T) {
	const like = "serverType: cax21, labels: {tier: batch}, taints: ['dedicated=batch:NoSchedule']"
	for _, distribution := range []string{"talos", "k3s"} {
		static := planOf(t, "distribution: "+distribution+"\nworkers: {burst: {count: 1, "+like+"}}")
		scaled := planOf(t, "distribution: "+distribution+"\nworkers: {burst: {autoscale: {max: 1}, "+like+"}}")
		made, err := scaled.distribution().newSecrets(time.Now())
		require.NoError(t, err)
		f := facts{secrets: made, seed: "seed", controlPlanes: []netip.Addr{netip.MustParseAddr("10.0.64.1")}}
		assert.Equal(t, static.distribution().settings(static.pools[0], f), scaled.distribution().settings(scaled.pools[0], f))

		text, err := scaled.autoscalerConfig(f)
		require.NoError(t, err)
		var config autoscalerConfig
		require.NoError(t, json.Unmarshal([]byte(text), &config))
		group := config.Groups["shop-burst"]
		assert.Equal(t, "10.0.80.0/21", config.Subnet)
		assert.Equal(t, "batch", group.Labels["tier"])
		assert.Equal(t, "dedicated=batch:NoSchedule", group.Taints[0].String())
		assert.Regexp(t, `(?s)tier(: |=)batch`, group.UserData)
		assert.Contains(t, group.UserData, "dedicated")
	}
}

func TestCredentialsAreRenewedEachHalfYear(t *testing.T) {
	for day, want := range map[string]string{"2026-01-01": "2026h1", "2026-06-30": "2026h1", "2026-07-01": "2026h2", "2026-12-31": "2026h2"} {
		now, err := time.Parse(time.DateOnly, day)
		require.NoError(t, err)
		assert.Equal(t, want, halfYear(now))
	}
}

func TestRecoverySecretsSuitOnlyTheSameKindOfCluster(t *testing.T) {
	encoded, err := planOf(t, "{}").newSecrets()
	require.NoError(t, err)
	_, err = planOf(t, "{}").decodeSecrets(encoded)
	require.NoError(t, err)
	_, err = planOf(t, "distribution: k3s").decodeSecrets(encoded)
	assert.ErrorContains(t, err, "not those of a k3s cluster")
	moved := planOf(t, "{}")
	moved.ranges.Pods = netip.MustParsePrefix("10.0.192.0/18")
	_, err = moved.decodeSecrets(encoded)
	assert.ErrorContains(t, err, "they need network.podCidr 10.0.128.0/17")
}

func TestACredentialsFileOverwritesOnlyItself(t *testing.T) {
	file, err := newCredentialsFile(t.TempDir()+"/config", "shop")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(file.path, []byte("the user's other clusters"), 0o644))
	assert.ErrorContains(t, file.check(), "is not as hk8s wrote it")

	require.NoError(t, file.write("first"))
	require.NoError(t, file.check())
	written, err := os.Stat(file.path)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), written.Mode())
}
