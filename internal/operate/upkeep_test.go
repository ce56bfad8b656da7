package operate

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hk8s/hk8s/internal/state"
)

// dies lets servers be dead for long enough to be healed.
func (s *scene) dies(strike func(*server), nodes ...string) {
	s.file.heal = true
	for _, name := range nodes {
		strike(s.named(name))
	}
	s.pass(graceTime + healAfter)
}

// interruptOnce interrupts the next run as soon as something holds.
func (s *scene) interruptOnce(holds func() bool) {
	s.t.Helper()
	s.interruptIf = holds
	require.Error(s.t, s.up(s.file, ""), s.story())
}

func (s *scene) isQuiet() {
	s.t.Helper()
	require.NoError(s.t, s.preview(s.file, nil))
	require.Empty(s.t, s.due, s.story())
}

func TestDriftIsMendedAndACordonStays(t *testing.T) {
	onBoth(t, 3, 3, func(t *testing.T, s *scene) {
		s.cordon(s.named("shop-web-1"))
		s.isQuiet()
		s.strip(s.named("shop-cp-1"))
		s.switchOff(s.named("shop-web-2"))
		s.tamper(s.named("shop-web-1"), func(c *nodeConfig) { c.system = -1 })
		require.NoError(t, s.preview(s.file, nil))
		require.Equal(t, []string{"repairs", "web"}, s.due)
		s.converges("")
		s.isQuiet()
		require.True(t, s.nodes["shop-web-1"].Cordoned)
	})
}

func TestHealCutsThePowerBeforeItReplaces(t *testing.T) {
	onBoth(t, 3, 3, func(t *testing.T, s *scene) {
		s.freeze(s.named("shop-web-1"))
		s.dies(s.kill, "shop-cp-2")
		require.NoError(t, s.up(s.file, ""))
		require.ElementsMatch(t, []string{"shop-web-1 reset", "shop-cp-2 reset"}, s.events("reset", "deleted"))
		s.converges("")
		require.Equal(t, []string{"shop-cp-2 deleted"}, s.events("reset", "deleted")[2:])
		s.isQuiet()
	})
}

func TestHealSparesANodeThatComesBackAfterTheLook(t *testing.T) {
	onBoth(t, 1, 3, func(t *testing.T, s *scene) {
		s.dies(s.kill, "shop-web-1")
		require.NoError(t, s.up(s.file, ""))
		c, server := s.operator(s.file, false), s.named("shop-web-1")
		c.Look(t.Context())
		require.Equal(t, server.ID, c.Heals(server.Name))
		s.revive(server)
		s.pass(time.Minute)
		require.ErrorContains(t, c.RetireNode(t.Context(), state.Replacing, server.Machine), "shop-web-1 has come back")
		s.converges("")
		require.Empty(t, s.events("deleted"))
	})
}

func TestHealTakesOneControlPlaneInARun(t *testing.T) {
	onBoth(t, 5, 1, func(t *testing.T, s *scene) {
		s.dies(s.freeze, "shop-cp-1", "shop-cp-2")
		require.NoError(t, s.up(s.file, ""))
		s.converges("")
	})
}

func TestHealLeavesANodeThatOnlyLacksItsNode(t *testing.T) {
	onBoth(t, 1, 2, func(t *testing.T, s *scene) {
		s.file.heal = true
		s.interruptIf = func() bool { return s.nodes["shop-web-1"] == nil }
		require.Error(t, s.up(s.file, "shop-web-1"))
		s.converges("")
		require.Empty(t, s.events("reset", "deleted"))
	})
}

func TestHealDoesNotReplaceTheOnlyDeclaredControlPlane(t *testing.T) {
	onBoth(t, 3, 1, func(t *testing.T, s *scene) {
		s.dies(s.kill, "shop-cp-1")
		require.NoError(t, s.up(s.file, ""))
		s.file.controlPlanes = []string{"shop-cp-1"}
		require.NoError(t, s.preview(s.file, nil))
	})
}

func TestDriftIsSeenAfterAHandoverWasTakenBack(t *testing.T) {
	onBoth(t, 1, 0, func(_ *testing.T, s *scene) {
		s.file = newStack(1, 1)
		s.interruptOnce(func() bool { return s.ledger[handoverMark] != "" })
		s.file = newStack(1, 0)
		s.converges("")
		s.strip(s.named("shop-cp-1"))
		s.converges("")
	})
}

func TestRotationKeepsTheHandoverOfItsRun(t *testing.T) {
	onBoth(t, 1, 0, func(_ *testing.T, s *scene) {
		s.file = newStack(1, 1)
		s.file.rotations++
		s.converges("")
		s.isQuiet()
	})
}

func TestWorkersNeverGetAPassFirst(t *testing.T) {
	for _, skipped := range [][]string{nil, {controlPlaneStep}} {
		onBoth(t, 3, 1, func(_ *testing.T, s *scene) {
			s.file.rotations++
			s.interruptOnce(func() bool { return strings.HasSuffix(s.ledger[progressMark], ".sign") })
			s.tamper(s.named("shop-web-1"), func(c *nodeConfig) { c.options = -1 })
			s.skipped = skipped
			_ = s.up(s.file, "")
			s.converges("")
			s.isQuiet()
		})
	}
}
