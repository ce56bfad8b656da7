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
	"github.com/pulumi/pulumi-hcloud/sdk/go/hcloud"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/config"

	"github.com/hk8s/hk8s/cluster"
	"github.com/hk8s/hk8s/network"
	"github.com/hk8s/hk8s/stack"
)

func main() { stack.Run(run) }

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

	built, err := stack.New(ctx, name, stack.Args{
		Spec: stack.Spec{
			Cluster: cluster.Spec{
				Name: name, Location: "fsn1",
				ControlPlanes: map[string]cluster.ControlPlaneSpec{"cp": {PoolSpec: cluster.PoolSpec{ServerType: "cx23", Count: new(1)}}},
			},
			Network: network.Spec{Allow: []string{"auto"}},
		},
		Token: token, // hk8s calls Hetzner too, and cannot read the token from the provider.
	}, pulumi.Parent(s))
	if err != nil {
		return err
	}
	ctx.Export(name+"Kubeconfig", built.Cluster.Kubeconfig)
	return ctx.RegisterResourceOutputs(s, pulumi.Map{})
}
