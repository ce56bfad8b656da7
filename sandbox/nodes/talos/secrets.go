package talos

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/siderolabs/crypto/x509"

	"github.com/hk8s/hk8s/sandbox/nodes/cluster"
	"github.com/hk8s/hk8s/sandbox/nodes/pki"
)

// authorities are the certificates of the CAs that something accepts, in PEM.
type authorities [][]byte

func accepting(issuing pki.Pair, others []*x509.PEMEncodedCertificate) authorities {
	accepted := authorities{issuing.Cert}
	for _, ca := range others {
		accepted = append(accepted, ca.Crt)
	}
	return accepted
}

func (a authorities) has(ca pki.Pair) bool {
	return len(ca.Cert) > 0 && bytes.Contains(bytes.Join(a, nil), bytes.TrimSpace(ca.Cert))
}

func pairOf(ca *x509.PEMEncodedCertificateAndKey) pki.Pair {
	if ca == nil {
		return pki.Pair{}
	}
	return pki.Pair{Cert: ca.Crt, Key: ca.Key}
}

func (c *machineConfig) osCA() pki.Pair { return pairOf(c.Machine().Security().IssuingCA()) }

func (c *machineConfig) acceptedOSCAs() authorities {
	return accepting(c.osCA(), c.Machine().Security().AcceptedCAs())
}

func (c *machineConfig) kubernetesCA() pki.Pair { return pairOf(c.Cluster().IssuingCA()) }

func (c *machineConfig) acceptedKubernetesCAs() authorities {
	return accepting(c.kubernetesCA(), c.Cluster().AcceptedCAs())
}

func (c *machineConfig) bootstrapToken() string {
	return c.Cluster().Token().ID() + "." + c.Cluster().Token().Secret()
}

// osSecrets changes when a worker has to ask trustd again.
func (c *machineConfig) osSecrets() string {
	return fmt.Sprintf("%s %s %s", c.acceptedOSCAs(), c.Machine().Security().Token(), c.Machine().Security().CertSANs())
}

// kubeletSecrets changes when Talos restarts the kubelet for them.
func (c *machineConfig) kubeletSecrets() string {
	return fmt.Sprintf("%s %s", c.acceptedKubernetesCAs(), c.bootstrapToken())
}

// apiSecrets changes when Talos restarts the static pods for them.
func (c *machineConfig) apiSecrets() string {
	return fmt.Sprintf("%s %s %s", c.kubeletSecrets(), pairOf(c.Cluster().AggregatorCA()).Cert, c.Cluster().ServiceAccount())
}

func (c *machineConfig) keys() (*cluster.Keys, error) {
	k8s := c.Cluster()
	if k8s.AggregatorCA() == nil || k8s.ServiceAccount() == nil {
		return nil, errors.New("the config lacks cluster.aggregatorCA or cluster.serviceAccount")
	}
	tokenKeys, err := pki.ParseTokenKeys(k8s.ServiceAccount().Key)
	if err != nil {
		return nil, err
	}
	// Talos takes one key, and gives pods only the issuing CA.
	return &cluster.Keys{
		ProxyCAs: pki.Pool(k8s.AggregatorCA().Crt), ProxyName: "front-proxy-client", ServiceAccount: tokenKeys[:1],
		RootCA: c.kubernetesCA().Cert, ClientCA: c.kubernetesCA(),
	}, nil
}

// trustedBy reports whether a node with this config trusts a control plane's trustd, and has its token.
func (c *machineConfig) trustedBy(other *machineConfig) bool {
	return other.controlPlane() && c.Machine().Security().Token() == other.Machine().Security().Token() && c.acceptedOSCAs().has(other.osCA())
}

// admittedBy reports whether a node with this config could join a control plane's cluster. A worker's
// bootstrap token is judged later, by its Secret.
func (c *machineConfig) admittedBy(other *machineConfig) bool {
	if !c.trustedBy(other) || !c.acceptedKubernetesCAs().has(other.kubernetesCA()) {
		return false
	}
	return !c.controlPlane() || other.acceptedKubernetesCAs().has(c.kubernetesCA()) && c.bootstrapToken() == other.bootstrapToken() &&
		reflect.DeepEqual(c.Cluster().Etcd().CA(), other.Cluster().Etcd().CA())
}

// apidIdentity is what the Talos API serves with.
type apidIdentity struct {
	issuer   pki.Pair
	accepted authorities
	// askedWith is a worker's config when trustd last answered it.
	askedWith *machineConfig
}

func (i apidIdentity) accepts(other apidIdentity) bool { return i.accepted.has(other.issuer) }

// askTrustd gets a worker its certificate, and the CAs that it accepts, from a control plane. It asks
// at boot and when its own secrets change, and keeps what it has until it gets an answer.
func (n *Node) askTrustd() error {
	asked := n.identity.askedWith
	if n.active.controlPlane() || asked == n.active {
		return nil
	}
	if asked != nil && asked.osSecrets() == n.active.osSecrets() {
		n.identity.askedWith = n.active
		return nil
	}
	peers := n.endpointNodes()
	if n.joinedCluster != nil {
		// A node that has joined knows every control plane.
		for server := range n.world.Servers() {
			if peer, ok := server.Running().(*Node); ok && peer.member != nil && peer.member.Cluster == n.joinedCluster {
				peers = append(peers, peer)
			}
		}
	}
	index := slices.IndexFunc(peers, func(peer *Node) bool { return n.active.trustedBy(peer.active) })
	if index < 0 {
		return errors.New("apid: no control plane with this machine token and CA answers at the cluster endpoint")
	}
	n.identity = peers[index].identity
	n.identity.askedWith = n.active
	return nil
}

// authenticateKubelet keeps the kubelet's certificate for as long as the node's own config accepts its
// CA, whatever the cluster accepts. Then the kubelet needs its bootstrap token again.
func (n *Node) authenticateKubelet() (err error) {
	roots := pki.Pool(n.active.acceptedKubernetesCAs()...)
	if held := n.kubeletCertificate; held == nil || !pki.Trusts(roots, held) || held.Leaf.Subject.CommonName != "system:node:"+n.hostname() {
		if n.kubeletCertificate, err = n.joinedCluster.SignKubelet(n.hostname(), n.active.bootstrapToken(), roots); err != nil {
			return err
		}
	}
	return n.joinedCluster.Accepts(n.kubeletCertificate, roots)
}
