package cluster

import (
	"net/netip"
	"strconv"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/hk8s/hk8s/internal/plan"
	"github.com/hk8s/hk8s/internal/remote"
	"github.com/hk8s/hk8s/internal/state"
	"github.com/hk8s/hk8s/internal/step"
)

// declareNodeGroups declares the step that records the autoscaled pools as this cluster's.
func (b *builder) declareNodeGroups() error {
	var want state.NodeGroups
	for _, pool := range b.plan.AutoscaledPools() {
		want.Pools = append(want.Pools, pool.Name)
	}
	if len(want.Pools) == 0 {
		return nil
	}
	_, err := step.New(b.scope, b.cluster, b.names.Child("node-groups"), step.Step[state.NodeGroups]{
		Want: want, Check: b.operator.CheckNodeGroups, Run: b.operator.RecordNodeGroups,
	}, after(b.sshKey))
	return err
}

func (b *builder) describeAutoscaling() {
	pools := b.plan.AutoscaledPools()
	if len(pools) == 0 {
		return
	}
	b.cluster.AutoscalerConfig = pulumi.All(b.generation.secrets, b.generation.seed, b.controlPlaneAddresses()).ApplyT(func(values []any) (_ string, err error) {
		inputs := plan.NodeInputs{Seed: remote.Seed(values[1].(string))}
		if inputs.Secrets, err = b.plan.KeptSecrets(values[0].(string)); err != nil {
			return "", err
		}
		for _, text := range values[2].([]string) {
			if address, err := netip.ParseAddr(text); err == nil {
				inputs.ControlPlanes = append(inputs.ControlPlanes, address)
			}
		}
		return b.plan.AutoscalerConfig(inputs)
	}).(pulumi.StringOutput)

	net, first := b.args.Network, pools[0]
	env := pulumi.StringMap{
		"HCLOUD_NETWORK": pulumi.Sprintf("%d", net.ID),
		// It takes one key. A user's serves best, as the cluster's own is in the user data.
		"HCLOUD_SSH_KEY":     b.sshKeyNames(first).ApplyT(func(names []string) string { return names[min(1, len(names)-1)] }).(pulumi.StringOutput),
		"HCLOUD_PUBLIC_IPV4": pulumi.String(strconv.FormatBool(first.IPv4)),
		"HCLOUD_PUBLIC_IPV6": pulumi.String(strconv.FormatBool(first.IPv6)),
	}
	if first.IPv4 || first.IPv6 {
		env["HCLOUD_FIREWALL"] = pulumi.Sprintf("%d", net.FirewallID)
	}
	if !first.IPv4 {
		env["HCLOUD_SERVER_CREATION_TIMEOUT"] = pulumi.String("15") // Such servers can boot minutes late.
	}
	b.cluster.AutoscalerEnv = env
}
