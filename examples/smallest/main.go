// Command smallest builds a Talos cluster of one node, in the Hetzner project of HCLOUD_TOKEN.
package main

import (
	"os"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/hk8s/hk8s/ccm"
	"github.com/hk8s/hk8s/cilium"
	"github.com/hk8s/hk8s/cluster"
	"github.com/hk8s/hk8s/network"
	"github.com/hk8s/hk8s/spec"
)

const name, location = "small", "fsn1"

func main() { pulumi.Run(run) }

func run(ctx *pulumi.Context) error {
	token := pulumi.ToSecret(os.Getenv("HCLOUD_TOKEN")).(pulumi.StringOutput)
	net, err := network.New(ctx, name, network.Args{
		Spec:     network.Spec{Allow: []string{"auto"}},
		Location: location, Token: token, Endpoint: pulumi.String(os.Getenv("HCLOUD_ENDPOINT")),
	})
	if err != nil {
		return err
	}
	shape := cluster.Spec{
		Distribution:  spec.Talos,
		ControlPlanes: map[string]cluster.ControlPlaneSpec{"cp": {PoolSpec: cluster.PoolSpec{ServerType: "cx23", Count: new(1)}}},
	}
	nodes, err := cluster.New(ctx, name, cluster.Args{Spec: shape, Network: net})
	if err != nil {
		return err
	}

	// Nodes get Ready only with the cloud controller manager and a CNI.
	ranges := net.Args.Ranges()
	apiHost, apiPort := shape.LocalAPI()
	controller, err := ccm.New(ctx, name, ccm.Args{
		Provider: nodes.Provider, Kubeconfig: nodes.ProviderKubeconfig, APIHost: apiHost, APIPort: apiPort,
		Token: token, NetworkID: net.ID, Location: location, PodCIDR: ranges.Pods.String(), BalancerSubnet: ranges.Balancers.String(), Routes: true,
	}, nodes.DeletedWith())
	if err != nil {
		return err
	}
	cni, err := cilium.New(ctx, name, cilium.Args{
		Provider: nodes.Provider, Kubeconfig: nodes.ProviderKubeconfig, APIHost: apiHost, APIPort: apiPort,
		Distribution: shape.Distribution, NativeRoutingCIDR: ranges.NativeRouting.String(),
	}, nodes.DeletedWith())
	if err != nil {
		return err
	}

	ctx.Export("kubeconfig", nodes.Kubeconfig)
	ctx.Export("talosconfig", nodes.Talosconfig)
	_, err = nodes.WaitReady(ctx, cni, controller)
	return err
}
