package cluster

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/hk8s/hk8s/internal/step"
)

// narrate tells a preview what a step will do. Steps run, and so speak, in the order of the rollout.
func (b *builder) narrate(change step.Change[poolsState], controlPlane bool) {
	for _, sentence := range narration(change.Old, change.New, controlPlane) {
		b.log.Plan("%s", sentence)
	}
}

func list(names []string) string {
	if len(names) > 6 {
		return fmt.Sprintf("%s, ... %s (%d nodes)", strings.Join(names[:3], ", "), names[len(names)-1], len(names))
	}
	return strings.Join(names, ", ")
}

func narration(finished *poolsState, now poolsState, controlPlane bool) []string {
	old := valueOr(finished, poolsState{})
	var sentences []string
	say := func(format string, args ...any) { sentences = append(sentences, fmt.Sprintf(format, args...)) }

	if finished != nil && old.Unfinished != now.Unfinished {
		say("Finish: an earlier run did not complete on pool %s; each node is brought to what the stack file says now.", list(slices.Sorted(maps.Keys(now.Pools))))
	}
	if controlPlane && now.Restore != "" && now.Restore != old.Restore {
		say("Restore: etcd starts from %s, unless it has a quorum. The control planes discard the etcd data that they have.", now.Restore)
	}

	stopsAPI := false
	for _, name := range slices.Sorted(maps.Keys(now.Pools)) {
		pool, was := now.Pools[name], old.Pools[name]
		var joining, staying []string
		for _, node := range pool.Nodes {
			if id, existed := old.Servers[node]; existed && id == now.Servers[node] {
				staying = append(staying, node)
			} else {
				joining = append(joining, node)
			}
		}
		if pool.NodeGroup != "" && was.NodeGroup != "" {
			staying = []string{"the autoscaled nodes of pool " + name}
		}
		pace := "one at a time"
		if pool.MaxUnavailable > 1 {
			pace = fmt.Sprintf("%d at a time", pool.MaxUnavailable)
		}

		switch {
		case len(joining) == 0:
		case controlPlane:
			say("Join: %s, one at a time, to etcd.", list(joining))
		default:
			say("Join: %s.", list(joining))
		}
		if len(staying) == 0 {
			continue
		}
		if !reflect.DeepEqual(was.Metadata, pool.Metadata) {
			say("Relabel: the labels, taints or annotations of %s change, with no reboot.", list(staying))
		}
		actions, stops := disruptions(old, now, name)
		for _, action := range actions {
			say("%s: %s, %s, each %s.", action[0], list(staying), pace, action[1])
		}
		stopsAPI = stopsAPI || stops
	}

	switch {
	case !controlPlane || !stopsAPI:
	case len(now.Servers) == 1:
		say("API: it is down while the only control plane restarts.")
	default:
		say("API: it stays up, as at most one control plane is down at a time. An address that is one node's pauses with that node.")
	}
	return sentences
}

// disruptions pairs each change to a pool's running nodes with what it does to each, and reports
// whether any can stop a node's API server.
func disruptions(old, now poolsState, name string) (actions [][2]string, stops bool) {
	add := func(what, effect string) { actions = append(actions, [2]string{what, effect}) }
	onTalos := now.Talos != ""
	if old.Talos != now.Talos {
		add(fmt.Sprintf("Upgrade Talos from %s to %s", old.Talos, now.Talos), "drained and rebooted")
	} else if !slices.Equal(old.Extensions, now.Extensions) {
		add(fmt.Sprintf("Change the Talos extensions to %v", now.Extensions), "drained and rebooted")
	}
	if what := fmt.Sprintf("Upgrade Kubernetes from %s to %s", old.Kubernetes, now.Kubernetes); old.Kubernetes != now.Kubernetes {
		if onTalos {
			add(what, "restarting its Kubernetes components, with no reboot")
		} else {
			add(what, "drained and restarting k3s")
		}
	}
	if old.Settings[name] != now.Settings[name] || !slices.Equal(old.APINames, now.APINames) || old.FloatingIP != now.FloatingIP {
		if onTalos {
			add("Reconfigure", "in place, or drained and rebooted if Talos needs that for the change")
		} else {
			add("Reconfigure", "in place, restarting k3s if its own settings change")
		}
	}
	if from, to := old.Pools[name].ServerType, now.Pools[name].ServerType; from != to {
		add(fmt.Sprintf("Rescale from %s to %s", from, to), "drained and powered off, keeping its disk")
	}
	return actions, len(actions) > 0
}
