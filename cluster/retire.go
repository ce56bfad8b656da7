package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/hk8s/hk8s/internal/hetzner"
	"github.com/hk8s/hk8s/internal/rollout"
	"github.com/hk8s/hk8s/internal/step"
)

// retirement is what the delete hooks of one run share.
type retirement struct {
	// registered has a flag for each declared node, by name, that is set once the engine has answered
	// for its server. A declared server that is deleted before then is being replaced; one that is
	// deleted after is being destroyed.
	registered sync.Map

	sentinel        *pulumi.Stash
	sentinelDeleted atomic.Bool

	// mutex makes nodes leave one at a time.
	mutex sync.Mutex
	done  []string
	// replaced is the control plane that this run replaces.
	replaced string
	// inventory is taken once for all the nodes that leave at the end of the run.
	inventory *inventory
}

// registerRetireHooks is called on every run, as state names the hooks of resources that are no longer declared.
func (b *builder) registerRetireHooks() (err error) {
	b.retireHook, err = step.Hook(b.ctx, "hk8s:"+b.name+":retire-node", true, func(ctx context.Context, args *pulumi.ResourceHookArgs) error {
		name := b.Name + strings.TrimPrefix(args.Name, b.name)
		if stored := args.OldInputs["name"]; stored.IsString() { // A volume attachment has none.
			name = stored.StringValue()
		}
		return b.retireNode(ctx, name)
	})
	if err != nil {
		return err
	}
	b.retirePoolHook, err = step.DeleteHook(b.ctx, "hk8s:"+b.name+":retire-pool", true, b.retirePool)
	return err
}

// declareSentinel declares the step that tells a destroy from an update, which the engine does not.
// That matters for nodes that are no longer declared, as after a scale-down that failed: a destroy
// must not wait for them to drain. The sentinel comes after all else, so a destroy deletes it first.
func (b *builder) declareSentinel() error {
	r := &b.retirement
	hook, err := step.DeleteHook(b.ctx, "hk8s:"+b.name+":destroying", true, func(context.Context, struct{}) error {
		r.sentinelDeleted.Store(true)
		return nil
	})
	if err != nil {
		return err
	}
	// Protected, it stops a destroy that skips its preview before the workers, which are not, are gone.
	opts := step.Protected(b.DeleteProtection, after(b.steps...), after(b.cluster.Provider))
	r.sentinel, err = step.New(b.ctx, b.cluster, b.name+"-built", step.Step[struct{}]{OnDelete: hook}, opts...)
	return err
}

// destroying may be asked only once every resource is registered. A sentinel that has no id by then,
// outside a preview, was skipped: the run is the destroy of a cluster that was never finished.
func (b *builder) destroying(ctx context.Context) bool {
	id, err := step.Await[pulumi.ID](ctx, b.retirement.sentinel.ID())
	skipped := errors.Is(err, step.ErrUnknown) || err == nil && id == ""
	return b.retirement.sentinelDeleted.Load() || skipped && !b.ctx.DryRun()
}

func (b *builder) retireFirst() pulumi.ResourceOption {
	return pulumi.ResourceHooks(&pulumi.ResourceHookBinding{BeforeDelete: []*pulumi.ResourceHook{b.retireHook}})
}

func (b *builder) retireNode(ctx context.Context, name string) error {
	r := &b.retirement
	flag, declared := r.registered.Load(name)
	if declared && flag.(*atomic.Bool).Load() || !declared && b.destroying(ctx) {
		return nil
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if slices.Contains(r.done, name) {
		return nil
	}

	var err error
	switch {
	case declared:
		err = b.replaceNode(ctx, name)
	case b.ctx.DryRun():
		b.log.Plan("Remove: %s, last, once the other nodes are done: it is drained, leaves etcd if it is a member, and then its server is deleted.", name)
	default:
		err = b.removeNode(ctx, name)
	}
	if err == nil {
		r.done = append(r.done, name)
	}
	return err
}

func (b *builder) removeNode(ctx context.Context, name string) error {
	r := &b.retirement
	if r.inventory == nil {
		found, err := b.takeInventory(ctx, nil)
		if err != nil {
			return err
		}
		r.inventory = &found
	}
	// A control plane that fails to leave may leave a member behind, which its step then clears.
	m, _ := r.inventory.find(name)
	if err := b.ledger.track(ctx, controlPlaneEntry, m.ControlPlane, func() error { return b.retire(ctx, *r.inventory, name) }); err != nil {
		return err
	}
	r.inventory.nodes = slices.DeleteFunc(r.inventory.nodes, func(m rollout.Machine) bool { return m.Name == name })
	return nil
}

func (b *builder) retire(ctx context.Context, found inventory, name string) error {
	m, err := found.find(name)
	if err != nil { // It was deleted by hand, and may have left a Node.
		m = rollout.Machine{Name: name}
	}
	l, err := b.connect(ctx, found, facts{}, never)
	if err != nil {
		return err
	}
	defer l.close()
	return l.Retire(ctx, m, found.nodes)
}

// replaceNode clears the way for a new server of the same name, or refuses.
func (b *builder) replaceNode(ctx context.Context, name string) error {
	one := b.poolsWhere(func(one pool) bool { return slices.Contains(b.nodeNames(one), name) })[0]
	if r := &b.retirement; one.controlPlane && b.Restore == nil {
		if b.ControlPlaneCount() == 1 {
			return fmt.Errorf("%s is the only control plane, and replacing it would delete the cluster; add it to its pool's `omit` instead, so that a new one joins before it goes", name)
		}
		if r.replaced != "" {
			return fmt.Errorf("%s and %s are both control planes; replace one in each run, or add both to `omit`", r.replaced, name)
		}
		r.replaced = name
	}
	err := b.account.Check(ctx, func(*hetzner.Client) error {
		catalogue, err := b.account.Catalogue()
		if err != nil {
			return err
		}
		return catalogue.CheckOrder(one.ServerType, one.Location)
	})
	if err != nil {
		return fmt.Errorf("%s.serverType: %s could not be created again: %w", one.path, name, err)
	}
	if b.ctx.DryRun() {
		b.log.Plan("Replace: %s is drained, leaves etcd if it is a member, and its server is deleted before the new one is created.", name)
		return nil
	}

	found, err := b.takeInventory(ctx, nil)
	if err != nil {
		return err
	}
	// If the replacement is given up, the pool's step has to take the node back.
	if err := b.ledger.raise(ctx, one.ledgerEntry()); err != nil {
		return err
	}
	err = b.retire(ctx, found, name)
	switch {
	case !errors.Is(err, rollout.ErrNoQuorum):
		return err
	case b.Restore != nil:
		return nil // There is no cluster to leave.
	}
	return fmt.Errorf("%w\nIf %s holds nothing that you need, delete it at Hetzner and run `pulumi refresh --target` on it", err, name)
}

// retirePool removes the servers of an autoscaled pool that is no longer declared. The autoscaler has
// been told by now, as updates come before deletions.
func (b *builder) retirePool(ctx context.Context, last poolsState) error {
	for name, one := range last.Pools {
		if slices.Contains(b.nodeGroups(), one.NodeGroup) || b.destroying(ctx) {
			continue
		}
		if b.ctx.DryRun() {
			b.log.Plan("Remove: the autoscaled nodes of pool %s, last, one at a time: each is drained, and then its server is deleted.", name)
			continue
		}
		if err := b.retireGroup(ctx, one.NodeGroup); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) retireGroup(ctx context.Context, group string) error {
	b.retirement.mutex.Lock()
	defer b.retirement.mutex.Unlock()
	found, err := b.takeInventory(ctx, []string{group})
	if err != nil {
		return err
	}
	for _, m := range found.nodes {
		if !m.Autoscaled {
			continue
		}
		if err := b.retire(ctx, found, m.Name); err != nil {
			return err
		}
		if err := found.client.DeleteServers(ctx, serverOf(m)); err != nil {
			return err
		}
	}
	return nil
}
