package operate

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hk8s/hk8s/internal/distro"
	k3sdistro "github.com/hk8s/hk8s/internal/distro/k3s"
	talosdistro "github.com/hk8s/hk8s/internal/distro/talos"
	"github.com/hk8s/hk8s/internal/infra/hetzner"
	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/internal/pki"
	"github.com/hk8s/hk8s/internal/plan"
	"github.com/hk8s/hk8s/internal/remote"
	"github.com/hk8s/hk8s/internal/state"
)

// distribution is the real one, but for its keys and its driver.
type distribution struct {
	distro.Distribution
	world *world
}

func newDistribution(w *world) distribution {
	return distribution{map[flavour]distro.Distribution{talos: talosdistro.Distribution{}, k3s: k3sdistro.Distribution{}}[w.flavour], w}
}

func (d distribution) Traits(plan.Plan) plan.Traits {
	return plan.Traits{DiskEncryption: d.world.flavour == talos, Rotation: plan.RotationTraits{Passes: d.world.passes()}}
}

func (distribution) NewSecrets(plan.Plan, time.Time) (state.Secrets, error) {
	return state.Secrets{}, nil
}

func (distribution) Owns(state.Secrets) bool { return true }

func (distribution) NextSecrets(first state.Secrets, _ time.Time) (state.Secrets, error) {
	return first, nil
}

func (distribution) Authorities(state.Secrets) map[string]plan.Authority { return nil }

// MintCredentials gives a certificate that is the number of its generation.
func (distribution) MintCredentials(secrets state.Secrets, _ time.Time) (state.Credentials, error) {
	return state.Credentials{Kubernetes: pki.Credentials{Cert: strconv.Itoa(secrets.Number())}}, nil
}

func (d distribution) Driver(_ plan.Plan, inputs plan.NodeInputs, _ *remote.Access, _ func(machine.Machine) bool) (machine.Driver, error) {
	made := driver{world: d.world, giving: d.world.credentialsOf(inputs)}
	d.world.do(func() {
		for _, s := range d.world.servers {
			if slices.Contains(inputs.ControlPlanes, s.PrivateIP) {
				made.hosts += s.ID
			}
		}
	})
	return made, nil
}

func (w *world) catalogue() (*hetzner.Catalogue, error) {
	w.Lock()
	defer w.Unlock()
	all := &hetzner.Catalogue{ServerTypes: map[string]hetzner.ServerType{}}
	for _, name := range []string{"small", "medium", "large"} {
		all.ServerTypes[name] = hetzner.ServerType{Name: name, Offers: map[string]hetzner.Offer{"fsn1": {SoldOut: name == w.unlisted}}}
	}
	return all, nil
}

// provider is the world's machine.Provider.
type provider struct{ driver }

func (p provider) List(ctx context.Context, _ int64, nodeGroups []string) (machines []machine.Machine, err error) {
	err = p.call(ctx, "List", "servers", func() error {
		for _, s := range p.servers {
			if !s.unlabelled && (!s.Autoscaled || slices.Contains(nodeGroups, hetzner.NodeGroup(clusterName, s.Pool))) {
				machines = append(machines, s.Machine)
			}
		}
		return nil
	})
	return machines, err
}

func (p provider) Relabelled(ctx context.Context, m machine.Machine) (relabelled bool, err error) {
	err = p.call(ctx, "Relabelled", m.Name, func() error {
		relabelled = p.serverOf(m) != nil && p.serverOf(m).unlabelled
		return nil
	})
	return relabelled, err
}

func (p provider) Attach(ctx context.Context, m machine.Machine, _ int64, _ netip.Prefix) error {
	return p.call(ctx, "Attach", m.Name, func() error {
		p.record(m.Name, "attached")
		p.serverOf(m).PrivateIP = netip.AddrFrom4([4]byte{10, 0, 1, byte(m.ID)})
		return nil
	})
}

func (p provider) Delete(ctx context.Context, m machine.Machine) error {
	return p.call(ctx, "DeleteServer", m.Name, func() error {
		if s := p.serverOf(m); s != nil {
			p.checkDeletion(s)
			p.destroy(s, "deleted")
		}
		return nil
	})
}

// Read implements LabelStore.
func (d driver) Read(ctx context.Context) (labels map[string]string, exists bool, err error) {
	err = d.call(ctx, "Read", "ledger", func() error {
		labels = maps.Clone(d.ledger)
		return nil
	})
	return labels, err == nil && labels != nil, err
}

// Write implements LabelStore.
func (d driver) Write(ctx context.Context, labels map[string]string) error {
	return d.call(ctx, "Write", "ledger", func() error {
		d.ledger = maps.Clone(labels)
		return nil
	})
}

func (driver) Behind(context.Context, string, string) ([]string, error) { return nil, nil }

// messages is a machine.Log that keeps what stays in a run's output.
type messages struct {
	mutex sync.Mutex
	lines []string
}

func (m *messages) add(format string, args ...any) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.lines = append(m.lines, fmt.Sprintf(format, args...))
}

func (*messages) Progress(string, ...any)                            {}
func (m *messages) Info(format string, args ...any)                  { m.add(format, args...) }
func (m *messages) Plan(_ machine.Stage, format string, args ...any) { m.add(format, args...) }
func (m *messages) Status(format string, args ...any)                { m.add(format, args...) }
func (m *messages) Warn(format string, args ...any)                  { m.add(format, args...) }
func (m *messages) String() string                                   { return strings.Join(m.lines, "\n") }
