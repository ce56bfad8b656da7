package operate

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hk8s/hk8s/internal/state"
)

// scene is a running cluster and its stack file.
type scene struct {
	*engine
	t    *testing.T
	file stackFile
	mark int
}

func onBoth(t *testing.T, controlPlanes, workers int, play func(*testing.T, *scene)) {
	for _, f := range []flavour{talos, k3s} {
		t.Run(string(f), func(t *testing.T) { on(t, f, controlPlanes, workers, play) })
	}
}

// on builds a cluster in virtual time, and fails the test if play breaks an invariant.
func on(t *testing.T, f flavour, controlPlanes, workers int, play func(*testing.T, *scene)) {
	synctest.Test(t, func(t *testing.T) {
		s := &scene{engine: newEngine(f, 1), t: t, file: newStack(controlPlanes, workers)}
		s.converges("")
		s.mark = len(s.history)
		play(t, s)
		require.Empty(t, s.violations, s.story())
	})
}

func (s *scene) converges(replace string) {
	s.t.Helper()
	err := s.up(s.file, replace)
	require.NoError(s.t, err, s.story())
	s.pass(startTime)
	s.do(s.checkConverged)
}

func (s *scene) fails(message string) {
	s.t.Helper()
	err := s.up(s.file, "")
	require.ErrorContains(s.t, err, message, s.story())
}

// events lists those of the given kinds since the cluster was built.
func (s *scene) events(kinds ...string) (found []string) {
	for _, e := range s.history[s.mark:] {
		if kind, _, _ := strings.Cut(e.what, " "); slices.Contains(kinds, kind) {
			found = append(found, e.name+" "+e.what)
		}
	}
	return found
}

func TestRecreatedFirstControlPlaneJoinsASurvivor(t *testing.T) {
	onBoth(t, 3, 0, func(t *testing.T, s *scene) {
		s.destroy(s.named("shop-cp-1"), "deleted")
		s.converges("")
		require.Equal(t, []string{"shop-cp-1 etcd-left", "shop-cp-1 joined"}, s.events("bootstrapped", "etcd-left", "joined"))
	})
}

func TestSilentSurvivorsStopANewCluster(t *testing.T) {
	onBoth(t, 3, 0, func(t *testing.T, s *scene) {
		s.destroy(s.named("shop-cp-1"), "deleted")
		s.kill(s.named("shop-cp-2"))
		s.kill(s.named("shop-cp-3"))
		s.file.controlPlanes = []string{"shop-cp-1"}
		s.fails("may hold etcd's data")
		require.Empty(t, s.events("configured"))
	})
}

func TestControlPlanesLeaveOneAtATime(t *testing.T) {
	onBoth(t, 3, 1, func(t *testing.T, s *scene) {
		s.file.controlPlanes = []string{"shop-cp-1"}
		s.converges("")
		of := func(n string) []string {
			return []string{n + " drained", n + " etcd-left", n + " node-deleted", n + " deleted"}
		}
		require.Contains(t, [][]string{slices.Concat(of("shop-cp-2"), of("shop-cp-3")), slices.Concat(of("shop-cp-3"), of("shop-cp-2"))},
			s.events("drained", "etcd-left", "node-deleted", "deleted"))
	})
}

func TestFailedGateStopsAndARerunResumes(t *testing.T) {
	onBoth(t, 3, 2, func(t *testing.T, s *scene) {
		s.file.kubernetes, s.file.system = "v1.35.1", 1
		s.named("shop-cp-2").blocked = true
		s.fails("shop-cp-2 to drain")
		s.named("shop-cp-2").blocked, s.file.flaw = false, breaksAll
		s.fails("shop-cp-2 to be healthy")
		require.Equal(t, []string{"shop-cp-1 down", "shop-cp-2 down"}, s.events("down"))
		s.file.flaw = sound
		s.converges("")
		require.Equal(t, []string{"shop-cp-2 down", "shop-cp-3 down", "shop-web-1 down", "shop-web-2 down"}, s.events("down")[2:])
	})
}

func TestNewNodesJoinAtTheVersionThatRuns(t *testing.T) {
	onBoth(t, 1, 0, func(t *testing.T, s *scene) {
		s.file = newStack(3, 1)
		s.file.kubernetes = "v1.35.1"
		s.converges("")
		require.Equal(t, []string{"shop-cp-2 configured v1.34.1", "shop-cp-3 configured v1.34.1", "shop-web-1 configured v1.35.1"}, s.events("configured"))
	})
}

func TestReplacedWorkerLosesItsNodeFirst(t *testing.T) {
	onBoth(t, 1, 2, func(t *testing.T, s *scene) {
		s.converges("shop-web-1")
		s.destroy(s.named("shop-web-2"), "deleted")
		s.converges("")
		require.Equal(t, []string{"shop-web-1 drained", "shop-web-1 node-deleted", "shop-web-1 registered", "shop-web-2 node-deleted", "shop-web-2 registered"},
			s.events("drained", "node-deleted", "registered"))
	})
}

func TestDeadMemberGoesBeforeItsSuccessorJoins(t *testing.T) {
	onBoth(t, 3, 0, func(t *testing.T, s *scene) {
		s.kill(s.named("shop-cp-2"))
		s.converges("shop-cp-2")
		require.Equal(t, []string{"shop-cp-2 etcd-left", "shop-cp-2 learner"}, s.events("etcd-left", "learner"))
	})
}

func TestWorkersGoDeadOrAlive(t *testing.T) {
	onBoth(t, 1, 3, func(t *testing.T, s *scene) {
		s.kill(s.named("shop-web-3"))
		s.file.workers = []string{"shop-web-1"}
		s.converges("")
		require.ElementsMatch(t, []string{"shop-web-2 drained", "shop-web-2 node-deleted", "shop-web-3 node-deleted"}, s.events("drained", "node-deleted"))
	})
}

func TestBlockedDrainKeepsTheServerUntilForced(t *testing.T) {
	onBoth(t, 1, 2, func(t *testing.T, s *scene) {
		s.named("shop-web-2").blocked, s.file.workers = true, []string{"shop-web-1"}
		s.fails("shop/db-0 (its disruption budget")
		s.fails("add shop-web-2 to cluster.forceDrain")
		require.NotNil(t, s.named("shop-web-2"))
		s.file.forceDrain = []string{"shop-web-2"}
		s.converges("")
	})
}

func TestGrowthThatFailsCanBeTakenBack(t *testing.T) {
	onBoth(t, 1, 1, func(t *testing.T, s *scene) {
		s.file = newStack(3, 1)
		go func() {
			for joined := false; !joined; time.Sleep(50 * time.Millisecond) {
				s.do(func() { joined = len(s.events("joined")) > 0 })
			}
			s.interrupt()
		}()
		s.fails("interrupted")
		s.file = newStack(1, 1)
		s.file.system++
		s.converges("")
		require.Contains(t, s.events("etcd-left"), "shop-cp-2 etcd-left")
	})
}

func (s *scene) takeSnapshot() {
	s.snapshot = map[string]kubeNode{}
	for name, n := range s.nodes {
		s.snapshot[name] = *n
	}
	s.file.restore = true
}

func TestRestoreIntoANewStackDeletesStaleNodes(t *testing.T) {
	onBoth(t, 3, 2, func(t *testing.T, s *scene) {
		s.takeSnapshot()
		s.servers, s.members, s.steps, s.file.workers = nil, nil, map[string]*state.Pools{}, []string{"shop-web-1"}
		s.converges("")
		require.Equal(t, []string{"shop-cp-1 restored"}, s.events("restored", "bootstrapped"))
		require.Contains(t, s.events("node-deleted"), "shop-web-2 node-deleted")
	})
}

func TestRestoreAfterALostQuorum(t *testing.T) {
	onBoth(t, 3, 1, func(t *testing.T, s *scene) {
		s.destroy(s.named("shop-cp-1"), "deleted")
		s.destroy(s.named("shop-cp-3"), "deleted")
		s.fails("shop-cp-2")
		s.takeSnapshot()
		s.converges("")
		require.Equal(t, []string{"shop-cp-1 restored"}, s.events("restored", "bootstrapped"))
	})
}

func TestRestoreIsRefusedOverAHealthyCluster(t *testing.T) {
	onBoth(t, 3, 0, func(t *testing.T, s *scene) {
		s.takeSnapshot()
		s.fails("nothing was restored")
		require.Empty(t, s.events("restored", "wiped"))
	})
}

func TestKeepNewerPatch(t *testing.T) {
	onBoth(t, 1, 1, func(t *testing.T, s *scene) {
		s.file.kubernetes, s.file.keepNewerPatch = "v1.34.0", true
		s.file.workers = numbered("web", 2)
		require.NoError(t, s.up(s.file, ""))
		require.Equal(t, []string{"shop-web-2 configured v1.34.1"}, s.events("down", "reconfigured", "configured"))
		s.file.keepNewerPatch, s.file.label = false, "x"
		s.converges("")
	})
}

func TestSoldOutTypeLeavesTheServerRunning(t *testing.T) {
	onBoth(t, 3, 0, func(t *testing.T, s *scene) {
		s.file.serverType, s.soldOut = "large", "large"
		s.fails("resource_unavailable")
		require.Equal(t, []string{"shop-cp-1 down", "shop-cp-1 powered-on"}, s.events("down", "powered-on"))
		s.file.serverType = "small"
		s.converges("")
	})
}
