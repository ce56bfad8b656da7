package operate

import (
	"context"
	"slices"

	"github.com/hk8s/hk8s/internal/plan"
	"github.com/hk8s/hk8s/internal/state"
)

// begin is what a preview and an update do before any server is created. It gives the types for those.
func (e *engine) begin(ctx context.Context, c *Cluster) (toOrder map[string]string, err error) {
	e.look(ctx, c)
	if toOrder, err = c.SettleTypes(ctx); err != nil {
		return nil, err
	}
	if err := e.keepGeneration(ctx, c); err != nil {
		return nil, err
	}
	// Neither waits for the other.
	work := []func(context.Context, *Cluster) error{e.replace, e.repair}
	e.do(func() {
		if e.random.IntN(2) == 0 {
			slices.Reverse(work)
		}
	})
	for _, part := range work {
		if err := part(ctx, c); err != nil {
			return nil, err
		}
	}
	return toOrder, nil
}

// look adds the servers that the run heals to those that it replaces.
func (e *engine) look(ctx context.Context, c *Cluster) {
	var expected []string
	e.do(func() {
		for step, input := range e.steps {
			if _, declared := c.Plan.Pool(step); declared || step == controlPlaneStep {
				for _, pool := range input.Pools {
					expected = append(expected, pool.Nodes...)
				}
			}
		}
		e.readOnly, e.healed, e.seen[0] = true, nil, e.truth(expected)
	})
	c.Look(ctx)
	e.do(func() {
		e.readOnly, e.seen[1] = c.Preview, e.truth(expected)
		for _, name := range plan.NodeNames(c.Plan.Pools...) {
			if s := e.inState(name); s != nil && c.Heals(name) != 0 {
				e.checkNewServer(s)
				if !slices.Contains(e.replacing, name) {
					e.replacing = append(e.replacing, name)
				}
			}
		}
	})
}

// keepGeneration is the guard's check of the generation, and then the Stashes of the credentials.
func (e *engine) keepGeneration(ctx context.Context, c *Cluster) (err error) {
	guard := state.Cluster{Generation: c.Plan.GuardInput().Generation}
	if e.guard != nil && e.guard.Generation != guard.Generation {
		err = c.checkGeneration(ctx, *e.guard)
	}
	if err != nil || c.Preview {
		return err
	}
	if e.guard = &guard; e.kept[names.Secrets()] == "" {
		e.kept[names.Secrets()], err = c.Inputs.Secrets(ctx)
	} else if name := names.Generation(c.Plan.Generation); raised(c) && e.kept[name] == "" {
		e.kept[name], err = c.Inputs.NextGeneration(ctx)
	}
	return err
}

// raised reports whether the stack file asks for another generation than the stack began with.
func raised(c *Cluster) bool {
	first := plan.FirstGeneration(c.Stack, names)
	return first > 0 && c.Plan.Generation > first
}

// repair is the hooks of the step of the repairs.
func (e *engine) repair(ctx context.Context, c *Cluster) error {
	change := state.Change[state.Repairs]{Old: e.repairs, New: c.RepairsInput()}
	if !isDue(e, "repairs", change) {
		return nil
	}
	if err := c.NarrateRepairs(ctx, change); err != nil || c.Preview {
		return err
	}
	err := c.Repair(ctx, change)
	if err == nil {
		e.repairs = &change.New
	}
	return err
}

// rotate is the hooks of the step of the rotation.
func (e *engine) rotate(ctx context.Context, c *Cluster) error {
	change := state.Change[state.Rotation]{Old: e.rotation, New: state.Rotation{Generation: c.Plan.Generation}}
	if !raised(c) || !isDue(e, "rotation", change) {
		return nil
	}
	if err := c.CheckRotation(ctx, change); err != nil || c.Preview {
		return err
	}
	err := c.Rotate(ctx, change)
	if err == nil {
		e.rotation = &change.New
	}
	return err
}
