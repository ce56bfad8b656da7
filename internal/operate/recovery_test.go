package operate

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hk8s/hk8s/internal/state"
)

func TestBrokenMemberIsMendedBeforeAnUpgrade(t *testing.T) {
	for _, f := range []flaw{breaksKubelet, breaksAll} {
		onBoth(t, 3, 0, func(_ *testing.T, s *scene) {
			s.file.flaw = f
			s.fails("shop-cp-1 to be healthy")
			s.file.flaw, s.file.kubernetes = sound, "v1.35.1"
			s.converges("")
		})
	}
}

func TestUndeclaredMembersLeaveBeforeAnUpgrade(t *testing.T) {
	onBoth(t, 3, 1, func(t *testing.T, s *scene) {
		s.named("shop-cp-2").blocked, s.file.controlPlanes = true, []string{"shop-cp-1"}
		s.named("shop-cp-3").blocked = true
		s.fails("to drain")
		s.file.kubernetes, s.file.forceDrain = "v1.35.1", []string{"shop-cp-2", "shop-cp-3"}
		s.converges("")
		require.Len(t, s.events("etcd-left"), 2)
	})
}

func TestLoneMemberIsMendedBesideASlowMachine(t *testing.T) {
	onBoth(t, 1, 0, func(_ *testing.T, s *scene) {
		s.file.controlPlanes, s.file.flaw = numbered("cp", 1), breaksAll
		s.fails("shop-cp-1 to be healthy")
		s.want.controlPlanes = numbered("cp", 2)
		s.create("shop-cp-2") // As by a run that failed, and it is still booting when the next begins.
		s.file.flaw = sound
		s.converges("")
	})
}

func TestEtcdIsCheckedAgainBetweenARebootAndARescale(t *testing.T) {
	onBoth(t, 3, 0, func(t *testing.T, s *scene) {
		s.file.options, s.file.serverType = 1, "large"
		time.AfterFunc(4500*time.Millisecond, func() { s.do(func() { s.kill(s.named("shop-cp-3")) }) })
		s.fails("shop-cp-3 is not healthy")
		require.Empty(t, s.events("rescaled"))
	})
}

func TestJoiningMachineLeavesForGood(t *testing.T) {
	onBoth(t, 1, 0, func(t *testing.T, s *scene) {
		s.want.controlPlanes = numbered("cp", 2)
		s.create("shop-cp-2")
		s.pass(bootTime)
		driver{world: s.world}.apply(s.named("shop-cp-2"), s.file.kubernetes)
		s.pass(startTime)
		require.NoError(t, s.delete(t.Context(), s.operator(s.file, false), state.Removing, "shop-cp-2"))
		s.converges("")
		require.Equal(t, []string{"shop-cp-2 joined", "shop-cp-2 etcd-left", "shop-cp-2 deleted"}, s.events("joined", "etcd-left", "deleted"))
	})
}

func TestBrokenAPIServersAreMendedInPlace(t *testing.T) {
	onBoth(t, 3, 0, func(_ *testing.T, s *scene) {
		for _, server := range s.servers {
			server.config.flaw = breaksKubelet
		}
		s.file.label = "x"
		if s.flavour == k3s { // Each run restarts one, and a quorum takes two.
			s.fails("the Kubernetes API on shop-cp-1")
		}
		s.converges("")
	})
}

func TestBrokenMembersAreAllMendedBeforeOneIsRescaled(t *testing.T) {
	on(t, talos, 3, 0, func(_ *testing.T, s *scene) {
		for _, name := range []string{"shop-cp-2", "shop-cp-3"} {
			s.named(name).config.flaw, s.named(name).ours = breaksKubelet, true
		}
		s.file.serverType = "large"
		s.converges("")
	})
}

func TestAMemberThatJoinsDuringAnUpgradeIsMendedAtItsOwnMinor(t *testing.T) {
	on(t, talos, 3, 0, func(_ *testing.T, s *scene) {
		s.file.kubernetes, s.file.flaw = "v1.35.1", breaksKubelet
		s.fails("shop-cp-1 to be healthy")
		s.file.controlPlanes = numbered("cp", 5)
		s.fails("shop-cp-4 to be healthy")
		s.file.flaw = sound
		s.converges("")
	})
}
