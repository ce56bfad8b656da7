// Command options gives resource options to every component, and Inputs that a first preview does not know.
package main

import (
	"context"
	"os"
	"strconv"

	"github.com/pulumi/pulumi-hcloud/sdk/go/hcloud"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/hk8s/hk8s/addons"
	"github.com/hk8s/hk8s/ccm"
	"github.com/hk8s/hk8s/cilium"
	"github.com/hk8s/hk8s/cluster"
	"github.com/hk8s/hk8s/ingress"
	"github.com/hk8s/hk8s/internal/stackfile"
	"github.com/hk8s/hk8s/network"
)

func main() { pulumi.Run(run) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// mark leaves a trace in the state of each resource that it is given.
func mark(_ context.Context, args *pulumi.ResourceTransformArgs) *pulumi.ResourceTransformResult {
	args.Opts.CustomTimeouts = &pulumi.CustomTimeouts{Delete: "77m"}
	return &pulumi.ResourceTransformResult{Props: args.Props, Opts: args.Opts}
}

func run(ctx *pulumi.Context) error {
	args := must(stackfile.Load(ctx)).Plan()
	shared := must(hcloud.NewNetwork(ctx, "shared", &hcloud.NetworkArgs{Name: pulumi.String("shared"), IpRange: pulumi.String("10.0.0.0/16")}))
	id := shared.ID().ToStringOutput().ApplyT(strconv.Atoi).(pulumi.IntOutput)
	token := pulumi.ToSecret(id.ApplyT(func(int) string { return os.Getenv("HCLOUD_SECOND_TOKEN") })).(pulumi.StringOutput)
	project := must(hcloud.NewProvider(ctx, "late", &hcloud.ProviderArgs{Token: token}))

	name := os.Getenv("NAME")
	opts := []pulumi.ResourceOption{pulumi.Providers(project), pulumi.Transforms([]pulumi.ResourceTransform{mark})}
	if os.Getenv("PROTECT") != "" {
		opts = append(opts, pulumi.Protect(true))
	}
	if former := os.Getenv("FORMER_NAME"); former != "" {
		opts = append(opts, pulumi.Aliases([]pulumi.Alias{{Name: pulumi.String(former)}}))
	}
	given := pulumi.Composite(opts...)

	args.Network.Token, args.Network.Endpoint, args.Network.ExistingID = token, pulumi.String(os.Getenv("HCLOUD_ENDPOINT")), id
	net := must(network.New(ctx, name, args.Network, given))
	args.Cluster.Network = net
	nodes := must(cluster.New(ctx, name, args.Cluster, given))

	args.Addons.Provider, args.Addons.Kubeconfig, args.Addons.Token = nodes.Provider, nodes.ProviderKubeconfig, token
	must(addons.NewCRDs(ctx, name, args.Addons, given, nodes.DeletedWith()))
	args.CCM.Provider, args.CCM.Kubeconfig, args.CCM.Token, args.CCM.NetworkID = nodes.Provider, nodes.ProviderKubeconfig, token, net.ID
	controller := must(ccm.New(ctx, name, args.CCM, given, nodes.DeletedWith()))
	args.Cilium.Provider, args.Cilium.Kubeconfig = nodes.Provider, nodes.ProviderKubeconfig
	cni := must(cilium.New(ctx, name, args.Cilium, given, nodes.DeletedWith()))
	ready := pulumi.DependsOn([]pulumi.Resource{must(nodes.WaitReady(ctx, cni, controller))})

	args.Ingress.Provider, args.Ingress.Kubeconfig = nodes.Provider, nodes.ProviderKubeconfig
	must(ingress.New(ctx, name, args.Ingress, given, nodes.DeletedWith(), ready))
	must(ingress.NewLoadBalancers(ctx, name, ingress.LoadBalancerArgs{Args: args.Ingress, SubnetID: net.BalancerSubnetID}, given, ready))
	must(addons.New(ctx, name, args.Addons, given, nodes.DeletedWith(), ready))
	ctx.Export("kubeconfig", nodes.Kubeconfig)
	return nil
}
