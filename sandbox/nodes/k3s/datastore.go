package k3s

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"iter"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/hk8s/hk8s/sandbox/nodes/pki"
)

var errDifferentToken = errors.New("bootstrap data already found and encrypted with different token")

// bootstrapKey is where the secrets are kept in etcd, so that only the server token finds them.
func bootstrapKey(password string) string {
	return fmt.Sprintf("%s%x", bootstrapPrefix, sha256.Sum256([]byte(password)))[:len(bootstrapPrefix)+12]
}

const bootstrapPrefix = "/bootstrap/"

// record is the datastore's copy of the secrets.
type record struct {
	key     string
	secrets secrets
}

func (r record) open(password string) (secrets, error) {
	if r.key != bootstrapKey(password) {
		return nil, errDifferentToken
	}
	return r.secrets, nil
}

// datastore is what a cluster's servers know of each other through etcd.
type datastore struct {
	record
	// servingCA signed the certificate for port 6443, which all servers take from one Secret.
	servingCA pki.Pair
	// secretsKeys are those that a stored Secret may be encrypted with.
	secretsKeys []encryptionKey
}

// members yields the installations, this one too, that belong to this one's etcd.
func (i *Installation) members() iter.Seq[*Installation] {
	return func(yield func(*Installation) bool) {
		for server := range i.world.Servers() {
			peer, ok := server.Installed.(Peer)
			if !ok {
				continue
			}
			if other := peer.K3s(); other.member != nil && other.member.Cluster == i.member.Cluster && !other.member.Removed && !yield(other) {
				return
			}
		}
	}
}

// save replaces the datastore's secrets, and moves them from one password to another, which may be the
// same. It gives up the lock meanwhile.
func (p *Process) save(files secrets, oldPassword, password string) error {
	from, next := p.store.key, record{key: bootstrapKey(password), secrets: files}
	if from != next.key && from != bootstrapKey(oldPassword) {
		return errDifferentToken
	}
	if p.member.Cluster.Etcd.NoSpace {
		return rpctypes.ErrNoSpace
	}
	value, err := json.Marshal(files)
	if err != nil {
		return err
	}
	p.store.record = next
	for other := range p.members() {
		if other.member.Healthy() {
			other.replica = next
		}
	}
	return p.member.Cluster.Replace(from, next.key, value)
}

// secretsFor is what a server sends to another that it has admitted. Where the password does not open
// the datastore, that is its own disk.
func (p *Process) secretsFor(password string) secrets {
	stored, err := p.store.open(password)
	if err != nil {
		return p.secretsOnDisk()
	}
	return stored
}

// checkPeers fails for a server that TLS keeps out of every majority of etcd.
func (p *Process) checkPeers() error {
	var trusted int
	var refused error
	own := p.secrets.authority(etcdPeerCA).Cert
	for other := range p.members() {
		peer := other.running
		if peer == nil || peer.etcdPeer == nil || peer.member.Learner {
			continue
		}
		theirs := peer.secrets.authority(etcdPeerCA).Cert
		if string(own) == string(theirs) || pki.Trusts(pki.Pool(own), peer.etcdPeer) && pki.Trusts(pki.Pool(theirs), p.etcdPeer) {
			trusted++
		} else {
			refused = fmt.Errorf("etcd: no quorum: the peer %s: tls: bad certificate", peer.node.Name)
		}
	}
	if trusted > len(p.member.Cluster.Etcd.Members)/2 {
		return nil
	}
	return refused
}
