package k3s

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"regexp"
	"slices"
	"time"

	"github.com/hk8s/hk8s/internal/plan"
	"github.com/hk8s/hk8s/internal/state"
)

// The passes of a rotation. Each changes one thing in the datastore, which a server reads only as it starts.
const (
	// trustPass adds the new CAs and the new service-account key to those that are accepted.
	trustPass plan.PassName = "trust"
	// tokensPass has that key sign, so that one restart gives a pod both CAs and a new token.
	tokensPass plan.PassName = "sign-tokens"
	// signPass has the new CAs sign, and revokePass drops the old ones and the old key.
	signPass   plan.PassName = "sign"
	revokePass plan.PassName = "revoke"
	// passwordsPass changes both join tokens.
	passwordsPass plan.PassName = "passwords"
	// The key that encrypts Secrets goes in three passes, so that every server can read what any other writes.
	addKeyPass  plan.PassName = "add-secrets-key"
	useKeyPass  plan.PassName = "use-secrets-key"
	dropKeyPass plan.PassName = "drop-secrets-key"
	// swapKeyPass takes their place with secretbox, for which k3s has only this way.
	swapKeyPass plan.PassName = "swap-secrets-key"
)

func (d Distribution) rotationTraits() plan.RotationTraits {
	traits := plan.RotationTraits{
		Passes: []plan.Pass{
			{Name: trustPass},
			{Name: tokensPass, RestartsPods: true, OnlyControlPlanes: true},
			{Name: signPass, NewSigns: true},
			{Name: revokePass, NewSigns: true, OnlyControlPlanes: true},
			{Name: passwordsPass, NewSigns: true, OldRevoked: true},
		},
		Replaces: "the five CAs, the service-account key, the join tokens, the key that encrypts Secrets and the SSH keys",
		Disturbs: "k3s restarts eight times on each control plane, one at a time, and three times on each worker. No node is drained or rebooted",
		Backups:  "older snapshots restore only into a new stack, with the recoverySecrets of their day. Export those now, and keep them as long as the snapshots",
	}
	keyPasses := []plan.PassName{addKeyPass, useKeyPass, dropKeyPass}
	if d.lifelongOptions()["secrets-encryption-provider"] == "secretbox" {
		keyPasses = []plan.PassName{swapKeyPass}
		traits.Disturbs = "k3s restarts six times on each control plane, one at a time, and three times on each worker. No node is drained or rebooted. " +
			"During the last restarts, only control planes that have had theirs can read Secrets, and none should be written"
	}
	for _, name := range keyPasses {
		traits.Passes = append(traits.Passes, plan.Pass{Name: name, NewSigns: true, OldRevoked: true, OnlyControlPlanes: true})
	}
	return traits
}

// NextSecrets implements plan.Distribution. A node's password stays, as it proves nothing without a join token.
func (Distribution) NextSecrets(first state.Secrets, now time.Time) (state.Secrets, error) {
	next, err := NewSecrets(now)
	if err != nil {
		return first, err
	}
	next.NodeKey = cmp.Or(first.K3s.NodeKey, first.K3s.ServerPassword)
	next.ServiceKey, err = newServiceKey()
	first.K3s = (*state.K3sSecrets)(next)
	return first, err
}

// Authorities implements plan.Distribution.
func (Distribution) Authorities(secrets state.Secrets) map[string]plan.Authority {
	all := map[string]plan.Authority{}
	for _, ca := range ownSecrets(secrets).authorities() {
		all["CA "+ca.file] = plan.Authority{Certificate: ca.Cert}
	}
	return all
}

// CheckSnapshot implements distro.SnapshotChecker. k3s files its own secrets in etcd under a digest of its password.
func (Distribution) CheckSnapshot(secrets state.Secrets, snapshot io.Reader) error {
	if !regexp.MustCompile(regexp.QuoteMeta(ownSecrets(secrets).bootstrapKey())).MatchReader(bufio.NewReader(snapshot)) {
		return errors.New("the snapshot is from before the last rotation of the credentials, or of another cluster; restore it into a new stack, with the recoverySecrets of its day")
	}
	return nil
}

// beforePasswords are the passes in which the CA's file, and so its hash, keeps changing.
var beforePasswords = []plan.PassName{trustPass, tokensPass, signPass, revokePass}

// secretsDuring are those that the nodes are given in a pass, and with which etcd is reached. rotation may be nil.
func secretsDuring(old *Secrets, rotation *plan.Rotation) *Secrets {
	if rotation == nil {
		return old
	}
	next := ownSecrets(rotation.Secrets)
	if !slices.Contains(beforePasswords, rotation.Name) {
		return next
	}
	during, first, second := *old, old, next
	if rotation.NewSigns {
		first, second = next, old
	}
	for i, ca := range during.authorities() {
		// The first certificate in a file signs, and all are trusted.
		if *ca.Authority = *first.authorities()[i].Authority; rotation.Name != revokePass {
			ca.Cert += second.authorities()[i].Cert
		}
	}
	return &during
}

// restartMark differs between the passes in which a node has to restart. It is empty in the last, and at any other time.
func (c Config) restartMark() string {
	switch {
	case c.pass == dropKeyPass || c.pass == swapKeyPass:
	case c.ControlPlane:
		return string(c.pass)
	case c.pass == signPass || c.pass == revokePass: // At the others that concern it, an agent's token changes.
		return string(signPass)
	}
	return ""
}
