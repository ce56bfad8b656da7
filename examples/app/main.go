// Command app builds a k3s cluster of one node, and deploys a web server to it.
package main

import (
	"github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/hk8s/hk8s/cluster"
	"github.com/hk8s/hk8s/network"
	"github.com/hk8s/hk8s/spec"
	"github.com/hk8s/hk8s/stack"
)

func main() { stack.Run(run) }

func run(ctx *pulumi.Context) error {
	s, err := stack.New(ctx, "shop", stack.Args{Spec: stack.Spec{
		Cluster: cluster.Spec{
			Name: "shop", Distribution: spec.K3s, Location: "fsn1",
			ControlPlanes: map[string]cluster.ControlPlaneSpec{"cp": {PoolSpec: cluster.PoolSpec{ServerType: "cx23", Count: new(1)}}},
		},
		Network: network.Spec{Allow: []string{"auto"}},
	}})
	if err != nil {
		return err
	}
	s.Export(ctx)
	return deploy(ctx, s.Workload())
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
