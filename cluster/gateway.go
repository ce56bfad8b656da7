package cluster

import (
	"maps"

	"github.com/pulumi/pulumi-hcloud/sdk/go/hcloud"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/hk8s/hk8s/internal/distro/ubuntu"
	"github.com/hk8s/hk8s/internal/infra/hetzner"
	"github.com/hk8s/hk8s/internal/operate"
	"github.com/hk8s/hk8s/internal/remote"
	"github.com/hk8s/hk8s/internal/state"
	"github.com/hk8s/hk8s/internal/step"
)

// gateway is the server that private nodes go out through, and hk8s comes in through.
type gateway struct {
	server *hcloud.Server
	// route exists only once the server does NAT.
	route *hcloud.NetworkRoute
}

func (b *builder) declareGateway() error {
	given, net, name := b.args.Network.Args.Gateway, b.args.Network, b.plan.GatewayName()
	if given == nil {
		return nil
	}
	labels := hetzner.RoleLabels(b.plan.Name, hetzner.Gateway)
	maps.Copy(labels, given.Labels)
	server, err := step.Declare(b.scope, hcloud.NewServer, b.names.Gateway(), &hcloud.ServerArgs{
		Name:        pulumi.String(name),
		ServerType:  pulumi.String(given.ServerType),
		KeepDisk:    pulumi.Bool(true),
		Location:    pulumi.String(b.plan.Gateway.Location),
		Image:       pulumi.String(ubuntu.DefaultImage),
		Labels:      pulumi.ToStringMap(labels),
		SshKeys:     pulumi.StringArray{b.generation.sshKey.Name},
		FirewallIds: append(pulumi.IntArray{net.GatewayFirewallID}, pulumi.ToIntArray(given.FirewallIDs)...),
		Networks:    hcloud.ServerNetworkTypeArray{hcloud.ServerNetworkTypeArgs{SubnetId: net.ControlPlaneSubnetID}},
		UserData: b.generation.seed.ApplyT(func(text string) (string, error) {
			seed := remote.Seed(text)
			return ubuntu.Host{RootKeys: []string{seed.ClientKey().Public()}}.UserData(seed.BootHostKey(name), "")
		}).(pulumi.StringOutput),
	}, step.Protected(b.plan.DeleteProtection, b.child(after(b.sweep), b.gatewayReplacement(), b.explainQuota,
		pulumi.IgnoreChanges([]string{"image", "userData", "sshKeys", "networks"}))...)...)
	if err != nil {
		return err
	}
	reverse := hetzner.ReverseFacts{Name: name, Pool: "gateway", Location: b.plan.Gateway.Location}
	if err := b.declareServerDNS(b.cluster, b.names.Gateway(), server, reverse, true, true); err != nil {
		return err
	}

	prepared, err := step.New(b.scope, b.cluster, b.names.Gateway(), step.Step[state.Gateway]{
		Want:  state.Gateway{ServerType: given.ServerType, SSHKeys: given.SSHKeys, TunnelKeys: given.TunnelKeys, Revision: ubuntu.Revision},
		Late:  pulumi.Map{"server": server.ID(), "unfinished": b.unfinished(operate.GatewayEntry)},
		Check: b.operator.CheckGateway, Run: b.operator.PrepareGateway,
	}, after(b.repairs))
	if err != nil {
		return err
	}
	route, err := step.Declare(b.scope, hcloud.NewNetworkRoute, b.names.Gateway(), &hcloud.NetworkRouteArgs{
		NetworkId: net.ID, Destination: pulumi.String("0.0.0.0/0"), Gateway: privateIP(server),
	}, b.child(after(prepared), pulumi.DeleteBeforeReplace(true))...)
	if err != nil {
		return err
	}
	b.gateway, b.prerequisites = &gateway{server, route}, append(b.prerequisites, route)
	return nil
}

// gatewayReplacement gives the option with which the gateway is replaced, unless it is protected.
func (b *builder) gatewayReplacement() pulumi.ResourceOption {
	if !b.plan.DeleteProtection {
		return pulumi.DeleteBeforeReplace(true)
	}
	b.scope.Fix(state.ServerType, b.names.Gateway(), step.Irreplaceable{
		Loss: "lose its public address, which cluster.deleteProtection guards", Gone: b.operator.GatewayIsGone,
	})
	return pulumi.Composite()
}

// declareForwarding points the gateway's API port at the control planes, once they have joined.
func (b *builder) declareForwarding() (pulumi.Resource, error) {
	return step.New(b.scope, b.cluster, b.names.Child("gateway-api"), step.Step[state.Forwarding]{
		Late: pulumi.Map{"server": b.gateway.server.ID(), "controlPlanes": b.controlPlaneAddresses()}, Run: b.operator.ForwardAPI,
	}, after(b.controlPlaneStep))
}
