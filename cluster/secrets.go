package cluster

import (
	"context"

	"github.com/pulumi/pulumi-hcloud/sdk/go/hcloud"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/hk8s/hk8s/internal/config"
	"github.com/hk8s/hk8s/internal/infra/hetzner"
	"github.com/hk8s/hk8s/internal/operate"
	"github.com/hk8s/hk8s/internal/plan"
	"github.com/hk8s/hk8s/internal/remote"
	"github.com/hk8s/hk8s/internal/step"
)

// declareSecrets stores the SSH seed on the first run, and the secrets: new ones, or those to restore.
func (b *builder) declareSecrets() error {
	withoutNodes, err := b.beforeCreate(b.hookName("new-keys"), func(ctx context.Context, args *pulumi.ResourceHookArgs) error {
		return b.operator.CheckNoNodes(ctx, args.Name)
	})
	if err != nil {
		return err
	}
	keep := func(name string, candidate pulumi.Input, opts ...pulumi.ResourceOption) (step.Kept, error) {
		b.scope.FixStep(name, operate.KeysLoss)
		opts = append(opts, withoutNodes)
		return step.Keep(b.scope, name, pulumi.ToSecret(candidate), step.Protected(b.plan.DeleteProtection, b.child(opts...)...)...)
	}
	if b.seed, err = keep(b.names.Seed(), pulumi.String(remote.NewSeed())); err != nil {
		return err
	}
	// Its labels are the ledger.
	if b.sshKey, err = b.declareSSHKey(string(b.names), b.plan.SSHKeyName(), b.seed.Value); err != nil {
		return err
	}
	candidate, err := b.candidateSecrets()
	if err != nil {
		return err
	}
	// The key holds the ledger, which has to outlive the secrets to tell that they have been used.
	b.secrets, err = keep(b.names.Secrets(), candidate, after(b.sshKey))
	return err
}

func (b *builder) warnOfSecrets() {
	b.generation.secrets.ApplyT(func(encoded string) string {
		warning := b.plan.SecretsWarning(encoded)
		if warning != "" {
			b.log.Warn("%s", warning)
		}
		return warning
	})
}

func (b *builder) candidateSecrets() (pulumi.Input, error) {
	given := b.recoverySecrets()
	if given == nil {
		made, err := b.plan.NewSecrets()
		return pulumi.String(made), err
	}
	return given.ToStringOutput().ApplyT(func(encoded string) (string, error) {
		secrets, err := b.plan.DecodeSecrets(encoded)
		if err != nil {
			return "", config.Errorf("cluster.restore.secrets", "%w", err)
		}
		if number := secrets.Number(); number != b.plan.Generation && !b.scope.Stack.HasStep(b.names.Secrets()) {
			return "", config.Errorf(plan.GenerationPath, "cluster.restore.secrets are of generation %d, and the restored cluster has those; "+
				"set it to %[1]d, and raise it in a later run", number)
		}
		return encoded, nil
	}), nil
}

// recoverySecrets is nil when none are given.
func (b *builder) recoverySecrets() pulumi.StringInput {
	switch {
	case b.args.Restore == nil:
		return nil
	case b.args.RecoverySecrets != nil:
		return b.args.RecoverySecrets
	case b.args.Restore.Secrets != "":
		return pulumi.String(b.args.Restore.Secrets)
	}
	return nil
}

// declareSSHKey declares the key that servers are created with. A Talos server gets it too, or Hetzner would mail a root password.
func (b *builder) declareSSHKey(resourceName, name string, seed pulumi.StringOutput, opts ...pulumi.ResourceOption) (*hcloud.SshKey, error) {
	public := seed.ApplyT(func(seed string) string { return remote.Seed(seed).ClientKey().Public() })
	return step.Declare(b.scope, hcloud.NewSshKey, resourceName, &hcloud.SshKeyArgs{
		Name:      pulumi.String(name),
		PublicKey: pulumi.Unsecret(public).(pulumi.StringOutput),
		Labels:    pulumi.ToStringMap(hetzner.Labels(b.plan.Name)),
	}, b.child(append(opts, pulumi.IgnoreChanges([]string{"labels"}))...)...)
}
