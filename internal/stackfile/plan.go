package stackfile

import (
	"errors"
	"fmt"
	"strings"

	"github.com/hk8s/hk8s/addons"
	"github.com/hk8s/hk8s/ccm"
	"github.com/hk8s/hk8s/cilium"
	"github.com/hk8s/hk8s/cluster"
	"github.com/hk8s/hk8s/ingress"
	"github.com/hk8s/hk8s/network"
)

// Plan is the plain part of every component's Args: its Spec, and what it needs to know of the others'.
type Plan struct {
	Network network.Args
	Cluster cluster.Args
	Cilium  cilium.Args
	CCM     ccm.Args
	Ingress ingress.Args
	Addons  addons.Args
}

// Plan passes the facts between the specs.
func (f File) Plan() Plan {
	c, ranges, pools, tunnel := f.Cluster, f.Network.Ranges(), f.Cluster.Pools(), !f.Cilium.NativeRouting()
	if !ranges.Network.IsValid() {
		ranges = network.Spec{}.Ranges() // The network reports its fault; the others need not repeat it.
	}
	apiHost, apiPort := c.LocalAPI()
	var p Plan

	p.Network = network.Args{Spec: f.Network, Cluster: c.Name, Location: c.Location, Tunnel: tunnel, DeleteProtection: c.DeleteProtection}
	p.Addons = addons.Args{
		Spec: f.Addons, Cluster: c.Name, Distribution: c.Distribution, Pools: pools, IngressClass: f.Ingress.Class(), SkipAwait: !f.Cilium.IsEnabled(),
	}
	p.Ingress = ingress.Args{
		Spec: f.Ingress, Cluster: c.Name, Location: c.Location, NodeCIDR: ranges.Nodes.String(), BalancerSubnet: ranges.Balancers.String(),
		Pools: pools, GatewayAPI: p.Addons.TraefikGateway(), SkipAwait: !f.Cilium.IsEnabled(),
	}
	if tunnel {
		p.Ingress.TunnelCIDR = ranges.Pods.String()
	}
	p.Cluster = cluster.Args{Spec: c, Needs: p.Addons.NodeNeeds(), Balancers: p.Ingress.Balancers()}
	p.Cilium = cilium.Args{
		Spec: f.Cilium, Distribution: c.Distribution, APIHost: apiHost, APIPort: apiPort, NativeRoutingCIDR: ranges.NativeRouting.String(),
		ControlPlanes: c.ControlPlaneCount(), Pools: pools, Tailscale: p.Cluster.Needs.TailscaleAuthKey != "",
		PrometheusCRDs: f.Addons.PrometheusCRDs.Enabled, Extra: []map[string]any{p.Ingress.CiliumValues(), p.Addons.CiliumValues()},
	}
	p.CCM = ccm.Args{
		Spec: f.CCM, PodCIDR: ranges.Pods.String(), BalancerSubnet: ranges.Balancers.String(), Location: c.Location, Routes: !tunnel,
		APIHost: apiHost, APIPort: apiPort, ControlPlanes: c.ControlPlaneCount(), Pools: pools,
	}
	return p
}

// maxFaults keeps a long list that is wrong throughout from filling the screen.
const maxFaults = 100

// Validate reports the faults of decoding and of every component, each once.
func (p Plan) Validate(decoding error) error {
	err := errors.Join(decoding, p.Network.Validate(), p.Cluster.Validate(p.Network), p.Cilium.Validate(), p.CCM.Validate(), p.Ingress.Validate(), p.Addons.Validate())
	if err == nil {
		return nil
	}
	var lines []string
	seen := map[string]bool{}
	for line := range strings.Lines(err.Error() + "\n") {
		// A fault in a component's Args only repeats one of the stack key that it came from.
		path, _, _ := strings.Cut(line, ":")
		if !seen[line] && (!strings.Contains(path, ".Args.") || len(lines) == 0) {
			lines, seen[line] = append(lines, line), true
		}
	}
	if len(lines) > maxFaults {
		lines = append(lines[:maxFaults], fmt.Sprintf("and %d more", len(lines)-maxFaults))
	}
	return errors.New("the stack file has faults, so nothing was changed:\n  " + strings.TrimSpace(strings.Join(lines, "  ")))
}
