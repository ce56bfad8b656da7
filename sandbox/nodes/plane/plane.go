// Package plane runs one real etcd, API server, controller manager and scheduler on loopback. They
// stand behind all the control plane nodes of one simulated cluster.
package plane

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/grpc"

	"github.com/hk8s/hk8s/sandbox/nodes/pki"
)

// Headers in which the front passes on a client's identity.
const (
	UserHeader  = "X-Remote-User"
	GroupHeader = "X-Remote-Group"
)

// Settings are what the first control plane node was configured with.
type Settings struct {
	ServerCA, ClientCA, FrontProxyCA pki.Pair
	ServiceAccountKey                []byte
	Issuer                           string
	PodCIDR, ServiceCIDR             string
	// NodeMaskSize and NodePortRange are the values of Kubernetes' flags; empty means the default.
	NodeMaskSize, NodePortRange string
	// Admission and Encryption are the contents of the API server's configuration files, if any.
	Admission, Encryption []byte
}

// Plane is a running control plane.
type Plane struct {
	processes
	etcdURL string
	etcd    *grpc.ClientConn

	// URL is the API server's. It and the transports are set by StartKubernetes.
	URL *url.URL
	// Admin authenticates as a member of system:masters.
	Admin *http.Transport
	// Front authenticates as the proxy that may name a user in UserHeader.
	Front *http.Transport
}

// Dir is the folder with the plane's logs.
func (p *Plane) Dir() string { return p.dir }

// Context ends when the plane stops, and its cause says why.
func (p *Plane) Context() context.Context { return p.ctx }

// Stop ends the processes and deletes their data. The logs stay.
func (p *Plane) Stop() {
	p.cancel(context.Canceled)
	p.running.Wait()
	if p.etcd != nil {
		_ = p.etcd.Close()
	}
	_ = os.RemoveAll(filepath.Join(p.dir, "etcd"))
}

// StartKubernetes starts the other three programs, and returns once the API server is ready.
func (p *Plane) StartKubernetes(settings Settings) error {
	address, err := freeAddress()
	if err != nil {
		return err
	}
	p.URL = &url.URL{Scheme: "https", Host: address.String()}
	if err := p.writeFiles(settings); err != nil {
		return err
	}
	if err := p.start("kube-apiserver", p.apiServerFlags(settings)...); err != nil {
		return err
	}
	if err := p.await("kube-apiserver", p.ready); err != nil {
		return err
	}
	common := []string{"--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0", "--profiling=false", "--kube-api-qps=1000", "--kube-api-burst=1000"}
	// The simulated kubelets send no heartbeats, so they also do the work of the node lifecycle
	// and pod garbage controllers. What hands out CAs and tokens is simulated too, as those can change.
	controllers := []string{
		"clusterrole-aggregation", "cronjob", "daemonset", "deployment", "disruption", "endpoints", "endpointslice",
		"garbage-collector", "job", "namespace", "node-ipam", "persistentvolume-protection", "persistentvolumeclaim-protection",
		"replicaset", "serviceaccount", "statefulset", "taint-eviction", "ttl-after-finished",
	}
	return errors.Join(
		p.start("kube-scheduler", common...),
		p.start("kube-controller-manager", append(common,
			"--controllers="+strings.Join(controllers, "-controller,")+"-controller",
			"--allocate-node-cidrs", "--cluster-cidr="+settings.PodCIDR, "--service-cluster-ip-range="+settings.ServiceCIDR,
			"--node-cidr-mask-size-ipv4="+cmp.Or(settings.NodeMaskSize, "24"))...),
	)
}

func (p *Plane) apiServerFlags(settings Settings) []string {
	flags := []string{
		"--bind-address=" + p.URL.Hostname(), "--advertise-address=" + p.URL.Hostname(), "--secure-port=" + p.URL.Port(),
		"--etcd-servers=" + p.etcdURL, "--tls-cert-file=server.crt", "--tls-private-key-file=server.key",
		"--client-ca-file=client-ca.crt", "--anonymous-auth=false", "--authorization-mode=Node,RBAC",
		"--requestheader-client-ca-file=front-ca.crt", "--requestheader-allowed-names=front-proxy-client",
		"--requestheader-username-headers=" + UserHeader, "--requestheader-group-headers=" + GroupHeader,
		"--service-account-key-file=service.key", "--service-account-signing-key-file=service.key",
		"--service-account-issuer=" + settings.Issuer, "--service-cluster-ip-range=" + settings.ServiceCIDR,
		"--service-node-port-range=" + cmp.Or(settings.NodePortRange, "30000-32767"),
		"--allow-privileged", "--enable-bootstrap-token-auth", "--enable-admission-plugins=NodeRestriction",

		// Nothing may dial a pod, Service or node. Admission webhooks count as allowing, since no
		// pod is there to answer, and every other connection ends at the egress socket.
		"--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook",
		"--egress-selector-config-file=egress.yaml", "--endpoint-reconciler-type=none",

		// These only save CPU.
		"--watch-cache=false", "--enable-priority-and-fairness=false", "--profiling=false", "--etcd-compaction-interval=0",
		"--etcd-count-metric-poll-period=0", "--etcd-db-metric-poll-interval=0", "--feature-gates=APIResponseCompression=false",
	}
	if settings.Admission != nil {
		flags = append(flags, "--admission-control-config-file=admission.yaml")
	}
	if settings.Encryption != nil {
		flags = append(flags, "--encryption-provider-config=encryption.yaml")
	}
	return flags
}

func (p *Plane) writeFiles(settings Settings) error {
	server, serverErr := settings.ServerCA.Server(p.URL.Hostname())
	admin, adminErr := settings.ClientCA.Client("system:sandbox", "system:masters")
	front, frontErr := settings.FrontProxyCA.Client("front-proxy-client")
	if err := errors.Join(serverErr, adminErr, frontErr); err != nil {
		return err
	}
	p.Admin, adminErr = transport(settings.ServerCA, admin)
	p.Front, frontErr = transport(settings.ServerCA, front)
	egress, egressErr := serveEgress(p.ctx, settings.ServerCA)
	err := errors.Join(adminErr, frontErr, egressErr)
	for name, content := range map[string][]byte{
		"server.crt": server.Cert, "server.key": server.Key, "admin.crt": admin.Cert, "admin.key": admin.Key,
		"server-ca.crt": settings.ServerCA.Cert, "client-ca.crt": settings.ClientCA.Cert, "front-ca.crt": settings.FrontProxyCA.Cert,
		"service.key": settings.ServiceAccountKey, "admission.yaml": settings.Admission, "encryption.yaml": settings.Encryption,
		"egress.yaml": egress, "kubeconfig": fmt.Appendf(nil, kubeconfig, p.URL),
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(p.dir, name), content, 0o600))
	}
	return err
}

const kubeconfig = `apiVersion: v1
kind: Config
current-context: plane
contexts: [{name: plane, context: {cluster: plane, user: admin}}]
clusters: [{name: plane, cluster: {server: "%s", certificate-authority: server-ca.crt}}]
users: [{name: admin, user: {client-certificate: admin.crt, client-key: admin.key}}]
`

func transport(authority, client pki.Pair) (*http.Transport, error) {
	certificate, err := client.TLS()
	return &http.Transport{
		ForceAttemptHTTP2: true, DisableCompression: true,
		TLSClientConfig: &tls.Config{RootCAs: pki.Pool(authority.Cert), Certificates: []tls.Certificate{*certificate}},
	}, err
}

func (p *Plane) ready(ctx context.Context) error {
	for _, path := range []string{"/readyz", "/api/v1/namespaces/kube-system", "/api/v1/namespaces/default"} {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.URL.String()+path, nil)
		if err != nil {
			return err
		}
		response, err := p.Admin.RoundTrip(request)
		if err != nil {
			return err
		}
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s: %s", path, response.Status)
		}
	}
	return nil
}
