package operate

import (
	"cmp"
	"context"
	"fmt"

	"github.com/hk8s/hk8s/internal/kube"
	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/internal/state"
	"github.com/hk8s/hk8s/internal/wait"
)

// APIInput is that of the step which waits for the API, but for its addresses.
func (c *Cluster) APIInput() state.API {
	last := state.OrZero(state.Stored[state.API](c.Stack, c.Names.API()))
	return state.API{Departures: last.Departures + min(len(c.leavingWorkers()), 1)}
}

// NarrateAPI tells a preview that the API moves.
func (c *Cluster) NarrateAPI(_ context.Context, change state.Change[state.API]) error {
	if change.Old != nil && change.Old.Address != change.New.Address {
		c.Log.Plan(machine.Connecting, "API: its address changes from %s to %s. Fetch the kubeconfig again afterwards.", change.Old.Address, cmp.Or(change.New.Address, "a new one"))
	}
	return nil
}

// AwaitAPI waits until the API answers at its address.
func (c *Cluster) AwaitAPI(ctx context.Context, change state.Change[state.API]) error {
	keys, err := c.keys(ctx)
	if err != nil {
		return err
	}
	what := fmt.Sprintf("the API at %s (network.allow must admit this machine)", kube.URL(change.New.Through))
	err = wait.For(ctx, c.Plan.NodeTimeout(), what, func(ctx context.Context) error { return kube.Probe(ctx, keys.admin, change.New.Through) })
	if err != nil {
		return err
	}
	return c.forgetDead(ctx) // Here, as all charts wait for this step.
}
