// Command two-clusters builds a cluster in each of several Hetzner projects.
//
//	pulumi config set --path 'clusters[0]' blue
//	pulumi config set --path 'clusters[1]' green
//	pulumi config set --secret blueToken
//	pulumi config set --secret greenToken
//
// Destroy a cluster before you take it off the list, as docs/library.md describes.
package main

import (
	"os"

	"github.com/pulumi/pulumi-hcloud/sdk/go/hcloud"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/config"

	"github.com/hk8s/hk8s/ccm"
	"github.com/hk8s/hk8s/cilium"
	"github.com/hk8s/hk8s/cluster"
	"github.com/hk8s/hk8s/network"
	"github.com/hk8s/hk8s/spec"
)

const location = "fsn1"

func main() { pulumi.Run(run) }

func run(ctx *pulumi.Context) error {
	settings := config.New(ctx, "")
	var names []string
	if err := settings.TryObject("clusters", &names); err != nil {
		return err
	}
	for _, name := range names {
		token, err := settings.TrySecret(name + "Token")
		if err != nil {
			return err
		}
		if err := newSite(ctx, name, token); err != nil {
			return err
		}
	}
	return nil
}

// site is the parent of all that belongs to one cluster. It hands its provider down, and is the one
// target that a destroy of that cluster needs.
type site struct{ pulumi.ResourceState }

func newSite(ctx *pulumi.Context, name string, token pulumi.StringInput) error {
	project, err := hcloud.NewProvider(ctx, name, &hcloud.ProviderArgs{Token: token.ToStringOutput()})
	if err != nil {
		return err
	}
	s := &site{}
	if err := ctx.RegisterComponentResource("example:index:Site", name, s, pulumi.Providers(project)); err != nil {
		return err
	}

	// hk8s calls Hetzner too, and cannot read the token from the provider.
	net, err := network.New(ctx, name, network.Args{
		Spec:     network.Spec{Allow: []string{"auto"}},
		Location: location, Token: token, Endpoint: pulumi.String(os.Getenv("HCLOUD_ENDPOINT")),
	}, pulumi.Parent(s))
	if err != nil {
		return err
	}
	shape := cluster.Spec{
		Distribution:  spec.Talos,
		ControlPlanes: map[string]cluster.ControlPlaneSpec{"cp": {PoolSpec: cluster.PoolSpec{ServerType: "cx23", Count: new(1)}}},
	}
	nodes, err := cluster.New(ctx, name, cluster.Args{Spec: shape, Network: net}, pulumi.Parent(s))
	if err != nil {
		return err
	}

	ranges := net.Args.Ranges()
	apiHost, apiPort := shape.LocalAPI()
	controller, err := ccm.New(ctx, name, ccm.Args{
		Provider: nodes.Provider, Kubeconfig: nodes.ProviderKubeconfig, APIHost: apiHost, APIPort: apiPort,
		Token: token, NetworkID: net.ID, Location: location, PodCIDR: ranges.Pods.String(), BalancerSubnet: ranges.Balancers.String(), Routes: true,
	}, pulumi.Parent(s), nodes.DeletedWith())
	if err != nil {
		return err
	}
	cni, err := cilium.New(ctx, name, cilium.Args{
		Provider: nodes.Provider, Kubeconfig: nodes.ProviderKubeconfig, APIHost: apiHost, APIPort: apiPort,
		Distribution: shape.Distribution, NativeRoutingCIDR: ranges.NativeRouting.String(),
	}, pulumi.Parent(s), nodes.DeletedWith())
	if err != nil {
		return err
	}
	if _, err := nodes.WaitReady(ctx, cni, controller); err != nil {
		return err
	}

	ctx.Export(name+"Kubeconfig", nodes.Kubeconfig)
	return ctx.RegisterResourceOutputs(s, pulumi.Map{})
}
