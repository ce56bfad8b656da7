package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/pulumi/pulumi-hcloud/sdk/go/hcloud"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/hk8s/hk8s/internal/config"
	"github.com/hk8s/hk8s/internal/operate"
	"github.com/hk8s/hk8s/internal/plan"
	"github.com/hk8s/hk8s/internal/state"
	"github.com/hk8s/hk8s/internal/step"
)

// generation is the credentials that the stack file asks for. Until it is raised they are the first.
type generation struct {
	secrets, seed pulumi.StringOutput
	// sshKey is the seed's, for new servers.
	sshKey   *hcloud.SshKey
	sshKeyID pulumi.IntOutput
	// kept is zero for the first generation.
	kept step.Kept
	// parts have to outlive the servers.
	parts []pulumi.Resource
	// rotation is the step that brings the cluster to it, and nil for the first generation.
	rotation *pulumi.Stash
}

// declareGeneration stores the credentials of a raised generation. Those of earlier ones stay, since the
// cluster has them until a rotation is done, and older snapshots need them.
func (b *builder) declareGeneration() error {
	g, wanted := &b.generation, b.plan.Generation
	g.secrets, g.seed, g.sshKey = b.secrets.Value, b.seed.Value, b.sshKey
	defer func() { g.sshKeyID = step.IntID(g.sshKey.ID()) }()
	if wanted > 1 && b.scope.StackErr() != nil {
		return config.Errorf(plan.GenerationPath, "needs the stack's state, which could not be read: %w", b.scope.StackErr())
	}
	defer b.warnOfSecrets()
	if first := plan.FirstGeneration(b.scope.Stack, b.names); first == 0 || wanted <= first {
		return nil
	}
	for _, number := range b.names.Generations(b.scope.Stack) {
		if number < wanted {
			if _, err := b.keepGeneration(number, pulumi.String("")); err != nil {
				return err
			}
		}
	}
	var candidate pulumi.Input = pulumi.String("")
	if !b.scope.Stack.HasStep(b.names.Generation(wanted)) { // Its keys take a moment to make.
		candidate = b.secrets.Value.ApplyT(b.plan.NewGeneration)
	}
	kept, err := b.keepGeneration(wanted, candidate)
	if err != nil {
		return err
	}
	part := func(of func(state.Generation) string) pulumi.StringOutput {
		return kept.Value.ApplyT(func(text string) (string, error) {
			var stored state.Generation
			err := json.Unmarshal([]byte(text), &stored)
			return of(stored), err
		}).(pulumi.StringOutput)
	}
	g.kept, g.secrets, g.seed = kept, part(func(g state.Generation) string { return g.Secrets }), part(func(g state.Generation) string { return g.Seed })
	// The first key stays, as its labels are the ledger. No cluster's name has a dot.
	key, err := b.declareSSHKey(b.names.Generation(wanted), fmt.Sprintf("%s.%d", b.plan.SSHKeyName(), wanted), g.seed, pulumi.Protect(false))
	if err == nil {
		g.sshKey, g.parts = key, append(g.parts, key)
	}
	return err
}

func (b *builder) keepGeneration(number int, candidate pulumi.Input) (step.Kept, error) {
	name := b.names.Generation(number)
	b.scope.FixStep(name, operate.KeysLoss)
	// Pulumi's protection would keep a generation from being taken back before its rotation has begun.
	kept, err := step.Keep(b.scope, name, pulumi.ToSecret(candidate), b.child(after(b.secrets.Stash), pulumi.Protect(false))...)
	b.generation.parts = append(b.generation.parts, kept.Stash)
	return kept, err
}

// declareRotation declares the step that brings the cluster to a raised generation. It gives what the API's
// step has to wait for besides: the rotation, in a run that has one.
func (b *builder) declareRotation(prerequisites ...pulumi.Resource) (due []pulumi.Resource, err error) {
	g, wanted := &b.generation, state.Rotation{Generation: b.plan.Generation}
	if g.kept.Stash == nil {
		return nil, nil
	}
	g.rotation, err = step.New(b.scope, b.cluster, b.names.Rotation(), step.Step[state.Rotation]{
		Want: wanted, Run: b.operator.Rotate,
		Check: func(ctx context.Context, change state.Change[state.Rotation]) error {
			if err := b.checkPoolsDone(ctx, "the credentials are rotated"); err != nil {
				return err
			}
			return b.operator.CheckRotation(ctx, change)
		},
	}, b.afterPools(), after(b.handover), after(prerequisites...))
	if state.OrZero(state.Stored[state.Rotation](b.scope.Stack, b.names.Rotation())) != wanted {
		due = append(due, g.rotation)
	}
	return due, err
}

// keepCredentials stores the administrator's credentials. Those of a new generation come after its rotation.
func (b *builder) keepCredentials(period string, rotation []pulumi.Resource) (step.Kept, error) {
	opts := []pulumi.ResourceOption{after(rotation...), pulumi.Protect(false)} // Renewal deletes the last ones.
	if g := b.generation; g.kept.Stash != nil {
		period += "-generation-" + strconv.Itoa(b.plan.Generation)
		rotated, err := b.beforeCreate("hk8s:"+b.names.Credentials("rotated"), func(ctx context.Context, _ *pulumi.ResourceHookArgs) error {
			if len(rotation) > 0 && b.scope.LeftOut(ctx, g.rotation) {
				return config.Errorf(plan.GenerationPath, "the new credentials work only after their rotation; run `pulumi up` without --target and --exclude")
			}
			return nil
		})
		if err != nil {
			return step.Kept{}, err
		}
		opts = append(opts, rotated)
	}
	return step.Keep(b.scope, b.names.Credentials(period), b.generation.secrets.ApplyT(b.plan.MintCredentials), b.child(opts...)...)
}
