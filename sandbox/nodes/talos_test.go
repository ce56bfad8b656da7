package nodes_test

import (
	"bytes"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"
	clientconfig "github.com/siderolabs/talos/pkg/machinery/client/config"
	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/configpatcher"
	"github.com/siderolabs/talos/pkg/machinery/config/encoder"
	"github.com/siderolabs/talos/pkg/machinery/config/generate"
	"github.com/siderolabs/talos/pkg/machinery/config/generate/secrets"
	machinetype "github.com/siderolabs/talos/pkg/machinery/config/machine"
	configresource "github.com/siderolabs/talos/pkg/machinery/resources/config"
	"github.com/siderolabs/talos/pkg/machinery/role"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hk8s/hk8s/sandbox/cloud"
	"github.com/hk8s/hk8s/sandbox/nodes/pki"
)

type talosRig struct {
	*rig
	bundle *secrets.Bundle
	hosts  []cloud.Machine
}

func newTalosRig(t *testing.T) *talosRig {
	t.Helper()
	// The old contract has an ECDSA service account key, which is quick to make.
	bundle, err := secrets.NewBundle(secrets.NewClock(), config.TalosVersion1_6)
	require.NoError(t, err)
	return &talosRig{rig: newRig(t), bundle: bundle}
}

func (r *talosRig) talos(name, version, userData string) cloud.Machine {
	r.t.Helper()
	machine := r.server(hcloud.ServerCreateOpts{Name: name, UserData: userData, Labels: map[string]string{"talos": version}})
	r.until("the boot", func() error { return contains(fmt.Sprint(r.state(name).Running), "true") })
	return machine
}

func (r *talosRig) config(kind machinetype.Type, patches ...string) []byte {
	r.t.Helper()
	input, err := generate.NewInput("test", "https://"+apiName+":6443", "1.35.4", generate.WithSecretsBundle(r.bundle), generate.WithVersionContract(config.TalosVersion1_12))
	require.NoError(r.t, err)
	base, err := input.Config(kind)
	require.NoError(r.t, err)
	patches = append([]string{`{machine: {kubelet: {nodeIP: {validSubnets: [10.0.1.0/24]}}},
cluster: {externalCloudProvider: {enabled: true}, network: {cni: {name: none}, podSubnets: [10.0.128.0/17], serviceSubnets: [10.0.96.0/20]}}}`}, patches...)
	for _, host := range r.hosts {
		patches = append(patches, fmt.Sprintf("{apiVersion: v1alpha1, kind: StaticHostConfig, name: %s, hostnames: [%s]}", host.PrivateIP, apiName))
	}
	loaded, err := configpatcher.LoadPatches(patches)
	require.NoError(r.t, err)
	output, err := configpatcher.Apply(configpatcher.WithConfig(base), loaded)
	require.NoError(r.t, err)
	patched, err := output.Config()
	require.NoError(r.t, err)
	data, err := patched.EncodeBytes(encoder.WithComments(encoder.CommentsDisabled))
	require.NoError(r.t, err)
	return data
}

func (r *talosRig) talosconfig(m cloud.Machine, as role.Role) *clientconfig.Config {
	certificate, err := r.bundle.GenerateTalosAPIClientCertificate(role.MakeSet(as))
	require.NoError(r.t, err)
	return clientconfig.NewConfig("test", []string{m.PublicIPv4.String()}, r.bundle.Certs.OS.Crt, certificate)
}

// dial connects with a role, or as to a node in maintenance when that is empty.
func (r *talosRig) dial(m cloud.Machine, as role.Role) *client.Client {
	option := client.WithTLSConfig(&tls.Config{InsecureSkipVerify: true})
	if as != "" {
		option = client.WithConfig(r.talosconfig(m, as))
	}
	c, err := client.New(r.ctx, option, client.WithEndpoints(m.PublicIPv4.String()))
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = c.Close() })
	return c
}

func (r *talosRig) apply(m cloud.Machine, as role.Role, data []byte) (machine.ApplyConfigurationRequest_Mode, error) {
	reply, err := r.dial(m, as).ApplyConfiguration(r.ctx, &machine.ApplyConfigurationRequest{Data: data, Mode: machine.ApplyConfigurationRequest_AUTO})
	if err != nil {
		return 0, err
	}
	return reply.GetMessages()[0].GetMode(), nil
}

func (r *talosRig) controlPlanes(count int, patches ...string) kube {
	for i := range count {
		r.hosts = append(r.hosts, r.talos(fmt.Sprintf("cp-%d", i+1), "v1.13.9", ""))
	}
	for _, m := range r.hosts {
		_, err := r.apply(m, "", r.config(machinetype.TypeControlPlane, patches...))
		require.NoError(r.t, err)
	}
	require.NoError(r.t, r.dial(r.hosts[0], role.Admin).Bootstrap(r.ctx, &machine.BootstrapRequest{}))
	ca := pki.Pair{Cert: r.bundle.Certs.K8s.Crt, Key: r.bundle.Certs.K8s.Key}
	k := r.kube(r.hosts[0], ca, ca)
	for _, m := range r.hosts {
		k.untilNode(m.Name, corev1.ConditionFalse)
	}
	return k
}

func TestTalosVersionsDiffer(t *testing.T) {
	for version, want := range map[string]struct {
		inMaintenance codes.Code
		forEnv        machine.ApplyConfigurationRequest_Mode
	}{
		"v1.12.11": {codes.Unimplemented, machine.ApplyConfigurationRequest_REBOOT},
		"v1.13.9":  {codes.OK, machine.ApplyConfigurationRequest_REBOOT},
		"v1.14.0":  {codes.OK, machine.ApplyConfigurationRequest_NO_REBOOT},
	} {
		t.Run(version, func(t *testing.T) {
			r := newTalosRig(t)
			m := r.talos("cp", version, "")
			_, err := r.dial(m, "").Version(r.ctx)
			assert.Equal(t, want.inMaintenance, client.StatusCode(err))
			_, err = r.apply(m, "", r.config(machinetype.TypeControlPlane, "machine: {kubelet: {image: 'kubelet:v1.29.0'}}"))
			assert.Equal(t, codes.InvalidArgument, client.StatusCode(err))

			data := r.config(machinetype.TypeControlPlane)
			_, err = r.apply(m, "", data)
			require.NoError(t, err)
			_, err = r.dial(m, "").Version(r.ctx)
			assert.Equal(t, codes.Unavailable, client.StatusCode(err), "a configured node wants a certificate")
			_, err = r.apply(m, role.Reader, data)
			assert.Equal(t, codes.PermissionDenied, client.StatusCode(err))
			active, err := safe.StateGetByID[*configresource.MachineConfig](r.ctx, r.dial(m, role.Admin).COSI, configresource.ActiveID)
			require.NoError(t, err)
			assert.Equal(t, "test", active.Config().Cluster().Name())

			r.DropConnections("cp", 0, 1)
			_, err = r.apply(m, role.Admin, r.config(machinetype.TypeControlPlane, "machine: {sysctls: {a.b: c}}"))
			assert.Equal(t, codes.Unavailable, client.StatusCode(err))
			assert.Contains(t, r.state("cp").Config, "a.b: c", "the first cut comes after the call took effect")
			mode, err := r.apply(m, role.Admin, r.config(machinetype.TypeControlPlane, "machine: {env: {A: b}}"))
			require.NoError(t, err)
			assert.Equal(t, want.forEnv, mode)
			assert.Equal(t, "created configured applied applied", r.events("cp"))
		})
	}
}

func TestTalosClusterRunsWorkloads(t *testing.T) {
	needControlPlane(t)
	r := newTalosRig(t)
	k := r.controlPlanes(1)
	worker := r.talos("worker", "v1.13.9", base64.StdEncoding.EncodeToString(r.config(machinetype.TypeWorker, "machine: {nodeLabels: {tier: edge}}")))
	k.untilNode("worker", corev1.ConditionFalse)

	k.workload("DaemonSet", "cilium", "")
	k.workload("Deployment", "hcloud-cloud-controller-manager", `args: [--cluster-cidr=10.0.128.0/17], env: [{name: HCLOUD_NETWORK, value: net},
{name: HCLOUD_TOKEN, valueFrom: {secretKeyRef: {name: hcloud, key: token}}}]`)
	assert.Empty(t, k.untilNode("worker", corev1.ConditionTrue).Spec.ProviderID, "the controller has no token yet")
	require.NoError(t, k.post("/api/v1/namespaces/kube-system/secrets", "{apiVersion: v1, kind: Secret, metadata: {name: hcloud}, stringData: {token: "+cloud.Token+"}}"))
	require.NoError(t, k.post("/api/v1/namespaces/default/services", `{apiVersion: v1, kind: Service, spec: {type: LoadBalancer, ports: [{port: 80}]},
metadata: {name: web, annotations: {load-balancer.hetzner.cloud/location: fsn1, load-balancer.hetzner.cloud/uses-proxyprotocol: "true"}}}`))
	r.until("the balancer and routes", func() error {
		service, err := k.Services("default").Get(r.ctx, "web", metav1.GetOptions{})
		if all := r.cloud.Inventory(); err != nil || len(all.LoadBalancers) != 1 || len(all.LoadBalancers[0].Targets) != 1 || len(all.Networks[0].Routes) != 2 {
			return fmt.Errorf("not yet: %+v, %w", all.LoadBalancers, err)
		}
		return contains(service.Status.String(), "Proxy")
	})
	node := k.untilNode("worker", corev1.ConditionTrue)
	assert.Equal(t, fmt.Sprint("hcloud://", worker.ID), node.Spec.ProviderID)
	assert.Empty(t, node.Spec.Taints)
	assert.Equal(t, "edge", node.Labels["tier"])
	require.NoError(t, k.Services("default").Delete(r.ctx, "web", metav1.DeleteOptions{}))
	r.until("no balancer", func() error { return contains(fmt.Sprint(len(r.cloud.Inventory().LoadBalancers)), "0") })

	assert.ErrorContains(t, k.post("/api/v1/namespaces/default/pods", "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {hostNetwork: true, containers: [{name: c, image: i}]}}"), "PodSecurity")
	require.NoError(t, k.post("/apis/batch/v1/namespaces/default/jobs", "{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}}"))
	require.NoError(t, k.post("/api/v1/namespaces/kube-system/services", "{apiVersion: v1, kind: Service, metadata: {name: metrics}, spec: {selector: {k8s-app: cilium}, ports: [{port: 443}]}}"))
	require.NoError(t, k.post("/apis/apiregistration.k8s.io/v1/apiservices", `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1beta1.metrics.k8s.io},
spec: {group: metrics.k8s.io, version: v1beta1, insecureSkipTLSVerify: true, groupPriorityMinimum: 100, versionPriority: 100, service: {namespace: kube-system, name: metrics}}}`))
	for path, want := range map[string]string{"/apis/batch/v1/namespaces/default/jobs/j": `"Complete"`, "/apis/metrics.k8s.io/v1beta1": `"resources":[]`, "/version": "v1.35.4"} {
		r.until(path, func() error {
			body, _ := k.RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json").MaxRetries(0).DoRaw(r.ctx)
			return contains(string(body), want)
		})
	}

	scaler := base64.StdEncoding.EncodeToString([]byte(`{"imagesForArch": {"amd64": "ubuntu-24.04"}, "defaultSubnetIPRange": "10.0.1.0/24", "nodeConfigs": {"burst": {}}}`))
	require.Error(t, r.ScaleUp("burst"))
	k.workload("Deployment", "autoscaler", `args: [--cloud-provider=hetzner, --enforce-node-group-min-size=true, "--nodes=1:2:CPX22:fsn1:burst"],
env: [{name: HCLOUD_NETWORK, value: net}, {name: HCLOUD_TOKEN, value: `+cloud.Token+`}, {name: HCLOUD_CLUSTER_CONFIG, value: "`+scaler+`"}]`)
	r.until("the minimum", func() error { return contains(fmt.Sprint(len(r.cloud.Inventory().Servers)), "3") })
	require.NoError(t, r.ScaleUp("burst"))
	assert.ErrorContains(t, r.ScaleUp("burst"), "maximum")

	r.web["https://factory.talos.dev/image/"+schematic+"/v1.14.0/hcloud-amd64.raw.xz"] = ""
	_, err := r.dial(worker, role.Admin).MachineClient.Upgrade(r.ctx, &machine.UpgradeRequest{Image: "factory.talos.dev/hcloud-installer/" + schematic + ":v1.14.0"}) //nolint:staticcheck // the call that every version has
	require.NoError(t, err)
	r.untilEvents("worker", "down upgraded up uncordoned")
	assert.Regexp(t, "^created configured joined cordoned (evicted )*down", r.events("worker"))

	require.NoError(t, r.Kill("worker"))
	k.untilNode("worker", corev1.ConditionUnknown)
	require.NoError(t, k.Nodes().Delete(r.ctx, "worker", metav1.DeleteOptions{}))
	assert.True(t, strings.HasSuffix(r.events("worker"), "uncordoned down node-deleted"), r.events("worker"))
}

func TestTalosLosesQuorumAndIsRestored(t *testing.T) {
	needControlPlane(t)
	r := newTalosRig(t)
	floating, _, err := r.api.FloatingIP.Create(r.ctx, hcloud.FloatingIPCreateOpts{Type: hcloud.FloatingIPTypeIPv4, HomeLocation: &hcloud.Location{Name: "fsn1"}})
	require.NoError(t, err)
	k := r.controlPlanes(3, fmt.Sprintf("{apiVersion: v1alpha1, kind: HCloudVIPConfig, name: %s, link: eth0, apiToken: %s}", floating.FloatingIP.IP, cloud.Token))
	first, second := r.hosts[0], r.hosts[1]
	assert.Equal(t, codes.AlreadyExists, client.StatusCode(r.dial(second, role.Admin).Bootstrap(r.ctx, &machine.BootstrapRequest{})))
	require.NoError(t, k.post("/api/v1/namespaces/default/secrets", "{apiVersion: v1, kind: Secret, metadata: {name: kept}}"))

	talosconfig := filepath.Join(r.dir, "talosconfig")
	require.NoError(t, r.talosconfig(first, role.Admin).Save(talosconfig))
	for command, want := range map[string]string{
		"etcd members": "cp-3", "version": "v1.13.9", "service": "kubelet", "get machinestatus": "running",
		"etcd snapshot " + filepath.Join(r.dir, "snapshot"): "snapshot info",
	} {
		args := append(strings.Fields(command), "--talosconfig", talosconfig, "--nodes", second.PrivateIP.String())
		output, err := exec.Command(filepath.Join(binDir(), "talosctl"), args...).CombinedOutput()
		assert.NoError(t, err, command)
		assert.Contains(t, string(output), want)
	}

	require.NoError(t, r.Kill("cp-1"))
	r.until("the VIP to move", func() error {
		if holder := r.cloud.Inventory().FloatingIPs[0].Server; holder == nil || *holder == first.ID {
			return io.ErrNoProgress
		}
		return nil
	})
	require.NoError(t, r.Kill("cp-3"))
	survivor := r.dial(second, role.Admin)
	_, err = survivor.EtcdMemberList(r.ctx, &machine.EtcdMemberListRequest{})
	assert.ErrorContains(t, err, "no leader")
	_, err = r.Dial(second.ID, 6443)
	assert.Error(t, err, "no API without quorum")

	stream, err := survivor.EtcdSnapshot(r.ctx, &machine.EtcdSnapshotRequest{})
	require.NoError(t, err)
	snapshot, err := io.ReadAll(stream)
	require.NoError(t, err)
	wipe := &machine.ResetRequest{Reboot: true, SystemPartitionsToWipe: []*machine.ResetPartitionSpec{{Label: "EPHEMERAL", Wipe: true}}}
	require.NoError(t, survivor.ResetGeneric(r.ctx, wipe))
	r.untilProblem("cp-2", "waiting to join")
	_, err = r.dial(second, role.Admin).EtcdRecover(r.ctx, bytes.NewReader(snapshot))
	require.NoError(t, err)
	require.NoError(t, r.dial(second, role.Admin).Bootstrap(r.ctx, &machine.BootstrapRequest{RecoverEtcd: true}))
	ca := pki.Pair{Cert: r.bundle.Certs.K8s.Crt, Key: r.bundle.Certs.K8s.Key}
	k = r.kube(second, ca, ca)
	r.until("the restored Secret", func() error {
		return k.RESTClient().Get().AbsPath("/api/v1/namespaces/default/secrets/kept").MaxRetries(0).Do(r.ctx).Error()
	})

	require.NoError(t, r.Revive("cp-1"))
	r.untilProblem("cp-1", "no quorum")
	assert.Equal(t, []string{"cp-2"}, r.state("cp-2").EtcdMembers, "old data does not join the restored cluster")
	require.NoError(t, r.dial(first, role.Admin).ResetGeneric(r.ctx, wipe))
	r.until("cp-1 to join", func() error { return contains(fmt.Sprint(r.state("cp-2").EtcdMembers), "cp-1") })
	require.NoError(t, r.dial(first, role.Admin).EtcdLeaveCluster(r.ctx, &machine.EtcdLeaveClusterRequest{}))
	assert.Equal(t, "created configured bootstrapped joined down up down reset up etcd-left", r.events("cp-1"))
}

func TestTalosMistakesHaveTheirRealEffect(t *testing.T) {
	needControlPlane(t)
	r := newTalosRig(t)
	r.controlPlanes(1)
	stray := r.talos("stray", "v1.13.9", "")
	r.talos("misled", "v1.13.9", string(r.config(machinetype.TypeWorker, "machine: {token: abcdef.0123456789abcdef}")))
	r.untilProblem("misled", "other tokens or CAs")

	_, err := r.apply(r.hosts[0], role.Admin, r.config(machinetype.TypeControlPlane, "machine: {kubelet: {image: 'kubelet:v1.35.999'}}"))
	require.NoError(t, err)
	kubelet, err := r.dial(r.hosts[0], role.Reader).ServiceInfo(r.ctx, "kubelet")
	require.NoError(t, err)
	assert.False(t, kubelet[0].Service.GetHealth().GetHealthy())

	r.hosts = nil
	_, err = r.apply(stray, "", r.config(machinetype.TypeControlPlane))
	require.NoError(t, err)
	require.NoError(t, r.dial(stray, role.Admin).Bootstrap(r.ctx, &machine.BootstrapRequest{}))
	assert.Equal(t, []string{"stray"}, r.state("stray").EtcdMembers, "a second bootstrap makes a second cluster")
	assert.Equal(t, "created configured bootstrapped joined", r.events("stray"))

	_, err = r.dial(stray, role.Admin).MachineClient.Upgrade(r.ctx, &machine.UpgradeRequest{Image: "ghcr.io/siderolabs/installer:v1.13.9"}) //nolint:staticcheck // the call that every version has
	require.NoError(t, err)
	r.until("the platform to change", func() error { return contains(r.state("stray").Platform, "metal") })
}
