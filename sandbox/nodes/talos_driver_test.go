package nodes_test

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/hk8s/hk8s/internal/distro"
	"github.com/hk8s/hk8s/internal/distro/talos"
	hk8skube "github.com/hk8s/hk8s/internal/kube"
	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/internal/rollout"
	"github.com/hk8s/hk8s/internal/version"
	"github.com/hk8s/hk8s/spec"
)

const kubernetesVersion version.Version = "v1.35.4"

// drivenRig has hk8s's own driver and rollout work on one pool of simulated Talos nodes.
type drivenRig struct {
	*talosRig
	secrets  talos.Secrets
	pool     talos.Config
	machines []machine.Machine
	// updateManifests is for up.
	updateManifests bool
}

func newDrivenRig(t *testing.T, talosVersion version.Version, count int) *drivenRig {
	t.Helper()
	secrets, err := talos.NewSecrets(time.Now())
	require.NoError(t, err)
	prefix := netip.MustParsePrefix
	r := &drivenRig{talosRig: newTalosRig(t), secrets: secrets, pool: talos.Config{
		Image: talos.Image{Version: talosVersion}, Contract: talos.Contract(talosVersion),
		Settings: distro.Settings{
			Cluster: "test", ControlPlane: true, PublicIPv4: true, PublicIPv6: true,
			NetworkCIDR: prefix("10.0.0.0/16"), NodeCIDR: prefix("10.0.1.0/24"), ServiceCIDR: prefix("10.0.96.0/20"), PodCIDR: prefix("10.0.128.0/17"),
		},
	}}
	for i := range count {
		m := r.talos(fmt.Sprintf("cp-%d", i+1), string(talosVersion), "")
		r.machines = append(r.machines, machine.Machine{Name: m.Name, ID: m.ID, ControlPlane: true, PublicIP: m.PublicIPv4, PrivateIP: m.PrivateIP})
		r.pool.ControlPlanes = append(r.pool.ControlPlanes, m.PrivateIP)
	}
	return r
}

func (r *drivenRig) connect(_ context.Context, m machine.Machine, port int) (net.Conn, error) {
	return r.Dial(m.ID, port)
}

// driver is that of a new run.
func (r *drivenRig) driver(patches ...string) *talos.Driver {
	admin, err := r.secrets.Admin(time.Now())
	require.NoError(r.t, err)
	pool := r.pool
	for _, patch := range patches {
		pool.Patches = append(pool.Patches, talos.Patch{Path: "patch", Text: patch})
	}
	return &talos.Driver{
		Secrets: r.secrets, Admin: admin, Dial: r.connect, Pools: map[string]talos.Config{"": pool}, Fresh: func(machine.Machine) bool { return true },
	}
}

// up is the control plane's step.
func (r *drivenRig) up(patches ...string) error {
	admin, err := r.secrets.KubernetesAdmin(time.Now())
	require.NoError(r.t, err)
	desired := rollout.ControlPlane{Machines: r.machines, New: true, UpdateManifests: r.updateManifests}
	for _, m := range r.machines {
		desired.Targets = append(desired.Targets, machine.Target{Machine: m})
	}
	return (&rollout.Rollout{
		Driver: r.driver(patches...), Kubernetes: hk8skube.New(admin, r.connect, r.machines), Log: testLog{r.t},
		Version: kubernetesVersion, NodeTimeout: 3 * time.Minute, DrainTimeout: time.Minute, Unresponsive: &rollout.Unresponsive{},
	}).ControlPlane(r.ctx, desired)
}

type testLog struct{ *testing.T }

func (l testLog) Progress(format string, args ...any)              { l.Logf(format, args...) }
func (l testLog) Info(format string, args ...any)                  { l.Logf(format, args...) }
func (l testLog) Plan(_ machine.Stage, format string, args ...any) { l.Logf(format, args...) }
func (l testLog) Status(format string, args ...any)                { l.Logf(format, args...) }
func (l testLog) Warn(format string, args ...any)                  { l.Logf(format, args...) }

func (r *drivenRig) boots() (counts []int) {
	for _, m := range r.machines {
		counts = append(counts, r.state(m.Name).Boots)
	}
	return counts
}

func TestAFullEtcdKeepsItsQuorumAndTakesALargerQuota(t *testing.T) {
	needControlPlane(t)
	r := newDrivenRig(t, "v1.13.9", 3)
	require.NoError(t, r.up())
	require.NoError(t, r.FillEtcd("cp-1"))

	status, err := r.driver().Observe(r.ctx, r.machines[1])
	require.NoError(t, err)
	require.True(t, status.EtcdServing)

	err = r.up("machine: {udev: {rules: ['# needs a reboot']}}")
	require.ErrorContains(t, err, "NOSPACE")
	assert.NotErrorIs(t, err, rollout.ErrNoQuorum)
	assert.Equal(t, []int{1, 1, 1}, r.boots())

	require.NoError(t, r.up("cluster: {etcd: {extraArgs: {quota-backend-bytes: '4294967296'}}}"))
	assert.Equal(t, []int{2, 2, 2}, r.boots())
	status, err = r.driver().Observe(r.ctx, r.machines[1])
	require.NoError(t, err)
	assert.False(t, status.EtcdAlarm)
	for _, m := range r.machines {
		assert.Equal(t, 1, strings.Count(r.events(m.Name), "down"), r.events(m.Name))
	}
}

// converge applies a driver's config to the first node, waits until it runs that, and says what that was to cost.
func (r *drivenRig) converge(d *talos.Driver) machine.Change {
	r.t.Helper()
	m := r.machines[0]
	cost, err := d.Pending(r.ctx, m, kubernetesVersion)
	require.NoError(r.t, err)
	require.NoError(r.t, d.Apply(r.ctx, m, kubernetesVersion))
	r.until("the change", func() error {
		change, err := d.Pending(r.ctx, m, kubernetesVersion)
		if err == nil && change != machine.NoChange {
			return fmt.Errorf("change %d is pending", change)
		}
		return err
	})
	return cost
}

func TestWhatTalosReadsOnlyAtBootRebootsIt(t *testing.T) {
	const (
		login  = "{apiVersion: v1alpha1, kind: RegistryAuthConfig, name: example.com, username: a, password: b}"
		module = "machine: {kernel: {modules: [{name: nbd}]}}"
		etcd   = "cluster: {etcd: {extraArgs: {election-timeout: '5000'}}}"
		file   = "machine: {files: [{op: create, path: /var/a, content: b}]}"
	)
	for name, c := range map[string]struct {
		talos    version.Version
		from, to string
		want     machine.Change
	}{
		"a sysctl":               {talos: "v1.13.9", to: "machine: {sysctls: {a.b: c}}", want: machine.InPlace},
		"etcd's flags":           {talos: "v1.13.9", to: etcd, want: machine.Disruptive},
		"etcd's flags, removed":  {talos: "v1.13.9", from: etcd, want: machine.Disruptive},
		"etcd's flags, kept":     {talos: "v1.13.9", from: etcd, to: etcd + "\nmachine: {sysctls: {a.b: c}}", want: machine.InPlace},
		"trusted roots":          {talos: "v1.13.9", to: "{apiVersion: v1alpha1, kind: TrustedRootsConfig, name: a, certificates: b}", want: machine.Disruptive},
		"the environment":        {talos: "v1.13.9", to: "{apiVersion: v1alpha1, kind: EnvironmentConfig, variables: {A: b}}", want: machine.Disruptive},
		"a login":                {talos: "v1.13.9", to: login, want: machine.Disruptive},
		"a login, the old way":   {talos: "v1.12.11", to: "machine: {registries: {config: {example.com: {auth: {username: a, password: b}}}}}", want: machine.Disruptive},
		"a login on 1.14":        {talos: "v1.14.0", to: login, want: machine.InPlace},
		"a module, added":        {talos: "v1.13.9", to: module, want: machine.InPlace},
		"a module, removed":      {talos: "v1.13.9", from: module, want: machine.Disruptive},
		"a module's parameters":  {talos: "v1.13.9", from: module, to: "machine: {kernel: {modules: [{name: nbd, parameters: [a=b]}]}}", want: machine.Disruptive},
		"a volume's key":         {talos: "v1.13.9", to: "{apiVersion: v1alpha1, kind: VolumeConfig, name: EPHEMERAL, encryption: {keys: [{slot: 1, static: {passphrase: a}}]}}", want: machine.Disruptive},
		"a file on 1.14":         {talos: "v1.14.0", to: file, want: machine.Disruptive},
		"machine.env on 1.14":    {talos: "v1.14.0", to: "machine: {env: {A: b}}", want: machine.Disruptive},
		"a rule of udev on 1.14": {talos: "v1.14.0", to: "machine: {udev: {rules: [a]}}", want: machine.Disruptive},
	} {
		t.Run(name, func(t *testing.T) {
			r := newDrivenRig(t, c.talos, 1)
			r.pool.DiskEncryption = true
			r.converge(r.driver(cmp.Or(c.from, "debug: false")))
			assert.Equal(t, c.want, r.converge(r.driver(cmp.Or(c.to, "debug: false"))))
			assert.Equal(t, c.want == machine.Disruptive, r.boots()[0] == 2)
		})
	}
}

func TestTheClustersVolumeKeyIsAddedWithoutAReboot(t *testing.T) {
	r := newDrivenRig(t, "v1.13.9", 1)
	r.pool.DiskEncryption, r.pool.VolumeKey = true, "key"
	r.pool.Needs.Storage, r.pool.Volumes = &spec.StorageNeeds{}, map[string]int64{"cp-1": 1}
	const (
		head   = "apiVersion: v1alpha1\nkind: UserVolumeConfig\nname: longhorn\n"
		volume = head + `volumeType: disk
provisioning: {diskSelector: {match: "'/dev/disk/by-id/scsi-0HC_Volume_1' in disk.symlinks"}}
`
	)
	r.converge(r.driver(head+"$patch: delete", volume+"encryption: {provider: luks2, keys: [{slot: 0, nodeID: {}}]}"))
	require.NotContains(t, r.state("cp-1").Config, "passphrase")
	assert.Equal(t, machine.InPlace, r.converge(r.driver()))
	assert.Equal(t, machine.Disruptive, r.converge(r.driver(volume+"encryption: {keys: [{slot: 2, static: {passphrase: mine}}]}")))
}

// moveTo declares another Talos version, and has the Image Factory serve it.
func (r *drivenRig) moveTo(talosVersion version.Version) {
	r.pool.Image.Version = talosVersion
	r.web["https://factory.talos.dev/image/"+schematic+"/"+string(talosVersion)+"/hcloud-amd64.raw.xz"] = ""
}

func TestAnUpgradeIsTakenBackWithAPatchThatTheOlderTalosRefuses(t *testing.T) {
	r := newDrivenRig(t, "v1.13.9", 1)
	r.pool.Contract = "v1.12"
	r.converge(r.driver("{apiVersion: v1alpha1, kind: EnvironmentConfig, variables: {A: b}}"))
	r.moveTo("v1.12.11")
	r.converge(r.driver())
	assert.Equal(t, "v1.12.11", r.state("cp-1").TalosVersion)
}

func TestAnAutoscaledNodeCrossesTheVersionThatWaitsForItsName(t *testing.T) {
	r := newDrivenRig(t, "v1.13.2", 1)
	r.machines[0].Autoscaled = true
	r.converge(r.driver())
	r.moveTo("v1.13.9")
	r.converge(r.driver())
	assert.Equal(t, machine.NoChange, r.converge(r.driver()))
	assert.Contains(t, r.state("cp-1").Config, `auto: "off"`)
	r.moveTo("v1.13.2")
	r.converge(r.driver())
	assert.Contains(t, r.state("cp-1").Config, "auto: stable")
}

func (r *drivenRig) api() rest.Interface {
	admin, err := r.secrets.KubernetesAdmin(time.Now())
	require.NoError(r.t, err)
	client, err := typedv1.NewForConfig(&rest.Config{Host: hk8skube.URL(r.machines[0].PublicIP.String()), QPS: -1, TLSClientConfig: rest.TLSClientConfig{
		CAData: []byte(admin.CA), CertData: []byte(admin.Cert), KeyData: []byte(admin.Key),
	}})
	require.NoError(r.t, err)
	return client.RESTClient()
}

func TestTalosManifestsAreUpdatedAndOthersEditsKept(t *testing.T) {
	needControlPlane(t)
	const (
		dns    = "/apis/apps/v1/namespaces/kube-system/deployments/coredns"
		proxy  = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy"
		mine   = "/api/v1/namespaces/default/configmaps/mine"
		fixed  = "/api/v1/namespaces/default/configmaps/fixed"
		edited = "/apis/apps/v1/namespaces/default/deployments/edited"
	)
	patch := func(value string) string {
		return strings.ReplaceAll(`cluster:
  coreDNS: {image: "example.com/coredns:VALUE"}
  proxy: {image: "example.com/kube-proxy:VALUE"}
  inlineManifests:
    - name: mine
      contents: |
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: mine}
        data: {a.conf: VALUE, b: VALUE}
        ---
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: fixed}
        immutable: true
        data: {a: VALUE}
        ---
        apiVersion: example.com/v1
        kind: Unknown
        metadata: {name: a}
        ---
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: edited}
        spec:
          replicas: 0
          selector: {matchLabels: {a: b}}
          template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: VALUE}]}}
`, "VALUE", value)
	}
	for _, talosVersion := range []version.Version{"v1.12.11", "v1.13.9"} {
		t.Run(string(talosVersion), func(t *testing.T) {
			r := newDrivenRig(t, talosVersion, 1)
			r.pool.KubeProxy = true
			require.NoError(t, r.up(patch("first")))
			api := r.api()
			get := func(path string) string {
				text, _ := api.Get().AbsPath(path).DoRaw(r.ctx)
				return string(text)
			}
			r.until("the manifests", func() error { return contains(get(edited), "first") })
			for path, edit := range map[string]string{
				dns: `{"spec": {"replicas": 3}}`, mine: `{"data": {"a.conf": "theirs"}}`,
				edited: `{"spec": {"template": {"spec": {"containers": [{"name": "a", "image": "theirs"}]}}}}`,
			} {
				require.NoError(t, api.Patch(types.StrategicMergePatchType).AbsPath(path).Param("fieldManager", "kubectl").Body([]byte(edit)).Do(r.ctx).Error())
			}
			require.NoError(t, r.up(patch("second")))
			require.Contains(t, get(dns), "coredns:first", "Talos updates nothing")

			r.updateManifests = true
			require.NoError(t, r.up(patch("third")))
			assert.Regexp(t, `"replicas":3.*coredns:third`, get(dns))
			assert.Contains(t, get(proxy), "kube-proxy:third")
			assert.Contains(t, get(mine), `"data":{"a.conf":"theirs","b":"third"}`)
			assert.Contains(t, get(fixed), "first")
			assert.Contains(t, get(edited), "theirs")
			assert.Equal(t, talosVersion == "v1.13.9", strings.Contains(get(dns), "talos-bootstrap-manifests-inventory"))

			warnings, err := r.driver().UpdateManifests(r.ctx, r.machines[0])
			require.NoError(t, err)
			assert.Regexp(t, `(?s)^Deployment kube-system/coredns .*\.spec\.replicas.*ConfigMap mine .*\.data\.a\.conf.*ConfigMap fixed .*refuses.*Deployment edited .*image`, strings.Join(warnings, "\n"))
			assert.NotContains(t, strings.Join(warnings, "\n"), "third")
			assert.Equal(t, []int{1}, r.boots())
		})
	}
}
