package operate

import (
	"context"
	"slices"

	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/internal/plan"
	"github.com/hk8s/hk8s/internal/state"
)

// SettleTypes gives the Plan's nodes their types, by the servers that stay and by what is in stock. It
// returns the type for a new server of each pool. Call it before any hook can run.
func (c *Cluster) SettleTypes(ctx context.Context) (toOrder map[string]string, err error) {
	if !c.Plan.HasFallbackTypes() {
		return nil, nil
	}
	catalogue, err := c.Catalogue()
	if err != nil {
		return nil, state.IgnoreUnknown(err)
	}
	machines, err := c.Servers.List(ctx, 0, nil)
	if err != nil {
		return nil, err
	}
	c.Plan, toOrder = c.Plan.WithTypes(slices.DeleteFunc(machines, c.goes), catalogue), map[string]string{}
	for _, pool := range c.Plan.Pools {
		toOrder[pool.Name], _ = pool.TypeToOrder(catalogue) // The guard refuses it, if a server needs it.
	}
	return toOrder, nil
}

// goes reports whether this run deletes a server for a new one of its name: a dead one, or one that a killed run left.
func (c *Cluster) goes(m machine.Machine) bool {
	return c.Heals(m.Name) == m.ID || !c.holds(m.ID) && c.Stack.HasStep(c.Names.Secrets())
}

// narrateNewType is for a server that --replace names, which the Plan took to be staying.
func (c *Cluster) narrateNewType(pool plan.Pool, node string) {
	catalogue, err := c.Catalogue()
	if err != nil {
		return
	}
	if sentence := pool.DescribeReorder(node, catalogue); sentence != "" {
		c.Log.Plan(machine.Replacing, "%s", sentence)
	}
}
