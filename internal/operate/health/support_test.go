package health_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/internal/operate/health"
	"github.com/hk8s/hk8s/spec"
)

const day = 24 * time.Hour

var (
	now       = time.Date(2026, 6, 15, 12, 0, 0, 0, time.UTC)
	errSilent = errors.New("no answer\nand its details")
)

// scene is a Sight that a test spoils.
type scene struct{ health.Sight }

func metadata() machine.Metadata {
	return machine.Metadata{
		Labels:      map[string]string{"tier": "a", "node-role.kubernetes.io/web": ""},
		Annotations: map[string]string{"note": "a"},
		Taints:      []spec.Taint{{Key: "only", Value: "a", Effect: "NoSchedule"}},
	}
}

// healthy has the nodes cp-1 and web-1 and so on, whose servers are numbered from 1.
func healthy(controlPlanes, workers int) *scene {
	s := &scene{health.Sight{At: now}}
	var members []machine.Member
	for i := range controlPlanes {
		members = append(members, machine.Member{Name: fmt.Sprint("cp-", i+1)})
	}
	for i := range controlPlanes + workers {
		id := int64(i + 1)
		n := health.Node{
			Name: fmt.Sprint("web-", i+1-controlPlanes), PoolPath: "cluster.workers.web",
			Applied: health.Applied{ServerID: id, Types: []string{"cpx22", "cpx32"}, Kubernetes: "v1.35.4", OS: "v1.13.9", Metadata: metadata()},
			Server:  &machine.Machine{ID: id, ServerType: "cpx22"},
			Object:  &machine.Node{Ready: true, Since: now.Add(-day), Managed: true, Kubernetes: "v1.35.4", Metadata: metadata()},
			Report:  &machine.Report{Status: machine.Status{Configured: true}, OS: "v1.13.9"},
		}
		if i < controlPlanes {
			n.Name, n.PoolPath, n.ControlPlane = members[i].Name, "cluster.controlPlanes.cp", true
			n.Report.EtcdServing, n.Report.Members = true, members
		}
		s.Nodes = append(s.Nodes, n)
	}
	return s
}

func (s *scene) node(name string) *health.Node {
	return &s.Nodes[slices.IndexFunc(s.Nodes, func(n health.Node) bool { return n.Name == name })]
}

func (s *scene) web() *health.Node { return s.node("web-1") }

// kill has the named nodes be dead for an hour.
func (s *scene) kill(names string) {
	for name := range strings.FieldsSeq(names) {
		n := s.node(name)
		n.Object.Ready, n.Object.Since, n.Report, n.Silence = false, now.Add(-time.Hour), nil, errSilent
	}
}

func (s *scene) setMembers(members ...machine.Member) {
	for _, n := range s.Nodes {
		if n.ControlPlane && n.Report != nil {
			n.Report.Members = members
		}
	}
}

func (s *scene) loseAPI() {
	s.APIErr = errSilent
	for i := range s.Nodes {
		s.Nodes[i].Object = nil
	}
}

func (s *scene) loseNodes() {
	for i := range s.Nodes {
		s.Nodes[i].Report, s.Nodes[i].Silence = nil, errSilent
	}
}

func (s *scene) sight() health.Sight {
	s.Objects = map[string]machine.Node{}
	for _, n := range s.Nodes {
		if n.Object != nil {
			s.Objects[n.Name] = *n.Object
		}
	}
	return s.Sight
}
