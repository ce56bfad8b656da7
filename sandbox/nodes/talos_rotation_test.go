package nodes_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/siderolabs/crypto/x509"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"
	clientconfig "github.com/siderolabs/talos/pkg/machinery/client/config"
	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/generate/secrets"
	machinetype "github.com/siderolabs/talos/pkg/machinery/config/machine"
	"github.com/siderolabs/talos/pkg/machinery/role"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hk8s/hk8s/sandbox/cloud"
	"github.com/hk8s/hk8s/sandbox/nodes/pki"
)

func pairOf(ca *x509.PEMEncodedCertificateAndKey) pki.Pair {
	return pki.Pair{Cert: ca.Crt, Key: ca.Key}
}

// accepting is a patch that accepts a bundle's two CAs.
func accepting(bundle *secrets.Bundle) string {
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("{machine: {acceptedCAs: [{crt: %s}]}, cluster: {acceptedCAs: [{crt: %s}]}}", encode(bundle.Certs.OS.Crt), encode(bundle.Certs.K8s.Crt))
}

// dialAs connects as an administrator of one bundle, who trusts these roots.
func (r *talosRig) dialAs(m cloud.Machine, bundle *secrets.Bundle, roots []byte) *client.Client {
	certificate, err := bundle.GenerateTalosAPIClientCertificate(role.MakeSet(role.Admin))
	require.NoError(r.t, err)
	c, err := client.New(r.ctx, client.WithConfig(clientconfig.NewConfig("test", []string{m.PublicIPv4.String()}, roots, certificate)))
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = c.Close() })
	return c
}

func TestTalosFollowsARotation(t *testing.T) {
	needControlPlane(t)
	r := newTalosRig(t)
	const flannel = "cluster: {network: {cni: {name: flannel}}}"
	k := r.controlPlanes(2)
	first, second, old := r.hosts[0], r.hosts[1], r.bundle
	oldWorker := string(r.config(machinetype.TypeWorker, flannel))
	worker, laggard := r.talos("worker", "v1.13.9", oldWorker), r.talos("laggard", "v1.13.9", oldWorker)
	k.untilNode("worker", corev1.ConditionTrue)
	k.untilNode("laggard", corev1.ConditionTrue)

	scaler := base64.StdEncoding.EncodeToString([]byte(`{"imagesForArch": {"amd64": "ubuntu-24.04"}, "nodeConfigs": {"burst": {}}}`))
	k.workload("Deployment", "autoscaler", `args: [--cloud-provider=hetzner, "--nodes=0:2:CPX22:fsn1:burst"],
env: [{name: HCLOUD_TOKEN, value: `+cloud.Token+`}, {name: HCLOUD_CLUSTER_CONFIG, value: "`+scaler+`"}]`)
	r.until("the autoscaler", func() error { return r.ScaleUp("burst") })

	next, err := secrets.NewBundle(secrets.NewClock(), config.TalosVersion1_6)
	require.NoError(t, err)
	machineToken := next.TrustdInfo
	next.Certs.Etcd, next.Secrets.SecretboxEncryptionSecret, next.TrustdInfo = old.Certs.Etcd, old.Secrets.SecretboxEncryptionSecret, old.TrustdInfo
	osRoots, roots := slices.Concat(old.Certs.OS.Crt, next.Certs.OS.Crt), slices.Concat(old.Certs.K8s.Crt, next.Certs.K8s.Crt)
	apply := func(as *secrets.Bundle, patch string, machines ...cloud.Machine) {
		t.Helper()
		for _, m := range machines {
			kind := machinetype.TypeWorker
			if strings.HasPrefix(m.Name, "cp") {
				kind = machinetype.TypeControlPlane
			}
			_, err := r.dialAs(m, as, osRoots).ApplyConfiguration(r.ctx, &machine.ApplyConfigurationRequest{
				Data: r.config(kind, flannel, patch), Mode: machine.ApplyConfigurationRequest_AUTO,
			})
			require.NoError(t, err)
		}
	}
	answers := func(m cloud.Machine, as *secrets.Bundle, roots []byte) error {
		_, err := r.dialAs(m, as, roots).Version(r.ctx)
		return err
	}
	oldCA, nextCA := pairOf(old.Certs.K8s), pairOf(next.Certs.K8s)
	oldKeys := map[string]credential{
		"proxy": r.proxiedBy(pairOf(old.Certs.K8sAggregator), "front-proxy-client"), "token": bearer(k.requestToken()), "stored token": bearer(k.storedToken()),
	}
	oldJoin := map[string]credential{"certificate": r.signedBy(oldCA, "admin"), "bootstrap token": bearer(old.Secrets.BootstrapToken)}
	r.untilStatus(first, roots, http.StatusOK, oldKeys)
	r.untilStatus(first, roots, http.StatusOK, oldJoin)
	r.untilStatus(first, roots, http.StatusUnauthorized, map[string]credential{"proxy of another name": r.proxiedBy(pairOf(old.Certs.K8sAggregator), "other")})

	apply(old, accepting(next), worker)
	require.Error(t, answers(worker, next, osRoots), "a worker accepts what trustd told it, and not what its config says")
	apply(old, accepting(next), first, second)

	r.bundle = next
	apply(next, accepting(old), first)
	r.untilStatus(first, nextCA.Cert, http.StatusUnauthorized, oldKeys)
	r.untilStatus(second, oldCA.Cert, http.StatusOK, oldKeys)
	k = r.kube(first, nextCA, nextCA)
	assert.True(t, r.signs(old.Certs.K8sServiceAccount.Key, k.storedToken()), "the controller manager that has not restarted leads")
	apply(next, accepting(old), second)
	apply(old, accepting(old), worker)
	require.NoError(t, answers(worker, next, next.Certs.OS.Crt))
	k.untilRootCA(nextCA.Cert)
	k.untilNode("laggard", corev1.ConditionUnknown)
	r.untilProblem("laggard", "unknown authority")
	require.NoError(t, answers(laggard, old, old.Certs.OS.Crt), "apid keeps what it has")

	token, stored := k.requestToken(), k.storedToken()
	assert.True(t, r.signs(next.Certs.K8sServiceAccount.Key, token) && r.signs(next.Certs.K8sServiceAccount.Key, stored))
	r.untilStatus(second, nextCA.Cert, http.StatusOK, map[string]credential{
		"proxy": r.proxiedBy(pairOf(next.Certs.K8sAggregator), "front-proxy-client"), "token": bearer(token), "stored token": bearer(stored),
		"bootstrap token": bearer(next.Secrets.BootstrapToken),
	})

	// The laggard keeps its certificate, whose CA the control planes are about to drop.
	apply(old, accepting(old), laggard)
	k.untilNode("laggard", corev1.ConditionTrue)
	require.Error(t, r.ScaleUp("burst"), "a pod trusts the CA that it was started with")
	require.NoError(t, k.Pods("kube-system").DeleteCollection(r.ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "k8s-app=autoscaler"}))
	r.until("the autoscaler's restart", func() error { return r.ScaleUp("burst") })
	apply(next, "debug: false", worker, first, second)
	r.untilProblem("laggard", "no API accepts its certificate")
	id, _, _ := strings.Cut(old.Secrets.BootstrapToken, ".")
	r.until("the old token's deletion", func() error {
		return k.Secrets("kube-system").Delete(r.ctx, "bootstrap-token-"+id, metav1.DeleteOptions{})
	})
	r.untilStatus(first, nextCA.Cert, http.StatusUnauthorized, oldJoin)
	apply(next, "cluster: {token: "+old.Secrets.BootstrapToken+"}", laggard)
	r.untilProblem("laggard", "does not have the bootstrap token")
	k.untilNode("worker", corev1.ConditionTrue)
	assert.Error(t, answers(first, old, osRoots))
	assert.NoError(t, answers(worker, old, osRoots), "the worker last asked trustd while that accepted the old CA")

	next.TrustdInfo = machineToken
	for _, m := range []cloud.Machine{first, second, worker} {
		apply(next, "debug: false", m)
		r.until("the reboot", func() error { return contains(fmt.Sprint(r.state(m.Name).Boots), "2") })
		r.until("apid", func() error { return answers(m, next, next.Certs.OS.Crt) })
	}
	assert.Error(t, answers(worker, old, osRoots))
	require.NoError(t, r.dialAs(laggard, next, osRoots).Reboot(r.ctx))
	r.untilProblem("laggard", "no control plane with this machine token")
	assert.Error(t, answers(laggard, next, osRoots))

	r.talos("stale", "v1.13.9", oldWorker)
	r.untilProblem("stale", "other tokens or CAs")
	late := r.talos("late", "v1.13.9", string(r.config(machinetype.TypeControlPlane, flannel)))
	k.untilNode(late.Name, corev1.ConditionTrue)
	assert.Contains(t, r.state("cp-1").EtcdMembers, late.Name)
}
