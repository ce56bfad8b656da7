// Command hk8s is the Pulumi program that builds and operates the cluster of a stack file.
package main

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/hk8s/hk8s/addons"
	"github.com/hk8s/hk8s/ccm"
	"github.com/hk8s/hk8s/cilium"
	"github.com/hk8s/hk8s/cluster"
	"github.com/hk8s/hk8s/ingress"
	"github.com/hk8s/hk8s/internal/stackfile"
	"github.com/hk8s/hk8s/network"
)

// name is that of every component. It is not the cluster's, so that an edit of that name reaches the
// guard, which refuses it, in place of looking like another cluster.
const name = "main"

func main() { pulumi.Run(run) }

func run(ctx *pulumi.Context) error {
	file, err := stackfile.Load(ctx)
	args := file.Plan()
	if err := args.Validate(err); err != nil {
		return err
	}
	token, endpoint := stackfile.Hetzner(ctx)
	podsToken := token
	if file.Addons.HcloudToken != "" {
		podsToken = pulumi.ToSecret(pulumi.String(file.Addons.HcloudToken)).(pulumi.StringOutput)
	}

	// The network and the nodes.
	args.Network.Token, args.Network.Endpoint = token, endpoint
	net, err := network.New(ctx, name, args.Network)
	if err != nil {
		return err
	}
	args.Cluster.Network, args.Cluster.InClusterToken = net, podsToken
	nodes, err := cluster.New(ctx, name, args.Cluster)
	if err != nil {
		return err
	}
	inCluster := nodes.DeletedWith()

	// What makes the nodes Ready. Neither Cilium nor the CCM waits for the other.
	args.Addons.Provider, args.Addons.Kubeconfig = nodes.Provider, nodes.ProviderKubeconfig
	crds, err := addons.NewCRDs(ctx, name, args.Addons, inCluster)
	if err != nil {
		return err
	}
	args.CCM.Provider, args.CCM.Kubeconfig = nodes.Provider, nodes.ProviderKubeconfig
	args.CCM.Token, args.CCM.NetworkID = podsToken, net.ID
	controller, err := ccm.New(ctx, name, args.CCM, inCluster, after(crds))
	if err != nil {
		return err
	}
	args.Cilium.Provider, args.Cilium.Kubeconfig = nodes.Provider, nodes.ProviderKubeconfig
	cni, err := cilium.New(ctx, name, args.Cilium, inCluster, after(crds))
	if err != nil {
		return err
	}
	ready := after(nodes, cni, controller)
	if file.Cilium.IsEnabled() {
		step, err := nodes.WaitReady(ctx, cni, controller)
		if err != nil {
			return err
		}
		ready = after(step)
	}

	// The ingress. Its balancers move to a new controller only once that is up.
	args.Ingress.Provider, args.Ingress.Kubeconfig = nodes.Provider, nodes.ProviderKubeconfig
	entry, err := ingress.New(ctx, name, args.Ingress, inCluster, ready)
	if err != nil {
		return err
	}
	balancers, err := ingress.NewLoadBalancers(ctx, name, ingress.LoadBalancerArgs{
		Args: args.Ingress, SubnetID: net.BalancerSubnetID, DeleteProtection: file.Cluster.DeleteProtection,
	}, after(entry))
	if err != nil {
		return err
	}

	// The add-ons.
	args.Addons.Token, args.Addons.KubernetesVersion = podsToken, nodes.KubernetesVersion
	args.Addons.AutoscalerConfig, args.Addons.AutoscalerEnv = nodes.AutoscalerConfig, nodes.AutoscalerEnv
	args.Addons.APIEndpoint, args.Addons.CACertificate = nodes.APIEndpoint, nodes.CACertificate
	extras, err := addons.New(ctx, name, args.Addons, inCluster, ready)
	if err != nil {
		return err
	}

	ctx.Export("kubeconfig", nodes.Kubeconfig)
	ctx.Export("talosconfig", nodes.Talosconfig)
	ctx.Export("recoverySecrets", nodes.RecoverySecrets)
	ctx.Export("apiEndpoint", nodes.APIEndpoint)
	ctx.Export("nodes", nodes.Nodes)
	ctx.Export("ingressAddresses", balancers.Addresses)
	ctx.Export("monthlyCost", nodes.MonthlyCost)
	if file.Addons.OIDC.IsEnabled() {
		ctx.Export("oidcKubeconfig", extras.OIDCKubeconfig)
	}
	return nil
}

func after(resources ...pulumi.Resource) pulumi.ResourceOption { return pulumi.DependsOn(resources) }
