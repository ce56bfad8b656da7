package operate

import (
	"fmt"
	"slices"
	"time"

	"github.com/hk8s/hk8s/internal/plan"
	"github.com/hk8s/hk8s/internal/version"
)

// blindTime is how long the rollout may act on what it saw before a server died or came back.
const blindTime = time.Second

func (w *world) violate(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	w.violations = append(w.violations, text)
	w.record("VIOLATION", text)
}

// checkStop judges the stopping of a server's etcd and kubelet.
func (w *world) checkStop(s *server) {
	if voters, running := w.census(); w.etcdRuns(s) && w.now.Sub(w.upsetAt) > blindTime {
		switch {
		case running < voters:
			w.violate("%s is taken down while only %d of %d members run", s.Name, running, voters)
		case voters == 2:
			w.violate("%s is taken down, and the quorum of two with it", s.Name)
		}
	}
	w.checkDisturbance(s)
	w.record(s.Name, "down")
}

// checkDisturbance judges anything that interrupts a server's kubelet or API server.
func (w *world) checkDisturbance(s *server) {
	if s.ControlPlane && w.apiRuns(s) {
		for _, other := range w.servers {
			if other != s && other.ours && !other.dead && w.votes(other) && !w.apiRuns(other) && w.want.declares(other.Name) {
				w.violate("%s is disturbed while %s is down", s.Name, other.Name)
			}
		}
	}
	w.checkAllowance(s)
	s.ours = true
}

// checkAllowance judges the taking of a worker out of service, by its pool's bound and by the cluster's.
func (w *world) checkAllowance(s *server) {
	unavailable := func(s *server) bool { return s.ours || w.nodes[s.Name] != nil && w.nodes[s.Name].Held }
	if s.ControlPlane || unavailable(s) || !w.kubeletRuns(s) || w.nodes[s.Name] == nil || !w.want.declares(s.Name) {
		return
	}
	inPool, inAll := 1, 1
	for _, name := range w.want.workers {
		other := w.named(name)
		missing := slices.Contains(w.replacing, name) && slices.Contains(w.registered, name) && w.nodes[name] == nil
		if name == s.Name || !missing && (other == nil || other.dead || !unavailable(other)) {
			continue
		}
		if inAll++; poolOf(name) == s.Pool {
			inPool++
		}
	}
	if inPool > w.want.maxUnavailable {
		w.violate("%s makes %d workers of its pool unavailable", s.Name, inPool)
	}
	if inAll > w.want.overall() {
		w.violate("%s makes %d workers unavailable", s.Name, inAll)
	}
}

func (w *world) checkDrained(s *server, action string) {
	if s != nil && s.pods && w.kubeletRuns(s) && w.now.Sub(s.startedAt) > blindTime && len(w.nodes) > 1 && w.apiUp() {
		w.violate("%s %s undrained", s.Name, action)
	}
}

// checkVersion judges the version that a kubelet is given. A k3s server is its own API server.
func (w *world) checkVersion(s *server, v version.Version) {
	if v == s.config.kubelet || v.Compare(s.config.kubelet) < 0 || w.flavour == k3s && s.ControlPlane {
		return
	}
	for _, other := range w.servers {
		if other == s || !w.votes(other) {
			continue
		}
		if v.MinorsAfter(other.config.apiServer) > 0 || !s.ControlPlane && w.want.declares(other.Name) && v.Compare(other.config.kubelet) > 0 {
			w.violate("%s gets %s while %s runs %s", s.Name, v, other.Name, other.config.apiServer)
		}
	}
}

// checkDeletion judges the deletion of a server by a run.
func (w *world) checkDeletion(s *server) {
	w.checkDrained(s, "is deleted")
	if w.votes(s) && w.quorate() {
		w.violate("%s is deleted while it is a member", s.Name)
	}
	if s.ControlPlane && w.replacedServing && !s.dead && slices.Contains(w.replacing, s.Name) {
		for _, name := range w.want.controlPlanes {
			if other := w.named(name); other != s && (other == nil || !other.served) {
				w.violate("%s is replaced while %s has never joined", s.Name, name)
			}
		}
	}
}

// checkCordonStays judges the deletion of a Node, which takes an operator's cordon with it.
func (w *world) checkCordonStays(s *server, n *kubeNode) {
	if n.byOperator && w.want.declares(s.Name) && !slices.Contains(w.replacing, s.Name) {
		w.violate("%s loses its operator's cordon", s.Name)
	}
}

// checkConverged compares the world with the stack file.
func (w *world) checkConverged() {
	controlPlanes := 0
	for _, s := range w.servers {
		n, want := w.nodes[s.Name], w.want.config(w.want.kubernetes, s.config.hosts)
		want.credentials.rotations = w.want.rotations
		switch {
		case !w.want.declares(s.Name):
			w.violate("%s is left over", s.Name)
		case s.config != want || !w.want.allows(s.ServerType):
			w.violate("%s is a %s with %+v, not a %s with %+v", s.Name, s.ServerType, s.config, w.want.serverType, want)
		case n == nil || !n.Ready || n.Held || n.stripped || n.ServerID != s.ID || n.Metadata.Labels["edition"] != w.want.label:
			w.violate("the Node of %s is %+v", s.Name, n)
		case s.ControlPlane && slices.Contains(n.Metadata.Taints, plan.ControlPlaneTaint()) != (len(w.want.workers) > 0):
			w.violate("%s has the taints %v beside %d workers", s.Name, n.Metadata.Taints, len(w.want.workers))
		case s.ControlPlane && (!w.apiRuns(s) || s.left):
			w.violate("%s is not a working control plane", s.Name)
		}
		if s.ControlPlane {
			controlPlanes++
		}
	}
	if declared := len(slices.Concat(w.want.controlPlanes, w.want.workers)); len(w.servers) != declared || len(w.nodes) != declared {
		w.violate("there are %d servers and %d Nodes, not %d", len(w.servers), len(w.nodes), declared)
	}
	if len(w.members) != controlPlanes {
		w.violate("etcd has %d members, not %d", len(w.members), controlPlanes)
	}
}
