// Command smallest builds a Talos cluster of one node with an ingress and certificates, in the Hetzner
// project of HCLOUD_TOKEN.
package main

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/hk8s/hk8s/addons"
	"github.com/hk8s/hk8s/cluster"
	"github.com/hk8s/hk8s/ingress"
	"github.com/hk8s/hk8s/network"
	"github.com/hk8s/hk8s/stack"
)

func main() { stack.Run(run) }

func run(ctx *pulumi.Context) error {
	node := cluster.PoolSpec{ServerType: "cx23", Count: new(1)}
	s, err := stack.New(ctx, "small", stack.Args{Spec: stack.Spec{
		Cluster: cluster.Spec{Name: "small", Location: "fsn1", ControlPlanes: map[string]cluster.ControlPlaneSpec{"cp": {PoolSpec: node}}},
		Network: network.Spec{Allow: []string{"auto"}},
		Ingress: ingress.Spec{Controller: ingress.Traefik},
		Addons:  addons.Spec{CertManager: addons.CertManager{Enabled: true}},
	}})
	if err != nil {
		return err
	}
	s.Export(ctx)
	return nil
}
