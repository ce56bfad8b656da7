package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hk8s/hk8s/internal/config"
	"github.com/hk8s/hk8s/internal/infra/hetzner"
	"github.com/hk8s/hk8s/internal/machine"
)

// Types are the pool's server types, in the order of preference.
func (pool Pool) Types() []string { return append([]string{pool.ServerType}, pool.FallbackTypes...) }

// TypeOf is the type that one of the pool's nodes should have.
func (pool Pool) TypeOf(node string) string {
	i := slices.IndexFunc(pool.Nodes, func(n Node) bool { return n.Name == node })
	if i < 0 {
		return pool.ServerType
	}
	return cmp.Or(pool.Nodes[i].Fallback, pool.ServerType)
}

// fallbacks are the types of the nodes that do not have the pool's own, by node name. It is nil when all do.
func (pool Pool) fallbacks() (types map[string]string) {
	for _, node := range pool.Nodes {
		if node.Fallback == "" {
			continue
		}
		if types == nil {
			types = map[string]string{}
		}
		types[node.Name] = node.Fallback
	}
	return types
}

// TypeToOrder is the first of the pool's types that is in stock. The error says why none is, and the type is
// then the pool's own.
func (pool Pool) TypeToOrder(catalogue *hetzner.Catalogue) (string, error) {
	for _, name := range pool.Types() {
		if catalogue.CheckOrder(name, pool.Location) == nil {
			return name, nil
		}
	}
	err := catalogue.CheckOrder(pool.ServerType, pool.Location)
	if len(pool.FallbackTypes) > 0 {
		err = fmt.Errorf("none of its fallbackTypes is in stock, and %w", err)
	}
	return pool.ServerType, err
}

// SmallestType is that of the pool's types which has the smallest disk. known is false when Hetzner lists none of them.
func (pool Pool) SmallestType(catalogue *hetzner.Catalogue) (smallest hetzner.ServerType, known bool) {
	for _, name := range pool.Types() {
		if serverType, listed := catalogue.ServerTypes[name]; listed && (!known || serverType.Disk < smallest.Disk) {
			smallest, known = serverType, true
		}
	}
	return smallest, known
}

// HasFallbackTypes reports whether the nodes' types depend on what exists and what is in stock.
func (p Plan) HasFallbackTypes() bool {
	return slices.ContainsFunc(p.Pools, func(pool Pool) bool { return len(pool.FallbackTypes) > 0 })
}

// WithTypes settles each static node's type. A server that stays keeps any of its pool's types, and every
// other node gets the first that is in stock.
func (p Plan) WithTypes(staying []machine.Machine, catalogue *hetzner.Catalogue) Plan {
	p.Pools = slices.Clone(p.Pools)
	for i, pool := range p.Pools {
		toOrder, _ := pool.TypeToOrder(catalogue) // The guard refuses it, if a server needs it.
		p.Pools[i].Nodes = slices.Clone(pool.Nodes)
		for j, node := range pool.Nodes {
			chosen := toOrder
			if m, exists := machine.Named(staying, node.Name); exists && slices.Contains(pool.Types(), m.ServerType) {
				chosen = m.ServerType
			}
			if chosen == pool.ServerType {
				chosen = ""
			}
			p.Pools[i].Nodes[j].Fallback = chosen
		}
	}
	return p
}

// checkFallbackTypes refuses a type that does not exist, or is of another architecture. One that a
// server has may have left the catalogue.
func checkFallbackTypes(f *config.Faults, pool Pool, catalogue *hetzner.Catalogue) {
	var first hetzner.ServerType
	for i, name := range pool.Types() {
		path := config.Index(pool.Path+".fallbackTypes", i-1)
		serverType, known := catalogue.ServerTypes[name]
		inUse := slices.ContainsFunc(pool.Nodes, func(n Node) bool { return n.Fallback == name })
		switch {
		case !known && i > 0 && !inUse:
			f.Add(path, "%v", catalogue.CheckOrder(name, pool.Location))
		case !known && i == 0 && len(pool.FallbackTypes) > 0 && len(pool.fallbacks()) == len(pool.Nodes):
			f.Add(pool.Path+".serverType", "%v", catalogue.CheckOrder(name, pool.Location))
		case !known:
		case first.Name == "":
			first = serverType
		case serverType.Architecture != first.Architecture:
			f.Add(path, "%s is %s and %s is %s, and all types of a pool need one architecture; use a pool for each",
				name, serverType.Architecture, first.Name, first.Architecture)
		}
	}
}

// DescribeFallbacks says which nodes are about to get a fallback type, and its price. has gives the type
// of a node's server, or nothing.
func (p Plan) DescribeFallbacks(has func(node string) string, catalogue *hetzner.Catalogue) (sentences []string) {
	for _, pool := range p.Pools {
		var getting []string
		for _, node := range pool.Nodes {
			if node.Fallback != "" && node.Fallback != has(node.Name) {
				getting = append(getting, node.Name)
			}
		}
		if len(getting) == 0 {
			continue
		}
		chosen := pool.TypeOf(getting[0])
		passedOver := pool.Types()[:slices.Index(pool.Types(), chosen)]
		price := func(name string) float64 { return catalogue.ServerTypes[name].Offers[pool.Location].Price }
		sentence := fmt.Sprintf("Fallback: %s for %s, as %s has no %s", chosen, listNodes(getting), pool.Location, strings.Join(passedOver, " or "))
		if price(chosen) > 0 && price(pool.ServerType) > 0 {
			sentence += fmt.Sprintf(". Each costs %.2f %s a month in place of %.2f", price(chosen), catalogue.Currency, price(pool.ServerType))
		}
		sentences = append(sentences, sentence+", and keeps that type after a restock.")
	}
	return sentences
}

// DescribeReorder says which type a new server for the node gets, and its price, when that is not the type that it has.
func (pool Pool) DescribeReorder(node string, catalogue *hetzner.Catalogue) string {
	chosen, _ := pool.TypeToOrder(catalogue)
	if chosen == pool.TypeOf(node) {
		return ""
	}
	return fmt.Sprintf("Type: %s comes back as a %s in place of a %s, the first of its pool's types that is in stock, at %.2f %s a month.",
		node, chosen, pool.TypeOf(node), catalogue.ServerTypes[chosen].Offers[pool.Location].Price, catalogue.Currency)
}
