// Command sandbox runs a command against a simulated Hetzner on loopback. See docs/sandbox.md.
package main

import (
	"os"

	"github.com/hk8s/hk8s/sandbox"
)

func main() { os.Exit(sandbox.Main(os.Args[0], os.Args[1:])) }
