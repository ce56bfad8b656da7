package operate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hk8s/hk8s/internal/config"
	"github.com/hk8s/hk8s/internal/infra/hetzner"
	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/internal/plan"
	"github.com/hk8s/hk8s/internal/rollout"
	"github.com/hk8s/hk8s/internal/state"
)

// previewTimeout is how long a preview tries to reach the cluster, which it has to do without.
const previewTimeout = 10 * time.Second

// replaceNode clears the way for a new server of the same name, or refuses.
func (c *Cluster) replaceNode(ctx context.Context, m machine.Machine) error {
	pool, declared := c.Plan.PoolOf(m.Name)
	if !declared {
		return fmt.Errorf("%s is no longer declared, and would be deleted for the replacement of something else; remove it in a run of its own first", m.Name)
	}
	m.Pool, m.ControlPlane = pool.Name, pool.ControlPlane
	replacement := rollout.Replacement{
		Machine: m, Earlier: c.retirement.replaced, ControlPlanes: c.Plan.ControlPlanes(), MaxUnavailable: pool.MaxUnavailable, Restoring: c.restoreIsDue(),
	}
	// A worker may yet pass, as only the cluster can tell that it is out already.
	offline := replacement.Check(c.Plan.WorkerLimit(), c.allWorkers(inventory{}), nil)
	if offline != nil && m.ControlPlane {
		return offline
	}
	if err := state.IgnoreUnknown(c.checkStock(pool)); err != nil {
		return config.Errorf(pool.Path+".serverType", "%s could not be created again: %w", m.Name, err)
	}

	conn, err := c.connectToObserve(ctx, c.Plan.NodeGroups())
	if errors.Is(err, state.ErrUnknown) {
		c.retirement.replaced = append(c.retirement.replaced, m)
		return offline
	} else if err != nil {
		return err
	}
	defer conn.close()
	if c.Preview {
		conn.NodeTimeout = min(conn.NodeTimeout, previewTimeout)
	}
	if replacement.Machine, err = c.identify(ctx, conn.inventory, m); err != nil {
		return err
	}
	if err := c.checkStillDead(ctx, conn, m); err != nil {
		return err
	}
	if err := c.checkVolumeOutlives(ctx, conn, pool, replacement.Machine); err != nil {
		return err
	}
	refusal, unreachable := conn.CheckReplacement(ctx, replacement, conn.inventory.nodes)
	if unreachable != nil {
		refusal = offline
	}
	if refusal != nil {
		return refusal
	}

	c.retirement.replaced = append(c.retirement.replaced, m)
	c.warn(c.Plan.DrainWarnings(pool))
	switch {
	case c.Preview && c.Heals(m.Name) != 0:
		c.Log.Plan(machine.Replacing, "Heal: %s is dead, and gets a new server of the same name. Its Node and its etcd member, if it has one, are cleared, and its disk is lost.", m.Name)
		return nil
	case c.Preview:
		c.narrateNewType(pool, m.Name)
		c.Log.Plan(machine.Replacing, "Replace: %s is drained, leaves etcd if it is a member, and its server is deleted before the new one is created.", m.Name)
		return nil
	case replacement.Restoring && errors.Is(unreachable, rollout.ErrNoQuorum):
		return c.checkRestoreReady(ctx) // There is no cluster to leave, and the snapshot has to be all that is needed.
	}
	return c.vacate(ctx, conn, entryOf(m), replacement.Machine)
}

// vacate takes a node out for its successor.
func (c *Cluster) vacate(ctx context.Context, conn *connection, entry Entry, m machine.Machine) error {
	// If the replacement is given up, the pool's step has to take the node back.
	if err := c.Ledger.raise(ctx, entry); err != nil {
		return err
	}
	err := conn.Replace(ctx, m, conn.inventory.nodes)
	if errors.Is(err, rollout.ErrNoQuorum) {
		return fmt.Errorf("%w\nIf %s holds nothing that you need, delete it at Hetzner and run `pulumi refresh --target` on it", err, m.Name)
	}
	return err
}

// checkVolumeOutlives refuses to replace a server that has the only key to its storage volume.
func (c *Cluster) checkVolumeOutlives(ctx context.Context, conn *connection, pool plan.Pool, m machine.Machine) error {
	const wayOut = "add it to its pool's `omit`, so that Longhorn rebuilds its replicas on a new volume"
	if _, begun, _ := c.progress(ctx); begun != nil && c.Plan.EncryptsVolume(pool) {
		return fmt.Errorf("%s is not replaced while a rotation changes the key of its Longhorn volume; finish that first, or %s", m.Name, wayOut)
	}
	if opens, err := c.volumeOpensAnywhere(ctx, pool, m.Name); opens || err != nil || !m.PrivateIP.IsValid() {
		return err
	}
	status, err := conn.Observe(ctx, m, min(conn.NodeTimeout, machine.CallTimeout))
	switch {
	case err != nil:
		return fmt.Errorf("%s is not replaced, as its Longhorn volume may open only on this server: %w\nBring it back, or %s", m.Name, err, wayOut)
	case status.VolumeBound:
		return fmt.Errorf("%s is not replaced, as its Longhorn volume opens only on this server until its next reboot; "+
			"run `pulumi up` without --replace and reboot it first, or %s", m.Name, wayOut)
	}
	return nil
}

// volumeOpensAnywhere reports whether a node's storage volume, if it has one, is sure to open on a new server.
func (c *Cluster) volumeOpensAnywhere(ctx context.Context, pool plan.Pool, node string) (bool, error) {
	if !c.Plan.EncryptsVolume(pool) {
		return true, nil
	}
	if _, begun, err := c.progress(ctx); begun != nil || err != nil {
		return false, err
	}
	all, err := c.Survey.All(ctx)
	return slices.ContainsFunc(all, func(r hetzner.Resource) bool {
		return r.Kind == hetzner.Volume && r.Name == node && r.Labels[hetzner.KeptKeyLabel] != ""
	}), err
}
