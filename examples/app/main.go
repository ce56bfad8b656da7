// Command app builds a k3s cluster of one node, and deploys a web server through its provider.
package main

import (
	"os"

	"github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/hk8s/hk8s/ccm"
	"github.com/hk8s/hk8s/cilium"
	"github.com/hk8s/hk8s/cluster"
	"github.com/hk8s/hk8s/network"
	"github.com/hk8s/hk8s/spec"
)

const name, location = "shop", "fsn1"

func main() { pulumi.Run(run) }

func run(ctx *pulumi.Context) error {
	nodes, ready, err := newCluster(ctx)
	if err != nil {
		return err
	}
	ctx.Export("kubeconfig", nodes.Kubeconfig)
	return deploy(ctx, pulumi.Provider(nodes.Provider), nodes.DeletedWith(), pulumi.DependsOn([]pulumi.Resource{ready}))
}

// deploy registers its objects by type token. The SDK's typed packages, such as apps/v1, take the
// same options, and add minutes to a cold build.
func deploy(ctx *pulumi.Context, opts ...pulumi.ResourceOption) error {
	type fields = map[string]any
	labels := fields{"app": "web"}
	metadata := fields{"name": "web", "namespace": "default"}

	var deployment, service struct{ pulumi.CustomResourceState }
	err := ctx.RegisterResource("kubernetes:apps/v1:Deployment", "web", kubernetes.UntypedArgs{
		"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata,
		"spec": fields{
			"selector": fields{"matchLabels": labels},
			"template": fields{
				"metadata": fields{"labels": labels},
				"spec":     fields{"containers": []any{fields{"name": "web", "image": "nginx:1.29"}}},
			},
		},
	}, &deployment, opts...)
	if err != nil {
		return err
	}
	return ctx.RegisterResource("kubernetes:core/v1:Service", "web", kubernetes.UntypedArgs{
		"apiVersion": "v1", "kind": "Service", "metadata": metadata,
		"spec": fields{"selector": labels, "ports": []any{fields{"port": 80}}},
	}, &service, opts...)
}

// newCluster also returns the step that ends when the nodes are Ready.
func newCluster(ctx *pulumi.Context) (*cluster.Cluster, pulumi.Resource, error) {
	token := pulumi.ToSecret(os.Getenv("HCLOUD_TOKEN")).(pulumi.StringOutput)
	net, err := network.New(ctx, name, network.Args{
		Spec:     network.Spec{Allow: []string{"auto"}},
		Location: location, Token: token, Endpoint: pulumi.String(os.Getenv("HCLOUD_ENDPOINT")),
	})
	if err != nil {
		return nil, nil, err
	}
	shape := cluster.Spec{
		Distribution:  spec.K3s,
		ControlPlanes: map[string]cluster.ControlPlaneSpec{"cp": {PoolSpec: cluster.PoolSpec{ServerType: "cx23", Count: new(1)}}},
	}
	nodes, err := cluster.New(ctx, name, cluster.Args{Spec: shape, Network: net})
	if err != nil {
		return nil, nil, err
	}

	ranges := net.Args.Ranges()
	apiHost, apiPort := shape.LocalAPI()
	controller, err := ccm.New(ctx, name, ccm.Args{
		Provider: nodes.Provider, Kubeconfig: nodes.ProviderKubeconfig, APIHost: apiHost, APIPort: apiPort,
		Token: token, NetworkID: net.ID, Location: location, PodCIDR: ranges.Pods.String(), BalancerSubnet: ranges.Balancers.String(), Routes: true,
	}, nodes.DeletedWith())
	if err != nil {
		return nil, nil, err
	}
	cni, err := cilium.New(ctx, name, cilium.Args{
		Provider: nodes.Provider, Kubeconfig: nodes.ProviderKubeconfig, APIHost: apiHost, APIPort: apiPort,
		Distribution: shape.Distribution, NativeRoutingCIDR: ranges.NativeRouting.String(),
	}, nodes.DeletedWith())
	if err != nil {
		return nil, nil, err
	}
	ready, err := nodes.WaitReady(ctx, cni, controller)
	return nodes, ready, err
}
