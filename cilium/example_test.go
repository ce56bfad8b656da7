package cilium_test

import (
	"fmt"

	"github.com/hk8s/hk8s/cilium"
)

func ExampleArgs_Validate() {
	args := cilium.Args{Spec: cilium.Spec{Routing: cilium.Tunnel}, APIHost: "10.0.0.2", APIPort: 6443}
	args.Values = map[string]any{"MTU": 1400}
	fmt.Println(args.Validate())
	// Output: cilium.values.MTU: cannot be overridden: set cilium.mtu
}
