package cluster

import (
	"strconv"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/hk8s/hk8s/internal/infra/hetzner"
	"github.com/hk8s/hk8s/internal/state"
	"github.com/hk8s/hk8s/internal/step"
)

// look waits for the cluster's health, since what it finds decides the inputs of steps and servers.
func (b *builder) look() error {
	b.operator.Look(b.ctx.Context())
	return nil
}

// lookAfter reports the health again once the steps are done, if due still says so then.
func (b *builder) lookAfter(due func() bool, steps ...*pulumi.Stash) {
	var ids []any
	for _, s := range steps {
		if s != nil {
			ids = append(ids, s.ID())
		}
	}
	pulumi.All(ids...).ApplyT(func([]any) bool {
		if due() {
			b.operator.LookAgain(step.Detached(b.ctx))
		}
		return true
	})
}

// declareRepairs declares the step that switches servers on, resets dead ones and puts labels back.
func (b *builder) declareRepairs() (err error) {
	b.repairs, err = step.New(b.scope, b.cluster, b.names.Repairs(), step.Step[state.Repairs]{
		Want: b.operator.RepairsInput(), Check: b.operator.NarrateRepairs, Run: b.operator.Repair,
	}, after(b.sweep))
	b.prerequisites = append(b.prerequisites, b.repairs)
	return err
}

// healing gives the option that replaces a dead node's server, in the run that does so, by a change to its labels.
// In any other run no change of labels can.
func (b *builder) healing(node, resourceName string, labels map[string]string) pulumi.ResourceOption {
	if dead := b.operator.Heals(node); dead != 0 {
		labels[hetzner.ReplacesLabel] = strconv.FormatInt(dead, 10)
		return pulumi.ReplaceOnChanges([]string{"labels"})
	}
	if stored, _ := b.scope.Stack.ByName(state.ServerType, resourceName); stored.Outputs.Labels[hetzner.ReplacesLabel] != "" {
		labels[hetzner.ReplacesLabel] = stored.Outputs.Labels[hetzner.ReplacesLabel]
	}
	return pulumi.Composite()
}
