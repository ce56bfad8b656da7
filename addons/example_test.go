package addons_test

import (
	"fmt"

	"github.com/hk8s/hk8s/addons"
	"github.com/hk8s/hk8s/spec"
)

func ExampleArgs_NodeNeeds() {
	args := addons.Args{
		Spec:         addons.Spec{Longhorn: addons.Longhorn{Enabled: true}},
		Cluster:      "shop",
		Distribution: spec.Talos,
		Pools: []spec.Pool{
			{Name: "web", Min: 3, Max: 3, Schedulable: true},
			{Name: "burst", Max: 5, Schedulable: true, NodeGroup: "shop-burst"},
		},
	}
	fmt.Println("replicas on", args.NodeNeeds().Storage.Pools)
	// Output: replicas on [web]
}
