package operate

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/hk8s/hk8s/internal/plan"
	"github.com/hk8s/hk8s/internal/state"
	"github.com/hk8s/hk8s/internal/version"
	"github.com/hk8s/hk8s/spec"
)

const clusterName = "shop"

// stackFile is what the user wants. Its nodes are named as hk8s names them.
type stackFile struct {
	controlPlanes, workers []string
	kubernetes             version.Version
	serverType, label      string
	options, system        int
	flaw                   flaw
	// maxUnavailable is each pool's, and maxOverall the cluster's, or zero for the default.
	maxUnavailable, maxOverall int
	forceDrain                 []string
	restore                    bool
	keepNewerPatch             bool
	// fallback is every pool's only fallback type, if any.
	fallback string
	heal     bool
	// rotations is how often the generation has been raised.
	rotations int
}

func newStack(controlPlanes, workers int) stackFile {
	return stackFile{
		controlPlanes: numbered("cp", controlPlanes), workers: numbered("web", workers),
		kubernetes: "v1.34.1", serverType: "small", maxUnavailable: 1,
	}
}

func numbered(pool string, count int) []string {
	var nodes []string
	for i := range count {
		nodes = append(nodes, plan.NodeName(clusterName, pool, i+1))
	}
	return nodes
}

func poolOf(name string) string {
	pool, _, _ := strings.Cut(strings.TrimPrefix(name, clusterName+"-"), "-")
	return pool
}

func (s stackFile) declares(name string) bool {
	return slices.Contains(s.controlPlanes, name) || slices.Contains(s.workers, name)
}

func (s stackFile) allows(serverType string) bool {
	return serverType == s.serverType || serverType == s.fallback
}

func (s stackFile) overall() int { return cmp.Or(s.maxOverall, s.maxUnavailable) }

func (s stackFile) config(v version.Version, hosts int64) nodeConfig {
	return nodeConfig{kubelet: v, apiServer: v, options: s.options, system: s.system, flaw: s.flaw, hosts: hosts}
}

func (s stackFile) plan(distribution plan.Distribution) plan.Plan {
	p := plan.Plan{
		Name: clusterName, Distribution: distribution, Kubernetes: s.kubernetes, Needs: spec.NodeNeeds{PatchUpgrades: s.keepNewerPatch},
		MaxUnavailable: new(s.overall()), ForceDrain: s.forceDrain, Timeouts: state.Timeouts{Node: "90s", Drain: "30s"},
	}
	if p.Generation = 1 + s.rotations; s.heal {
		p.HealAfter = healAfter
	}
	if s.restore {
		p.Restore = "snapshot.db"
	}
	for _, name := range slices.Concat(slices.Sorted(slices.Values(s.controlPlanes)), slices.Sorted(slices.Values(s.workers))) {
		if _, exists := p.Pool(poolOf(name)); !exists {
			controlPlane := slices.Contains(s.controlPlanes, name)
			p.Pools = append(p.Pools, plan.Pool{
				Name: poolOf(name), Path: poolOf(name), ControlPlane: controlPlane, Schedulable: !controlPlane || len(s.workers) == 0,
				ServerType: s.serverType, Location: "fsn1", MaxUnavailable: s.maxUnavailable, Labels: map[string]string{"edition": s.label},
			})
		}
		number, _ := strconv.Atoi(name[strings.LastIndex(name, "-")+1:])
		pool := &p.Pools[len(p.Pools)-1]
		if s.fallback != "" && s.fallback != s.serverType {
			pool.FallbackTypes = []string{s.fallback}
		}
		pool.Nodes = append(pool.Nodes, plan.Node{Name: name, Number: number})
	}
	return p
}
