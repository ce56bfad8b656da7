package operate

import (
	"context"

	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/internal/rollout"
	"github.com/hk8s/hk8s/internal/state"
)

// deferHandover names the control-plane pools that go on taking pods until the workers have joined.
func (c *Cluster) deferHandover(ctx context.Context, change state.Change[state.Pools]) ([]string, error) {
	if c.handedOver.Load() { // A rotation comes after the handover, which the state of this run's start does not have.
		return nil, nil
	}
	stillServing := c.Plan.StillServing(change.Before(), state.Stored[state.Handover](c.Stack, c.Names.Handover()))
	if len(stillServing) == 0 {
		if due, err := c.Ledger.has(ctx, handoverMark); err != nil || !due {
			return nil, err
		}
		return nil, c.Ledger.set(ctx, map[string]string{handoverMark: ""}) // The edit was taken back.
	}
	return stillServing, c.Ledger.set(ctx, map[string]string{handoverMark: "true"})
}

// NarrateHandover tells a preview which pools stop taking pods.
func (c *Cluster) NarrateHandover(change state.Change[state.Handover]) {
	for _, name := range change.Before().Serving {
		if pool, stays := c.Plan.Pool(name); stays && !pool.Schedulable {
			c.Log.Plan(machine.HandingOver, "Hand over: pool %s stops taking pods and traffic, once the workers have joined.", name)
		}
	}
}

// HandOver takes control planes out of service for workloads, if that is due. reached is the input with
// which their step has finished.
func (c *Cluster) HandOver(ctx context.Context, reached state.Pools) error {
	c.handedOver.Store(true)
	if due, err := c.Ledger.has(ctx, handoverMark); err != nil || !due {
		return err
	}
	conn, targets, err := c.connectForStep(ctx, state.Change[state.Pools]{Old: &reached, New: reached}, nil)
	if err != nil {
		return err
	}
	defer conn.close()
	if err := conn.ControlPlane(ctx, rollout.ControlPlane{Targets: targets, Machines: conn.inventory.nodes}); err != nil {
		return err
	}
	return c.Ledger.set(ctx, map[string]string{handoverMark: ""})
}
