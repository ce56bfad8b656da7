package ccm_test

import (
	"fmt"

	"github.com/hk8s/hk8s/ccm"
)

func ExampleArgs_Validate() {
	args := ccm.Args{PodCIDR: "10.0.128.0/17", Location: "fsn1", Routes: true}
	args.Version = "v1.29.0"
	fmt.Println(args.Validate())
	// Output: ccm.version: 1.29.0 is too old: it crashes on today's Hetzner API; use 1.30.1 or later
}
