package health_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/internal/operate/health"
	"github.com/hk8s/hk8s/spec"
)

func TestDrift(t *testing.T) {
	const role, tier, note, taint = "the label node-role.kubernetes.io/web", "the label tier", "the annotation note", "the taint only:NoSchedule"
	strip := func(n *health.Node) { n.Object.Metadata = machine.Metadata{} }
	spoil := func(n *health.Node) { strip(n); n.Server.Off, n.Report.Edited = true, []string{"config"} }
	lost := func(names ...string) health.Drift { return health.Drift{Metadata: names} }
	for name, c := range map[string]struct {
		edit func(*health.Node)
		want health.Drift
	}{
		"untouched":        {func(*health.Node) {}, health.Drift{}},
		"off":              {func(n *health.Node) { n.Server.Off = true }, health.Drift{Off: true}},
		"edited":           {func(n *health.Node) { n.Report.Edited = []string{"config"} }, health.Drift{Edited: []string{"config"}}},
		"metadata removed": {strip, lost(role, tier, note, taint)},
		"metadata changed": {func(n *health.Node) {
			m := n.Object.Metadata
			m.Labels["tier"], m.Annotations["note"], m.Taints[0].Value = "b", "b", "b"
		}, lost(tier, note, taint)},
		"what others own": {func(n *health.Node) {
			m := &n.Object.Metadata
			m.Labels["theirs"], m.Annotations["theirs"], n.Object.Cordoned = "b", "b", true
			m.Taints = append(m.Taints, spec.Taint{Key: "theirs", Effect: "NoExecute"})
		}, health.Drift{}},
		"its Node deleted":   {func(n *health.Node) { n.Object = nil }, health.Drift{Unregistered: true}},
		"no Node, and sick":  {func(n *health.Node) { n.Object, n.Report.Problem = nil, "down" }, health.Drift{}},
		"no Node, and wiped": {func(n *health.Node) { n.Object, n.Report.Configured = nil, false }, health.Drift{}},

		"leaving":    {func(n *health.Node) { spoil(n); n.Leaving = true }, health.Drift{}},
		"gone":       {func(n *health.Node) { spoil(n); n.Server = nil }, health.Drift{}},
		"exchanged":  {func(n *health.Node) { spoil(n); n.Server.ID = 99 }, health.Drift{}},
		"relabelled": {func(n *health.Node) { spoil(n); n.Server.Relabelled = true }, health.Drift{}},
		"unsettled":  {func(n *health.Node) { spoil(n); n.Unsettled = true }, health.Drift{Off: true}},

		"autoscaled":          {func(n *health.Node) { strip(n); n.Autoscaled = true }, lost(role, tier, note, taint)},
		"autoscaled, and new": {func(n *health.Node) { strip(n); n.Autoscaled, n.Object.Managed = true, false }, lost(tier, taint)},
		"autoscaled, and off": {func(n *health.Node) { spoil(n); n.Autoscaled, n.Object.Ready = true, false }, health.Drift{}},
	} {
		s := healthy(1, 1)
		c.edit(s.web())
		assert.Equal(t, c.want, s.sight().Drift(*s.web()), name)
	}

	s := healthy(1, 1)
	s.loseAPI()
	assert.Zero(t, s.sight().Drift(*s.web()), "a Node that could not be listed was not deleted")
}
