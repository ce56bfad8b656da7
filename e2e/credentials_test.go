package e2e

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/common/apitype"
	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/config/generate/secrets"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	"golang.org/x/crypto/ssh"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/types/known/emptypb"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/hk8s/hk8s/internal/remote"
	"github.com/hk8s/hk8s/internal/state"
	"github.com/hk8s/hk8s/sandbox/nodes/pki"
	"github.com/hk8s/hk8s/sandbox/stacktest"
)

// heldCredentials are what someone can do with a kubeconfig, a talosconfig and an export of the state.
type heldCredentials struct {
	clientCA pki.Pair
	// probes each report whether a control plane accepts one credential.
	probes map[string]func(s *stacktest.Stack, node string) bool
}

// check tries each credential on a control plane, and the SSH key on the gateway too.
func (h heldCredentials) check(t *testing.T, s *stacktest.Stack, node string, accepted bool) {
	t.Helper()
	for name, accepts := range h.probes {
		// The API remembers a bootstrap token for some seconds.
		assert.Eventually(t, func() bool { return accepts(s, node) == accepted }, 20*time.Second, 300*time.Millisecond, "%s on %s, wanting accepted=%t", name, node, accepted)
	}
}

// keptSeed is the seed of the SSH keys that an export of the state has in a step.
func keptSeed(t *testing.T, s *stacktest.Stack, step string) remote.Seed {
	var export struct{ Deployment apitype.DeploymentV3 }
	require.NoError(t, json.Unmarshal([]byte(s.Exec("pulumi", "stack", "export", "--show-secrets")), &export))
	var text string
	for _, r := range export.Deployment.Resources {
		if r.Type.Name() == "Stash" && r.URN.Name() == step {
			require.NoError(t, json.Unmarshal([]byte(r.Outputs["output"].(map[string]any)["plaintext"].(string)), &text))
		}
	}
	if generation := (state.Generation{}); json.Unmarshal([]byte(text), &generation) == nil {
		text = generation.Seed
	}
	require.NotEmpty(t, text)
	return remote.Seed(text)
}

// apiProbe asks port 6443 for a path. Like an intruder, it does not care whom it talks to.
func apiProbe(path string, certificate *tls.Certificate, prepare func(*http.Request)) func(*stacktest.Stack, string) bool {
	return func(s *stacktest.Stack, node string) bool {
		request, _ := http.NewRequestWithContext(context.Background(), http.MethodGet, "https://"+s.Server(node).PublicNet.IPv4.IP+":6443"+path, nil)
		if prepare != nil {
			prepare(request)
		}
		transport := &http.Transport{TLSClientConfig: presenting(certificate), DisableKeepAlives: true}
		response, err := (&http.Client{Timeout: 10 * time.Second, Transport: transport}).Do(request)
		return err == nil && response.Body.Close() == nil && response.StatusCode != http.StatusUnauthorized
	}
}

// presenting sends the certificate, if there is one, whichever CAs the server names.
func presenting(certificate *tls.Certificate) *tls.Config {
	config := &tls.Config{InsecureSkipVerify: true} //nolint:gosec // The server is the sandbox's.
	if certificate != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return certificate, nil }
	}
	return config
}

func bearer(token string) func(*http.Request) {
	return func(r *http.Request) { r.Header.Set("Authorization", "Bearer "+strings.TrimSpace(token)) }
}

func talosProbe(certificate *tls.Certificate, on string) func(*stacktest.Stack, string) bool {
	return func(s *stacktest.Stack, node string) bool {
		if on != "" {
			node = on
		}
		conn, err := grpc.NewClient(net.JoinHostPort(s.Server(node).PublicNet.IPv4.IP, "50000"), grpc.WithNoProxy(),
			grpc.WithTransportCredentials(credentials.NewTLS(presenting(certificate))))
		if err != nil {
			return false
		}
		defer func() { _ = conn.Close() }()
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		_, err = machineapi.NewMachineServiceClient(conn).Version(ctx, &emptypb.Empty{})
		return err == nil
	}
}

func sshProbe(key ssh.Signer, on, user string) func(*stacktest.Stack, string) bool {
	return func(s *stacktest.Stack, node string) bool {
		if on != "" {
			node = on
		}
		client, err := login(s, node, user, key)
		return err == nil && client.Close() == nil
	}
}

// credentialsOf takes those of a cluster that has a gateway, and a worker c-disk-1 with a public address.
func credentialsOf(t *testing.T, s *stacktest.Stack, d distribution, seedStep string) heldCredentials {
	signed := func(ca pki.Pair, name string, groups ...string) *tls.Certificate {
		certificate, err := ca.ClientTLS(name, groups...)
		require.NoError(t, err)
		return certificate
	}
	kept, err := state.DecodeSecrets(s.Output("recoverySecrets").(string))
	require.NoError(t, err)
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(s.Output("kubeconfig").(string)))
	require.NoError(t, err)
	admin, err := tls.X509KeyPair(config.CertData, config.KeyData)
	require.NoError(t, err)
	sshKey, err := ssh.ParsePrivateKey([]byte(keptSeed(t, s, seedStep).ClientKey().Private()))
	require.NoError(t, err)

	h := heldCredentials{probes: map[string]func(*stacktest.Stack, string) bool{
		"the kubeconfig":             apiProbe("/api", &admin, nil),
		"a service account's token":  apiProbe("/api", nil, bearer(s.Kubectl("create", "token", "default"))),
		"the SSH key on the gateway": sshProbe(sshKey, "c-gateway", "root"),
	}}
	var proxy *tls.Certificate
	if d.talos() {
		var bundle secrets.Bundle
		require.NoError(t, yaml.Unmarshal([]byte(kept.Talos), &bundle))
		h.clientCA = pki.Pair{Cert: bundle.Certs.K8s.Crt, Key: bundle.Certs.K8s.Key}
		proxy = signed(pki.Pair{Cert: bundle.Certs.K8sAggregator.Crt, Key: bundle.Certs.K8sAggregator.Key}, "front-proxy-client")
		talosAdmin := signed(pki.Pair{Cert: bundle.Certs.OS.Crt, Key: bundle.Certs.OS.Key}, "admin", "os:admin")
		h.probes["the Talos CA"], h.probes["the Talos CA on a worker"] = talosProbe(talosAdmin, ""), talosProbe(talosAdmin, "c-disk-1")
		h.probes["the bootstrap token"] = apiProbe("/api", nil, bearer(bundle.Secrets.BootstrapToken))
		// The sandbox's trustd has no port. It compares a worker's token with that in its own config.
		for name, secret := range map[string]string{"trustd's token": bundle.TrustdInfo.Token, "the discovery secret": bundle.Cluster.Secret} {
			h.probes[name] = func(s *stacktest.Stack, node string) bool { return strings.Contains(s.Node(node).Config, secret) }
		}
	} else {
		h.clientCA = pki.Pair{Cert: []byte(kept.K3s.ClientCA.Cert), Key: []byte(kept.K3s.ClientCA.Key)}
		proxy = signed(pki.Pair{Cert: []byte(kept.K3s.RequestHeaderCA.Cert), Key: []byte(kept.K3s.RequestHeaderCA.Key)}, "system:auth-proxy")
		h.probes["the SSH key"], h.probes["the SSH key on a worker"] = sshProbe(sshKey, "", "root"), sshProbe(sshKey, "c-disk-1", "root")
		h.probes["the agents' token"] = apiProbe("/v1-k3s/config", nil, func(r *http.Request) { r.SetBasicAuth("node", kept.K3s.AgentPassword) })
		h.probes["the servers' token"] = apiProbe("/v1-k3s/encrypt/status", nil, func(r *http.Request) { r.SetBasicAuth("server", kept.K3s.ServerPassword) })
		// Nothing lets an outsider present these, so it counts as accepted while the node has the CA.
		for file, ca := range map[string]string{"server-ca": kept.K3s.ServerCA.Cert, "etcd/peer-ca": kept.K3s.EtcdPeerCA.Cert, "etcd/server-ca": kept.K3s.EtcdServerCA.Cert} {
			h.probes["the CA "+file] = func(s *stacktest.Stack, node string) bool {
				return strings.Contains(readFile(t, s.Node(node).Root+"/var/lib/rancher/k3s/server/tls/"+file+".crt"), strings.TrimSpace(ca))
			}
		}
	}
	h.probes["the client CA"] = apiProbe("/api", signed(h.clientCA, "anyone", "system:masters"), nil)
	h.probes["the aggregator's CA"] = apiProbe("/api", proxy, func(r *http.Request) { r.Header.Set("X-Remote-User", "anyone") })
	return h
}
