package operate

import (
	"context"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hk8s/hk8s/internal/infra/hetzner"
)

func TestOnlyALeftoverServerThatHoldsNothingIsDeleted(t *testing.T) {
	for name, c := range map[string]struct {
		// new is a server that no step has had, and otherwise it is shop-web-1, which the state has lost.
		new, forgotten, dead, locked, preview bool
		networks                              []int64

		deleted bool
		message string
	}{
		"one that was never configured":       {new: true, networks: []int64{1}, deleted: true, message: "Deleting the server shop-web-9"},
		"one that never got on the network":   {new: true, dead: true, deleted: true},
		"a preview only says so":              {new: true, preview: true, networks: []int64{1}, message: "Clear: the server shop-web-9"},
		"one that does not answer":            {new: true, dead: true, networks: []int64{1}, message: "does not say whether it is a node"},
		"one on another network":              {new: true, networks: []int64{2}, message: "Kept:"},
		"one with delete protection":          {new: true, locked: true, message: "it has delete protection"},
		"a node that a step remembers":        {dead: true, networks: []int64{1}, message: "is or was a node"},
		"such a node, taken off the network":  {message: "is or was a node"},
		"a node that is newer than the state": {forgotten: true, networks: []int64{1}, message: "is or was a node"},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, 1, 1, func(t *testing.T, s *scene) {
				server := s.named("shop-web-1")
				if c.new {
					s.create("shop-web-9")
					server = s.named("shop-web-9")
				}
				if c.forgotten {
					delete(s.steps, "web")
				}
				server.dead = c.dead
				operator, log := s.logged(c.preview)
				deleted := false
				operator.Survey.List = known([]hetzner.Resource{{
					Kind: hetzner.Server, ID: server.ID, Name: server.Name, Labels: map[string]string{hetzner.PoolLabel: "web"}, Created: time.Now(),
					Networks: c.networks, Used: len(c.networks) > 0, Locked: c.locked,
					Delete: func(context.Context) error {
						deleted = true
						return nil
					},
				}})
				require.NoError(t, operator.Tidy(t.Context()))
				require.NoError(t, operator.Tidy(t.Context()))
				assert.Equal(t, c.deleted, deleted)
				assert.Contains(t, log.String(), c.message)
				assert.Len(t, log.lines, 1, "two steps tidy, and the user is told once")
			})
		})
	}
}

func TestAServerThatWasHalfCreatedIsAttached(t *testing.T) {
	onBoth(t, 1, 1, func(t *testing.T, s *scene) {
		s.file.workers = numbered("web", 2)
		s.create("shop-web-2")
		s.named("shop-web-2").PrivateIP = netip.Addr{}
		s.converges("")
		assert.Equal(t, []string{"shop-web-2 attached"}, s.events("attached"))

		s.named("shop-web-1").PrivateIP, s.file.label = netip.Addr{}, "x"
		s.fails("the server shop-web-1 is not at Hetzner with the cluster's labels and network")
	})
}
