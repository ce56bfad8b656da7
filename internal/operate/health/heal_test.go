package health_test

import (
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/internal/operate/health"
)

func TestCures(t *testing.T) {
	type (
		edit func(*scene, *health.Healing)
		// cures has a remedy, or a part of the reason against one, by node.
		cures map[string]any
	)
	const cycle, replace, many, quorum, last = health.PowerCycle, health.NewServer, "nodes look dead", "no quorum to spare", "last replica of the Longhorn volume data"
	cycled := func(s *scene, h *health.Healing) {
		h.Cycled = map[int64]time.Time{s.web().Server.ID: now.Add(-time.Hour)}
	}
	replicas := func(others ...machine.Replica) edit {
		return func(_ *scene, h *health.Healing) {
			h.Replicas = append(others, machine.Replica{Volume: "data", Node: "web-1"})
		}
	}
	soldOut := func(health.Node) error { return errors.New("its type is sold out") }
	notReady := func(s *scene, name string) { s.node(name).Object.Ready = false }
	for name, c := range map[string]struct {
		controlPlanes, workers int
		dead                   string
		edit                   edit
		want                   cures
	}{
		"healthy":         {3, 3, "", nil, nil},
		"a worker":        {3, 3, "web-1", nil, cures{"web-1": cycle}},
		"a control plane": {3, 3, "cp-1", nil, cures{"cp-1": cycle}},
		"healing is off":  {3, 3, "web-1", func(_ *scene, h *health.Healing) { h.After = 0 }, cures{"web-1": "Set cluster.heal.after"}},

		"dead just long enough": {3, 3, "web-1", func(_ *scene, h *health.Healing) { h.After = time.Hour }, cures{"web-1": cycle}},
		"a second too short":    {3, 3, "web-1", func(s *scene, _ *health.Healing) { s.web().Object.Since = now.Add(-15*time.Minute + time.Second) }, cures{"web-1": "not been dead for 15m"}},

		"cycled in vain":        {3, 3, "web-1 web-2", cycled, cures{"web-1": replace, "web-2": cycle}},
		"cycled, and dead anew": {3, 3, "web-1", func(s *scene, h *health.Healing) { cycled(s, h); s.web().Object.Since = now.Add(-30 * time.Minute) }, cures{"web-1": cycle}},
		"cycled without a Node": {3, 3, "web-1", func(s *scene, h *health.Healing) { cycled(s, h); s.web().Object, s.web().Report = nil, nil }, cures{"web-1": replace}},
		"so, too short a time ago": {3, 3, "web-1", func(s *scene, h *health.Healing) {
			cycled(s, h)
			s.web().Object, s.web().Report, h.After = nil, nil, 2*time.Hour
		}, cures{"web-1": "not been dead for 2h"}},
		"cycled, and well":       {3, 3, "", cycled, nil},
		"its server is gone":     {3, 3, "web-1", func(s *scene, _ *health.Healing) { s.web().Server = nil }, cures{"web-1": replace}},
		"no new server in stock": {3, 3, "web-1 web-2", func(s *scene, h *health.Healing) { cycled(s, h); h.Irreplaceable = soldOut }, cures{"web-1": "sold out", "web-2": cycle}},

		"a third":                  {3, 3, "web-1 web-2", nil, cures{"web-1": cycle, "web-2": cycle}},
		"more than a third":        {3, 2, "web-1 web-2", nil, cures{"web-1": "2 of the 5 nodes look dead", "web-2": many}},
		"one of two":               {1, 1, "web-1", nil, cures{"web-1": cycle}},
		"a server that is off too": {3, 2, "web-1", func(s *scene, _ *health.Healing) { s.node("web-2").Server.Off = true }, cures{"web-1": many}},

		"two control planes and a worker": {5, 4, "cp-1 cp-2 web-1", nil, cures{"cp-1": cycle, "cp-2": "this one repairs cp-1", "web-1": cycle}},
		"the first of two must wait":      {5, 4, "cp-1 cp-2", func(s *scene, _ *health.Healing) { s.node("cp-1").Object.Since = now }, cures{"cp-1": "not been dead", "cp-2": cycle}},
		"no quorum":                       {3, 6, "cp-1 cp-2 web-1", nil, cures{"cp-1": quorum, "cp-2": quorum, "web-1": quorum}},
		"half is no quorum":               {4, 5, "cp-1 cp-2", nil, cures{"cp-1": quorum, "cp-2": quorum}},
		"a learner has no vote": {3, 3, "cp-1", func(s *scene, _ *health.Healing) {
			s.setMembers(append(s.node("cp-2").Report.Members, machine.Member{Learner: true})...)
		}, cures{"cp-1": cycle}},
		"the only member":               {1, 3, "", func(s *scene, _ *health.Healing) { notReady(s, "cp-1") }, cures{"cp-1": quorum}},
		"a member that serves":          {3, 3, "", func(s *scene, _ *health.Healing) { notReady(s, "cp-1") }, cures{"cp-1": cycle}},
		"it serves, and another cannot": {5, 4, "cp-2", func(s *scene, _ *health.Healing) { notReady(s, "cp-1") }, cures{"cp-1": quorum, "cp-2": cycle}},
		"no API":                        {3, 3, "web-1", func(s *scene, _ *health.Healing) { s.loseAPI(); s.web().Server = nil }, cures{"web-1": "API does not answer"}},
		"only the API":                  {3, 3, "web-1", func(s *scene, _ *health.Healing) { s.loseNodes() }, cures{"web-1": "no node answers"}},

		"the only replica":         {3, 3, "web-1", replicas(machine.Replica{Volume: "other", Node: "web-2", Healthy: true}), cures{"web-1": last}},
		"a second replica":         {3, 3, "web-1", replicas(machine.Replica{Volume: "data", Node: "web-2", Healthy: true}), cures{"web-1": cycle}},
		"the second has failed":    {3, 3, "web-1", replicas(machine.Replica{Volume: "data", Node: "web-2"}), cures{"web-1": last}},
		"the second's node is too": {3, 3, "web-1 web-2", replicas(machine.Replica{Volume: "data", Node: "web-2", Healthy: true}), cures{"web-1": last, "web-2": last}},
		"replicas unknown":         {3, 3, "web-1", func(_ *scene, h *health.Healing) { h.ReplicasErr = errSilent }, cures{"web-1": "could not be listed (no answer)"}},

		"autoscaled":       {3, 3, "web-1", func(s *scene, _ *health.Healing) { s.web().Autoscaled = true }, nil},
		"leaving":          {3, 3, "web-1", func(s *scene, _ *health.Healing) { s.web().Leaving = true }, nil},
		"off":              {3, 3, "web-1", func(s *scene, _ *health.Healing) { s.web().Server.Off = true }, nil},
		"relabelled":       {3, 3, "web-1", func(s *scene, _ *health.Healing) { s.web().Server.Relabelled = true }, nil},
		"exchanged":        {3, 3, "web-1", func(s *scene, _ *health.Healing) { s.web().Server.ID = 99 }, nil},
		"forgotten":        {3, 3, "web-1", func(s *scene, _ *health.Healing) { s.web().Server, s.web().Forgotten = nil, true }, nil},
		"its Node deleted": {3, 3, "", func(s *scene, _ *health.Healing) { s.web().Object = nil }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			s, healing := healthy(c.controlPlanes, c.workers), health.Healing{After: 15 * time.Minute}
			if s.kill(c.dead); c.edit != nil {
				c.edit(s, &healing)
			}
			got := s.sight().Cures(healing)
			assert.ElementsMatch(t, slices.Collect(maps.Keys(c.want)), slices.Collect(maps.Keys(got)))
			for node, want := range c.want {
				if remedy, cured := want.(health.Remedy); cured {
					assert.Equal(t, health.Cure{Remedy: remedy}, got[node], node)
				} else {
					assert.Equal(t, health.NoRemedy, got[node].Remedy, node)
					assert.Contains(t, got[node].WhyNot, want, node)
				}
			}
		})
	}
}
