package cluster

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hk8s/hk8s/sandbox/nodes/pki"
)

// Keys are what one node's API server and controller manager were started with, beyond TLS.
type Keys struct {
	// ProxyCAs sign for ProxyName, the client that may name a user in headers.
	ProxyCAs  *x509.CertPool
	ProxyName string
	// ServiceAccount has the keys of service account tokens.
	ServiceAccount pki.TokenKeys
	// RootCA is what pods are given to trust.
	RootCA []byte
	// ClientCA signs the certificates of kubelets that come with a bootstrap token.
	ClientCA pki.Pair
}

// controllerKeys returns those of the leading controller manager, or nil. A restart loses the lease,
// so the leader is the one that has run longest.
func (c *Cluster) controllerKeys() *Keys {
	var leader *Member
	for _, m := range c.members {
		if m.Serving() && (leader == nil || m.started.Before(leader.started)) {
			leader = m
		}
	}
	if leader == nil {
		return nil
	}
	return leader.api.Keys
}

// reachable reports whether a client with these roots accepts the certificate of some serving API.
func (c *Cluster) reachable(roots *x509.CertPool) bool {
	return slices.ContainsFunc(c.members, func(m *Member) bool { return m.Serving() && pki.Trusts(roots, m.api.Certificate) })
}

var errUnknownAuthority = errors.New("kubelet: x509: the API's certificate is signed by an unknown authority")

// Accepts says why no API serves a kubelet with this certificate and these roots.
func (c *Cluster) Accepts(certificate *tls.Certificate, roots *x509.CertPool) error {
	err := errUnknownAuthority
	for _, m := range c.members {
		if !m.Serving() || !pki.Trusts(roots, m.api.Certificate) {
			continue
		}
		if pki.Trusts(m.api.ClientCAs, certificate) {
			return nil
		}
		err = errors.New("kubelet: Unauthorized: no API accepts its certificate")
	}
	return err
}

// SignKubelet gives a client certificate to a kubelet whose bootstrap token has its Secret.
func (c *Cluster) SignKubelet(name, token string, roots *x509.CertPool) (*tls.Certificate, error) {
	keys := c.controllerKeys()
	if keys == nil || !c.reachable(roots) {
		return nil, errUnknownAuthority
	}
	id, secret, _ := strings.Cut(token, ".")
	stored := c.bootstrapTokens.get(metav1.NamespaceSystem, "bootstrap-token-"+id)
	if stored == nil || string(stored.Data["token-secret"]) != secret {
		return nil, fmt.Errorf("kubelet: Unauthorized: the cluster does not have the bootstrap token %s", id)
	}
	return keys.ClientCA.ClientTLS("system:node:"+name, "system:nodes")
}
