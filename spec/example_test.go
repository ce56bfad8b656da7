package spec_test

import (
	"fmt"

	"github.com/hk8s/hk8s/spec"
)

func ExampleSecret() {
	login := spec.Registry{Username: "robot", Password: "not-for-logs"}
	fmt.Printf("%+v\n", login)
	// Output: {Mirrors:[] Username:robot Password:[secret]}
}

func ExampleTaint() {
	fmt.Println(spec.Taint{Key: "dedicated", Value: "edge", Effect: "NoSchedule"})
	// Output: dedicated=edge:NoSchedule
}
