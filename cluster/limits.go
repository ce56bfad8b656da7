package cluster

import (
	"net/netip"

	"github.com/hk8s/hk8s/internal/config"
)

// census counts nodes by their subnet.
type census struct{ controlPlanes, workers, autoscaled int }

// checkRoom refuses a plan that, with every autoscaled pool at its maximum, does not fit the network.
// leaving are the nodes that are removed only after the new ones have joined.
func (p plan) checkRoom(f *config.Faults, leaving census) {
	count := leaving
	for _, one := range p.pools {
		switch _, most := one.size(); {
		case most > maxServers || most < 0: // Reported by itself.
		case one.controlPlane:
			count.controlPlanes += most
		case one.autoscale != nil:
			count.autoscaled += most
		default:
			count.workers += most
		}
	}
	nodes, gateways, balancers := count.controlPlanes+count.workers+count.autoscaled, 0, len(p.allBalancers())
	if p.network.Gateway != nil {
		gateways = 1
	}
	when := ""
	if leaving != (census{}) {
		when = " while the old nodes are still there (remove some in a run of their own first)"
	}

	if total := nodes + gateways + balancers; total > maxServers {
		f.Add("cluster.workers", "the network would hold up to %d servers and load balancers%s, and Hetzner allows %d", total, when, maxServers)
	}
	if routes := nodes + gateways; !p.network.Tunnel && routes > maxRoutes {
		f.Add("cluster.workers", "native routing would need up to %d routes%s, and Hetzner allows %d in a network", routes, when, maxRoutes)
	}
	if !p.ranges.Network.IsValid() {
		return
	}
	if room := 1 << (24 - p.ranges.Pods.Bits()); nodes > room {
		f.Add("network.podCidr", "%s has a /24 for %d nodes, and there would be up to %d%s", p.ranges.Pods, room, nodes, when)
	}
	for _, subnet := range []struct {
		role   string
		prefix netip.Prefix
		used   int
	}{
		{"control planes", p.ranges.ControlPlanes, count.controlPlanes + gateways},
		{"workers", p.ranges.Workers, count.workers},
		{"autoscaled nodes", p.ranges.Autoscaled, count.autoscaled},
		{"load balancers", p.ranges.Balancers, balancers},
	} {
		// The first, the last and the router's address cannot be assigned.
		if room := 1<<(32-subnet.prefix.Bits()) - 3; subnet.used > room {
			f.Add("network.nodeCidr", "its subnet for %s, %s, has %d addresses, and there would be up to %d%s", subnet.role, subnet.prefix, room, subnet.used, when)
		}
	}
}
