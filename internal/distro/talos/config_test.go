package talos

import (
	"net/netip"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/config/configloader"
	"github.com/siderolabs/talos/pkg/machinery/config/validation"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hk8s/hk8s/internal/distro/distrotest"
	"github.com/hk8s/hk8s/internal/golden"
	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/internal/version"
	"github.com/hk8s/hk8s/spec"
)

func example(t *testing.T) (Config, Secrets) {
	secrets, err := NewSecrets(time.Now())
	require.NoError(t, err)
	return Config{Image: Image{Version: "v1.13.9"}, Contract: "v1.13", DiskEncryption: true, VolumeKey: "volume-key", Settings: distrotest.Cases()["worker"].Settings}, secrets
}

// secretValue matches the values that come from the secrets bundle or rest on it, so that no key is committed.
var secretValue = regexp.MustCompile(`(?m)^(\s+(?:crt|key|token|id|secret|secretboxEncryptionSecret|hk8s/config-digest): )[\w.+/=-]{23,}$`)

// A change to a golden file here is a change to every running cluster's nodes.
func TestMachineConfigs(t *testing.T) {
	for name, c := range distrotest.Cases() {
		t.Run(name, func(t *testing.T) {
			config, secrets := example(t)
			config.Settings = c.Settings
			config.Image.Schematic = NewSchematic(nil, c.Settings.Needs)
			if name == "control-plane-everything" {
				config.VIP, config.Token = netip.MustParseAddr("203.0.113.50"), "vip-token"
				config.Patches = []Patch{{Path: "patch", Text: "machine:\r\n  sysctls: {vm.swappiness: '1'} # größer\r\n"}}
			}
			text, err := config.Render(secrets, c.Machine, "v1.35.4")
			require.NoError(t, err)
			golden.Assert(t, "testdata/"+name+".yaml", secretValue.ReplaceAll(text, []byte("${1}SECRET")))

			loaded, err := configloader.NewFromBytes(text)
			require.NoError(t, err)
			_, err = loaded.Validate(cloudMode{}, validation.WithStrict())
			require.NoError(t, err)
			again, err := encode(loaded)
			require.NoError(t, err)
			assert.Equal(t, string(text), string(again), "a node's config must compare equal to what it was sent")
			assert.Equal(t, c.Settings.ControlPlane, len(loaded.Machine().Security().IssuingCA().Key) > 0, "only control planes hold a CA's key")
		})
	}
}

func TestAnUpgradeChangesOnlyTheInstaller(t *testing.T) {
	for _, contract := range []version.Version{"v1.12.6", "v1.13.9"} {
		config, secrets := example(t)
		config.Contract, config.Image.Version = Contract(contract), contract
		before, err := config.Render(secrets, machine.Machine{Name: "a"}, "v1.35.4")
		require.NoError(t, err)
		config.Image.Version = "v1.14.0"
		after, err := config.Render(secrets, machine.Machine{Name: "a"}, "v1.35.4")
		require.NoError(t, err)
		digest := regexp.MustCompile(sealAnnotation + ": .*")
		before, after = digest.ReplaceAll(before, nil), digest.ReplaceAll(after, nil)
		assert.Equal(t, strings.Replace(string(before), ":"+string(contract), ":v1.14.0", 1), string(after))
	}
	assert.Equal(t, "v1.13", Contract("v1.14.2"))
}

func TestBadPatchesAreRefusedWithTheirPath(t *testing.T) {
	for patch, message := range map[string]string{
		`[{"op": "add", "path": "/debug", "value": true}]`:                 "strategic merge",
		"machine: {kubelt: {}}":                                            "kubelt",
		"machine: {type: controlplane}":                                    "machine.type",
		"machine: {kubelet: {image: 'example.com/kubelet:v1.36.0'}}":       "cluster.kubernetesVersion",
		"cluster: {network: {podSubnets: [10.9.0.0/16]}}":                  "network.podCidr",
		"{apiVersion: v1alpha1, kind: HostnameConfig, hostname: other}":    "cluster.name",
		"cluster: {controlPlane: {endpoint: 'https://example.com:6443'}}":  "cluster.controlPlane.endpoint",
		"machine: {install: {image: 'ghcr.io/siderolabs/installer:v1.0'}}": "cluster.talos.extensions",
		"machine: {nodeLabels: {'not a key': x}}":                          "Talos refuses the patched config",
		"machine: {$patch: delete}":                                        "",
	} {
		config, secrets := example(t)
		config.Patches = []Patch{{Path: "cluster.talos.patches[0]", Text: patch}}
		_, err := config.Render(secrets, machine.Machine{Name: "a"}, "v1.35.4")
		require.ErrorContains(t, err, "cluster.talos.patches[0]: ", patch)
		assert.ErrorContains(t, err, message, patch)
	}
}

func TestAFaultInASecretPatchDoesNotQuoteIt(t *testing.T) {
	for _, patch := range []string{"machine: {tokn: marker}", "machine: {nodeLabels: {'marker marker': x}}"} {
		config, secrets := example(t)
		for _, sensitive := range []bool{false, true} {
			config.Patches = []Patch{{Path: "patch", Text: patch, Sensitive: sensitive}}
			_, err := config.Render(secrets, machine.Machine{Name: "a"}, "v1.35.4")
			require.Error(t, err)
			assert.Equal(t, !sensitive, strings.Contains(err.Error(), "marker"), err)
		}
	}
}

func TestStaticPodDigestsFollowFlagsOnly(t *testing.T) {
	config, secrets := example(t)
	c := distrotest.Cases()["control-plane"]
	config.Settings = c.Settings
	pods := func() map[string]machine.StaticPod {
		text, err := config.Render(secrets, c.Machine, "v1.35.4")
		require.NoError(t, err)
		loaded, err := configloader.NewFromBytes(text)
		require.NoError(t, err)
		return staticPods(loaded)
	}
	before := pods()
	config.APINames = []string{"new.example.com"}
	assert.Equal(t, before, pods())
	config.Needs.APIServerArgs = map[string]string{"event-ttl": "2h"}
	assert.NotEqual(t, before["kube-apiserver"], pods()["kube-apiserver"])
	assert.Equal(t, before["kube-scheduler"], pods()["kube-scheduler"])
}

func TestSchematicIDsAreTheImageFactorys(t *testing.T) {
	assert.Equal(t, "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba", Schematic{}.ID())
	assert.Equal(t, "ce4c980550dd2ab1b17bbf2b08801c7eb59418eafe8f279833297925d67c7515",
		NewSchematic([]string{"qemu-guest-agent", "siderolabs/qemu-guest-agent"}, distrotest.Cases()["worker"].Settings.Needs).ID())
}

func TestCheckKubernetes(t *testing.T) {
	for pair, supported := range map[[2]version.Version]bool{
		{"v1.12.6", "v1.35.4"}: true, {"v1.12.6", "v1.36.0"}: false,
		{"v1.13.9", "v1.36.3"}: true, {"v1.13.9", "v1.37.0"}: false, {"v1.13.9", "v1.30.0"}: false,
		{"v1.14.0", "v1.37.1"}: true, {"v1.14.0", "v1.38.0"}: false, {"v1.14.0", "v1.31.0"}: false,
	} {
		assert.Equal(t, supported, CheckKubernetes(pair[0], pair[1]) == nil, pair)
	}
}

func TestTheImageScriptPassesShellcheck(t *testing.T) {
	distrotest.Shellcheck(t, Image{Version: "v1.13.9"}.WriteScript("arm"))
}

func rendered(t *testing.T, edit func(*Config)) values {
	config, secrets := example(t)
	edit(&config)
	provider, err := config.generate(secrets, machine.Machine{}, "v1.35.4")
	require.NoError(t, err)
	all, err := valuesOf(provider)
	require.NoError(t, err)
	return all
}

func TestAnAutoscaledNodeWaitsForItsNameWhereItCan(t *testing.T) {
	for talos, auto := range map[version.Version]string{"v1.12.8": "stable", "v1.12.9": "off", "v1.13.2": "stable", "v1.13.3": "off", "v1.14.0": "off"} {
		assert.Equal(t, auto, rendered(t, func(c *Config) { c.Image.Version = talos })["HostnameConfig.auto"], talos)
	}
	assert.Equal(t, "stable", rendered(t, func(c *Config) { c.PublicIPv4, c.PublicIPv6 = false, false })["HostnameConfig.auto"])
}

func TestTheDefaultRouteOfAnIPv6OnlyNodeBeatsDHCP(t *testing.T) {
	assert.Equal(t, []any{object{"gateway": "10.0.0.1", "metric": 512}}, rendered(t, func(c *Config) { c.PublicIPv4 = false })["LinkConfig/eth1.routes"])
}

func TestAMirrorsPathIsKeptWhenItHasTheAPIsVersion(t *testing.T) {
	for path, kept := range map[string]bool{"": false, "/hub": false, "/v2": false, "/v2/": false, "/v2/hub": true, "/a/v2/hub": true} {
		endpoints := rendered(t, func(c *Config) {
			c.Needs.Registries = map[string]spec.Registry{"docker.io": {Mirrors: []string{"https://example.com" + path}}}
		})["RegistryMirrorConfig/docker.io.endpoints"]
		assert.Equal(t, kept, items(endpoints)[0].(object)["overridePath"] == true, path)
	}
}
