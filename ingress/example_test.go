package ingress_test

import (
	"fmt"

	"github.com/hk8s/hk8s/ingress"
	"github.com/hk8s/hk8s/spec"
)

func ExampleArgs_Balancers() {
	args := ingress.Args{
		Spec: ingress.Spec{
			Controller:    ingress.Traefik,
			LoadBalancers: map[string]ingress.PoolSpec{"main": {Count: new(2)}},
		},
		Cluster:  "shop",
		Location: "fsn1",
		Pools:    []spec.Pool{{Name: "web", Min: 3, Max: 3, Schedulable: true, Selector: "role=web"}},
	}
	for _, balancer := range args.Balancers() {
		fmt.Println(balancer.Name, balancer.Type, balancer.Targets)
	}
	// Output:
	// shop-ingress-main-1 lb11 3
	// shop-ingress-main-2 lb11 3
}
