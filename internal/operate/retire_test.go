package operate

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hk8s/hk8s/internal/infra/hetzner"
	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/internal/plan"
	"github.com/hk8s/hk8s/internal/state"
	"github.com/hk8s/hk8s/spec"
)

// logged starts a run whose messages are kept.
func (s *scene) logged(preview bool) (*Cluster, *messages) {
	s.want = s.file
	c, log := s.operator(s.file, preview), &messages{}
	c.Log, c.Survey.Log = log, log
	return c, log
}

func assertError(t *testing.T, err error, message string) {
	t.Helper()
	if message == "" {
		assert.NoError(t, err)
	} else {
		assert.ErrorContains(t, err, message)
	}
}

func TestRetireNode(t *testing.T) {
	drop := func(name string) func(*scene) {
		return func(s *scene) {
			without := func(nodes []string) []string {
				return slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return node == name })
			}
			s.file.controlPlanes, s.file.workers = without(s.file.controlPlanes), without(s.file.workers)
		}
	}
	for name, c := range map[string]struct {
		node    string
		reason  state.Reason
		preview bool
		setup   []func(*scene)

		events, unfinished []string
		message, err       string
	}{
		"a removed worker is drained": {
			node: "shop-web-1", reason: state.Removing, setup: []func(*scene){drop("shop-web-1")}, events: []string{"cordoned", "drained", "node-deleted"},
		},
		"a removed control plane leaves etcd after its drain": {
			node: "shop-cp-3", reason: state.Removing, setup: []func(*scene){drop("shop-cp-3")}, events: []string{"cordoned", "drained", "etcd-left", "node-deleted"},
		},
		"a preview only says so":    {node: "shop-web-1", reason: state.Removing, preview: true, message: "Remove: shop-web-1, last"},
		"a destroy drains nothing":  {node: "shop-cp-1", reason: state.Destroying},
		"nor does an older copy go": {node: "shop-web-1", reason: state.Superseded},
		"nor an unknown reason":     {node: "shop-web-1"},
		"a control plane that cannot leave makes its step run again": {
			node: "shop-cp-3", reason: state.Removing, setup: []func(*scene){drop("shop-cp-3"), func(s *scene) { s.named("shop-cp-3").blocked = true }},
			events: []string{"cordoned"}, err: "shop-cp-3 to drain", unfinished: []string{string(ControlPlaneEntry)},
		},
		"a server that is gone only loses its Node": {
			node: "shop-web-1", reason: state.Removing, setup: []func(*scene){drop("shop-web-1"), func(s *scene) { s.destroy(s.named("shop-web-1"), "gone") }},
			events: []string{"node-deleted"},
		},
		"a server that lost the cluster's label is not taken for gone": {
			node: "shop-web-1", reason: state.Removing, setup: []func(*scene){drop("shop-web-1"), func(s *scene) { s.named("shop-web-1").unlabelled = true }},
			err: "of the server shop-web-1 were changed at Hetzner",
		},
		"no node goes while another is relabelled": {
			node: "shop-web-1", reason: state.Removing, setup: []func(*scene){drop("shop-web-1"), func(s *scene) { s.named("shop-cp-2").Relabelled = true }},
			err: "of the server shop-cp-2 were changed at Hetzner",
		},
		"a protected server is not drained": {
			node: "shop-web-1", reason: state.Removing, setup: []func(*scene){drop("shop-web-1"), func(s *scene) { s.named("shop-web-1").Protected = true }},
			err: "shop-web-1 is protected",
		},
		"a replaced worker makes its pool's step run again": {
			node: "shop-web-1", reason: state.Replacing, events: []string{"cordoned", "drained", "node-deleted"}, unfinished: []string{string(WorkersEntry("web"))},
		},
		"a replaced control plane does too": {
			node: "shop-cp-1", reason: state.Replacing, events: []string{"cordoned", "drained", "etcd-left", "node-deleted"}, unfinished: []string{string(ControlPlaneEntry)},
		},
		"a preview of a replacement touches nothing": {node: "shop-cp-1", reason: state.Replacing, preview: true, message: "Replace: shop-cp-1 is drained"},
		"an undeclared node is not replaced":         {node: "shop-web-1", reason: state.Replacing, setup: []func(*scene){drop("shop-web-1")}, err: "shop-web-1 is no longer declared"},
		"nor one whose type cannot be had again": {
			node: "shop-web-1", reason: state.Replacing, setup: []func(*scene){func(s *scene) { s.file.serverType = "tiny" }}, err: "web.serverType: shop-web-1 could not be created again",
		},
		"nor the only declared control plane": {
			node: "shop-cp-1", reason: state.Replacing, setup: []func(*scene){drop("shop-cp-2"), drop("shop-cp-3")}, err: "shop-cp-1 is the only control plane",
		},
		"nor a control plane while etcd has no quorum": {
			node: "shop-cp-1", reason: state.Replacing, setup: []func(*scene){func(s *scene) { s.kill(s.named("shop-cp-2")); s.kill(s.named("shop-cp-3")) }},
			err: "If shop-cp-1 holds nothing that you need", unfinished: []string{string(ControlPlaneEntry)},
		},
		"nor any node without the ledger": {
			node: "shop-web-1", reason: state.Replacing, setup: []func(*scene){func(s *scene) { s.ledger = nil }}, err: "SSH key is gone",
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, 3, 2, func(t *testing.T, s *scene) {
				m := machine.Machine{Name: c.node, ID: s.named(c.node).ID}
				for _, setup := range c.setup {
					setup(s)
				}
				operator, log := s.logged(c.preview)
				assertError(t, operator.RetireNode(t.Context(), c.reason, m), c.err)
				if c.err == "" { // As for the server, after its reverse DNS name.
					require.NoError(t, operator.RetireNode(t.Context(), c.reason, m))
				}

				var events []string
				for _, event := range s.events("cordoned", "drained", "etcd-left", "node-deleted") {
					events = append(events, strings.TrimPrefix(event, c.node+" "))
				}
				assert.Equal(t, c.events, events)
				assert.ElementsMatch(t, c.unfinished, slices.Collect(maps.Keys(s.ledger)))
				if c.message != "" {
					assert.Equal(t, 1, strings.Count(log.String(), c.message), log)
				}
			})
		})
	}
}

func TestAReplacementThatIsGivenUpHandsTheNodeBack(t *testing.T) {
	onBoth(t, 1, 2, func(t *testing.T, s *scene) {
		s.named("shop-web-2").blocked = true
		require.ErrorContains(t, s.up(s.file, "shop-web-2"), "shop-web-2 to drain")
		s.converges("")
		assert.Equal(t, []string{"shop-web-2 cordoned", "shop-web-2 uncordoned"}, s.events("cordoned", "uncordoned", "deleted"))
	})
}

func TestAServerIsNotReplacedWhileOnlyItOpensItsVolume(t *testing.T) {
	for name, c := range map[string]struct {
		bound, dead, keptKey bool
		err                  string
	}{
		"its volume has the kept key":        {},
		"its volume is bound to it":          {bound: true, err: "opens only on this server until its next reboot"},
		"it cannot say":                      {dead: true, err: "may open only on this server"},
		"it cannot say, but the volume does": {dead: true, keptKey: true},
	} {
		t.Run(name, func(t *testing.T) {
			on(t, talos, 1, 2, func(t *testing.T, s *scene) {
				server := s.named("shop-web-1")
				server.volumeBound, server.dead = c.bound, c.dead
				operator, _ := s.logged(false)
				operator.Plan.Needs.Storage = &spec.StorageNeeds{Volumes: map[string]int{"web": 10}}
				if c.keptKey {
					operator.Survey.List = known([]hetzner.Resource{{Kind: hetzner.Volume, Name: "shop-web-1", Labels: map[string]string{hetzner.KeptKeyLabel: "true"}}})
				}
				assertError(t, operator.RetireNode(t.Context(), state.Replacing, server.Machine), c.err)
				assert.Equal(t, c.err == "", len(s.events("node-deleted")) == 1)
			})
		})
	}
}

func TestRetirePool(t *testing.T) {
	for name, c := range map[string]struct {
		reason                                state.Reason
		preview, declared, protected, blocked bool

		left         int
		ledger       map[string]string
		message, err string
	}{
		"its nodes are drained and deleted":   {reason: state.Removing, ledger: map[string]string{"group.hk8s/web": "former"}},
		"a preview only says so":              {reason: state.Removing, preview: true, left: 2, message: "Remove: the autoscaled nodes of pool web"},
		"a destroy leaves them to the sweep":  {reason: state.Destroying, left: 2},
		"a replaced step takes none with it":  {reason: state.Superseded, left: 2},
		"nor does a step that has only moved": {reason: state.Removing, declared: true, left: 2},
		"a protected pool stays":              {reason: state.Removing, protected: true, left: 2, err: "the pool web is protected"},
		"a failed drain makes its step run again if the pool is put back": {
			reason: state.Removing, blocked: true, left: 1, err: "shop-web-2 to drain", ledger: map[string]string{"unfinished.hk8s/web": "1"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, 1, 2, func(t *testing.T, s *scene) {
				s.autoscale("web")
				s.named("shop-web-2").blocked, s.file.workers = c.blocked, nil
				operator, log := s.logged(c.preview)
				if c.declared {
					operator.Plan.Pools = append(operator.Plan.Pools, plan.Pool{Name: "web", Autoscale: &state.Autoscale{Max: 2}})
				}
				last := state.Pools{Protected: c.protected, Pools: map[string]state.Pool{"web": {NodeGroup: "shop-web"}}}
				assertError(t, operator.RetirePool(t.Context(), c.reason, last), c.err)
				assert.Len(t, s.servers, 1+c.left)
				assert.Len(t, s.nodes, 1+c.left)
				assert.True(t, maps.Equal(c.ledger, s.ledger), s.ledger)
				assert.Contains(t, log.String(), c.message)
			})
		})
	}
}

func TestADeadWorkerThatStaysAfterAllIsRegisteredAgain(t *testing.T) {
	onBoth(t, 1, 2, func(t *testing.T, s *scene) {
		s.kill(s.named("shop-web-2"))
		s.file.workers = []string{"shop-web-1"}
		operator, _ := s.logged(false)
		assert.Equal(t, 1, operator.APIInput().Departures)
		require.NoError(t, operator.forgetDead(t.Context()))
		assert.Equal(t, []string{"shop-web-2 node-deleted"}, s.events("node-deleted"))
		assert.Equal(t, map[string]string{"unfinished.hk8s/web": "1"}, s.ledger)

		s.revive(s.named("shop-web-2"))
		s.file.workers = numbered("web", 2)
		s.converges("")
	})
}
