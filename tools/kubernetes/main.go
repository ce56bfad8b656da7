// Command pulumi-resource-kubernetes is the real Kubernetes provider, for the sandbox.
// Upstream's own command needs generated files that its module does not hold.
package main

import "github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/provider"

func main() {
	provider.Serve("kubernetes", "4.32.0", []byte("{}"), nil)
}
