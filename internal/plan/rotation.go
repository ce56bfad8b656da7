package plan

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/hk8s/hk8s/internal/remote"
	"github.com/hk8s/hk8s/internal/state"
)

// GenerationPath is the key whose rise rotates the credentials.
const GenerationPath = "cluster.credentials.generation"

// RotationTraits are how a distribution replaces its credentials.
type RotationTraits struct {
	Passes []Pass
	// Reboots is set when one of them drains and reboots each node.
	Reboots bool
	// Replaces, Keeps, Disturbs and Backups complete the preview's sentences. Keeps may be empty.
	Replaces, Keeps, Disturbs, Backups string
	// Revives is what an older snapshot brings back, and what to do about it. It is empty where none is restored.
	Revives string
}

// PassName is released, as the ledger has that of a pass that was interrupted.
type PassName string

// Pass is one round over the nodes. It begins only once every node has had the one before.
type Pass struct {
	Name PassName
	// NewSigns is set once the new CAs sign certificates, and OldRevoked once no node has one from the old.
	NewSigns, OldRevoked bool
	// RestartsPods has the workloads restart once the control planes have had the pass.
	RestartsPods      bool
	OnlyControlPlanes bool
}

// Rotation is the pass that is under way, with the credentials that it leads to.
type Rotation struct {
	Pass
	Secrets state.Secrets
	Seed    remote.Seed
}

// Authority is a CA's certificate, as PEM. Lifelong is set for one that no rotation replaces.
type Authority struct {
	Certificate string
	Lifelong    bool
}

// Pass finds one of the distribution's.
func (p Plan) Pass(name PassName) (Pass, error) {
	passes := p.Traits().Rotation.Passes
	if i := slices.IndexFunc(passes, func(pass Pass) bool { return pass.Name == name }); i >= 0 {
		return passes[i], nil
	}
	return Pass{}, fmt.Errorf("a rotation stands at the pass %s, which this hk8s does not know; finish it with the hk8s that began it", name)
}

// Administrator mints credentials that every node accepts, and that accept every node. rotation may be nil.
func Administrator(d Distribution, secrets state.Secrets, rotation *Rotation, now time.Time) (state.Credentials, error) {
	admin, err := d.MintCredentials(secrets, now)
	if err != nil || rotation == nil {
		return admin, err
	}
	other, err := d.MintCredentials(rotation.Secrets, now)
	if rotation.NewSigns {
		admin, other = other, admin
	}
	if !rotation.OldRevoked {
		admin.Kubernetes.CA += other.Kubernetes.CA
		admin.Talos.CA += other.Talos.CA
	}
	return admin, err
}

// FirstGeneration is that of the secrets with which a stack began, or zero before it has any.
func FirstGeneration(stack state.Stack, names state.Names) int {
	secrets, err := state.DecodeSecrets(stack.Kept(names.Secrets()))
	if err != nil {
		return 0
	}
	return secrets.Number()
}

// NewGeneration makes the credentials of the plan's generation from the stack's first, encoded as they are kept.
func (p Plan) NewGeneration(firstSecrets string) (string, error) {
	first, err := p.KeptSecrets(firstSecrets)
	if err != nil {
		return "", err
	}
	next, err := p.Distribution.NextSecrets(first, time.Now())
	if err != nil {
		return "", err
	}
	next.Generation = p.Generation
	kept := state.Generation{Seed: string(remote.NewSeed())}
	if kept.Secrets, err = next.Encode(); err != nil {
		return "", err
	}
	text, err := json.Marshal(kept)
	return string(text), err
}

// DescribeRotation tells a preview what a rotation to the plan's generation does.
func (p Plan) DescribeRotation() []string {
	traits := p.Traits().Rotation
	kept := "the secrets that others issue, such as the Hetzner token, S3 keys and registry passwords"
	if traits.Keeps != "" {
		kept = traits.Keeps + ", and " + kept
	}
	sentences := []string{
		fmt.Sprintf("Rotate to generation %d: %s are replaced. No server is.", p.Generation, traits.Replaces),
		"Rotate: these stay valid: " + kept + ".",
		"Rotate: " + traits.Disturbs + ".",
		"Rotate: every Deployment, StatefulSet and DaemonSet whose pods have a service-account token is restarted.",
	}
	if len(p.AutoscaledPools()) > 0 {
		sentences = append(sentences, "Rotate: the autoscaler cannot add nodes until the run has ended.")
	}
	return append(sentences, "Rotate: "+traits.Backups+".", apiSentence(len(p.ControlPlanes()))+" Fetch the kubeconfig again afterwards.")
}
