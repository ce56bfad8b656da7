package operate

import (
	"context"
	"slices"
	"time"

	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/spec"
)

func (d driver) Inspect(ctx context.Context, m machine.Machine, _ int) (report machine.Report, err error) {
	err = d.session(ctx, "Inspect", m, func(s *server) (err error) {
		report = machine.Report{}
		if report.Status, err = d.status(s); s.config.edited {
			report.Edited = []string{"its config"}
		}
		for _, m := range d.members {
			if report.EtcdServing {
				report.Members = append(report.Members, m.Member)
			}
		}
		return err
	})
	return report, err
}

func (driver) Backup(context.Context, *spec.SnapshotNeeds) (*machine.Backup, error) { return nil, nil }

func (d driver) Replicas(ctx context.Context) (replicas []machine.Replica, err error) {
	err = d.api(ctx, "Replicas", "", func(*kubeNode) {
		for _, s := range d.servers {
			if s.lastReplica {
				replicas = append(replicas, machine.Replica{Volume: "of " + s.Name, Node: s.Name, Healthy: true})
			}
		}
	})
	return replicas, err
}

func (d driver) Reset(ctx context.Context, m machine.Machine) error {
	return d.call(ctx, "Reset", m.Name, func() error {
		s := d.serverOf(m)
		if s == nil {
			return errSilent
		}
		d.checkHealing(s)
		if d.etcdRuns(s) {
			d.checkStop(s)
		}
		d.record(s.Name, "reset")
		if s.cycled = true; s.frozen {
			s.dead, s.hung, s.frozen = false, false, false
		}
		d.boot(s)
		return nil
	})
}

// truth is how the cluster stood at one moment, for judging what a run decides by its look.
type truth struct {
	quorate bool
	// nodes counts those that the declared pools last finished with, and dead those of them that look so.
	nodes, dead int
	// lapsed has the ids of the servers whose kubelets have not run for healAfter, and cycled of those that
	// have not since a power cycle.
	lapsed, cycled []int64
	// hidesDrift is set when there is some that no look could see.
	hidesDrift bool
}

// truth takes the names of the nodes that a run expects.
func (w *world) truth(expected []string) truth {
	t := truth{quorate: w.quorate(), nodes: len(expected)}
	for _, name := range expected {
		if s, n := w.named(name), w.nodes[name]; s == nil || s.Off || n != nil && !n.Ready || n == nil && !w.kubeletRuns(s) {
			t.dead++
		}
	}
	for _, s := range w.servers {
		n := w.nodes[s.Name]
		// A Node's times are whole seconds, and without one nothing tells how long a server has been dead.
		if w.now.Sub(s.workedAt) >= healAfter-time.Second || n == nil && !w.kubeletRuns(s) {
			t.lapsed = append(t.lapsed, s.ID)
		}
		if s.cycled {
			t.cycled = append(t.cycled, s.ID)
		}
		t.hidesDrift = t.hidesDrift || s.config.edited && !w.answers(s) || n != nil && n.stripped && !w.apiUp()
	}
	return t
}

// checkHealing judges a power cycle or a new server that nobody asked for by name.
func (w *world) checkHealing(s *server) {
	throughout := func(holds func(truth) bool) bool { return holds(w.seen[0]) && holds(w.seen[1]) }
	if s.ControlPlane && !slices.Contains(w.healed, s.Name) {
		w.healed = append(w.healed, s.Name)
	}
	exists := slices.Contains(w.servers, s)
	switch {
	case !w.want.heal:
		w.violate("%s is healed without cluster.heal", s.Name)
	case len(w.healed) > 1:
		w.violate("one run heals the control planes %v", w.healed)
	case throughout(func(t truth) bool { return !t.quorate }):
		w.violate("%s is healed without a quorum", s.Name)
	case throughout(func(t truth) bool { return t.dead > 1 && 3*t.dead > t.nodes }):
		w.violate("%s is healed while %d of %d nodes look dead", s.Name, w.seen[0].dead, w.seen[0].nodes)
	case exists && throughout(func(t truth) bool { return !slices.Contains(t.lapsed, s.ID) }):
		w.violate("%s is healed, and has not been dead for %s", s.Name, healAfter)
	case exists && s.lastReplica:
		w.violate("%s is healed with the last replica of a volume", s.Name)
	}
}

// checkNewServer judges the decision to heal a node by a new server.
func (w *world) checkNewServer(s *server) {
	if w.checkHealing(s); slices.Contains(w.servers, s) && !slices.Contains(w.seen[0].cycled, s.ID) {
		w.violate("%s gets a new server without a power cycle in an earlier run", s.Name)
	}
}
