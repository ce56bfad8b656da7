package network_test

import (
	"fmt"
	"os"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/hk8s/hk8s/network"
)

func ExampleNew() {
	pulumi.Run(func(ctx *pulumi.Context) error {
		net, err := network.New(ctx, "shop", network.Args{
			Spec:     network.Spec{Allow: []string{"203.0.113.0/24"}},
			Location: "fsn1",
			Token:    pulumi.String(os.Getenv("HCLOUD_TOKEN")),
		})
		if err != nil {
			return err
		}
		ctx.Export("networkId", net.ID)
		return nil
	})
}

func ExampleSpec_Ranges() {
	ranges := network.Spec{CIDR: "10.8.0.0/16"}.Ranges()
	fmt.Println("nodes", ranges.Nodes)
	fmt.Println("services", ranges.Services)
	fmt.Println("pods", ranges.Pods)
	// Output:
	// nodes 10.8.64.0/19
	// services 10.8.96.0/19
	// pods 10.8.128.0/17
}

func ExampleArgs_Validate() {
	args := network.Args{Spec: network.Spec{Allow: []string{"203.0.113.7/24"}}, Location: "fsn1"}
	fmt.Println(args.Validate())
	// Output: network.allow[0]: 203.0.113.7/24 has host bits set; write 203.0.113.0/24 for the range, or 203.0.113.7 for the one address
}
