package operate

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hk8s/hk8s/internal/infra/hetzner"
	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/internal/rollout"
)

// withPool adds a second pool to a scene.
func (s *scene) withPool(name string, count int) {
	s.t.Helper()
	s.file.workers = slices.Concat(s.file.workers, numbered(name, count))
	s.converges("")
	s.mark = len(s.history)
}

// autoscale makes a pool's servers the autoscaler's.
func (s *scene) autoscale(pool string) {
	for _, server := range s.servers {
		server.Autoscaled = server.Autoscaled || server.Pool == pool
	}
	delete(s.steps, pool)
}

// connect gives the rollout of a run, and all machines.
func (s *scene) connect() (*rollout.Rollout, []machine.Machine) {
	conn, err := s.operator(s.file, false).connectToObserve(s.t.Context(), []string{hetzner.NodeGroup(clusterName, "web")})
	require.NoError(s.t, err)
	return conn.Rollout, conn.inventory.nodes
}

func (s *scene) mostCordoned() (most int) {
	count := 0
	for _, e := range s.history[s.mark:] {
		count += map[string]int{"cordoned": 1, "uncordoned": -1}[e.what]
		most = max(most, count)
	}
	return most
}

func TestPoolsShareTheAllowance(t *testing.T) {
	for overall, most := range map[int]int{0: 1, 2: 2} {
		onBoth(t, 1, 2, func(t *testing.T, s *scene) {
			s.withPool("db", 2)
			s.file.serverType, s.file.maxOverall = "large", overall
			s.converges("")
			assert.Equal(t, most, s.mostCordoned())
		})
	}
}

func TestAWorkerThatIsOutUsesUpTheAllowance(t *testing.T) {
	onBoth(t, 1, 1, func(t *testing.T, s *scene) {
		s.withPool("db", 1)
		s.kill(s.named("shop-db-1"))
		s.pass(2 * graceTime)
		s.file.serverType, s.skipped = "large", []string{controlPlaneStep, "db"}
		s.fails("cluster.maxUnavailable (1) is used up by shop-db-1")
		assert.Empty(t, s.events("cordoned"))
	})
}

func TestABadEditStopsEveryPool(t *testing.T) {
	onBoth(t, 1, 1, func(t *testing.T, s *scene) {
		s.withPool("db", 1)
		s.file.flaw, s.skipped = breaksAll, []string{controlPlaneStep}
		s.fails("is not touched, as the rollout has failed on")
		assert.Len(t, s.events("down"), 1)
	})
}

func TestWorkersDoNotPassTheControlPlane(t *testing.T) {
	onBoth(t, 1, 1, func(_ *testing.T, s *scene) {
		s.file.kubernetes, s.skipped = "v1.35.1", []string{controlPlaneStep}
		s.fails("the workers would get v1.35.1, and the control plane runs v1.34.1")
	})
}

func TestReplacementsKeepWithinTheAllowance(t *testing.T) {
	onBoth(t, 1, 3, func(t *testing.T, s *scene) {
		require.ErrorIs(t, s.up(s.file, "shop-web-1 shop-web-2"), errRefused)
		s.skipPreview = true
		require.ErrorContains(t, s.up(s.file, "shop-web-1 shop-web-2"), "replacing shop-web-2 would take it out of service together with shop-web-1")
		assert.Equal(t, []string{"shop-web-1 deleted"}, s.events("deleted"))
		s.converges("")

		s.kill(s.named("shop-web-1"))
		s.kill(s.named("shop-web-2"))
		s.pass(2 * graceTime)
		require.ErrorContains(t, s.up(s.file, "shop-web-3"), "`omit`")
		s.converges("shop-web-1 shop-web-2")
	})
}

func TestAControlPlaneIsNotReplacedWhileAnotherHasNotJoined(t *testing.T) {
	onBoth(t, 3, 0, func(t *testing.T, s *scene) {
		s.skipped = []string{controlPlaneStep}
		require.ErrorIs(t, s.up(s.file, "shop-cp-1"), errIncomplete)
		require.ErrorContains(t, s.up(s.file, "shop-cp-2"), "shop-cp-2 is not replaced while shop-cp-1 is no member of etcd")
		assert.Len(t, s.members, 2)
		s.converges("")
	})
}

func TestAControlPlaneThatHangsIsRemovedInGoodTime(t *testing.T) {
	onBoth(t, 3, 0, func(t *testing.T, s *scene) {
		s.hang(s.named("shop-cp-2"))
		s.file.controlPlanes = []string{"shop-cp-1", "shop-cp-3", "shop-cp-4"}
		start := time.Now()
		s.converges("")
		assert.Less(t, time.Since(start), 3*time.Minute)
	})
}

func TestAControlPlaneWithAnotherRoleIsRefusedBeforeEtcdIsTouched(t *testing.T) {
	onBoth(t, 3, 0, func(t *testing.T, s *scene) {
		r, machines := s.connect()
		machines[1].ControlPlane = false
		var targets []machine.Target
		for _, m := range machines {
			targets = append(targets, machine.Target{Machine: m, WantType: m.ServerType})
		}
		require.ErrorContains(t, r.ControlPlane(t.Context(), rollout.ControlPlane{Targets: targets, Machines: machines}), "shop-cp-2 is declared as a control plane")
		assert.Empty(t, s.events("etcd-left"))
	})
}

func TestAnAutoscaledNodeThatIsDeletedMeanwhileIsDone(t *testing.T) {
	onBoth(t, 1, 2, func(t *testing.T, s *scene) {
		s.autoscale("web")
		s.want.serverType = "large"
		r, machines := s.connect()
		targets := []machine.Target{{Machine: machines[1], WantType: "large"}, {Machine: machines[2], WantType: "large"}}
		time.AfterFunc(shutdownTime+2*time.Second, func() { s.do(func() { s.destroy(s.named("shop-web-1"), "scaled away") }) })
		start := time.Now()
		require.NoError(t, r.Workers(t.Context(), targets, s.file.controlPlanes, 1))
		assert.Less(t, time.Since(start), r.NodeTimeout)
		assert.Equal(t, "large", s.named("shop-web-2").ServerType)
		assert.NotContains(t, s.nodes, "shop-web-1")
	})
}

func TestOnlyTheDeadAreForgotten(t *testing.T) {
	onBoth(t, 1, 3, func(t *testing.T, s *scene) {
		s.kill(s.named("shop-web-1"))
		s.hang(s.named("shop-web-2"))
		r, machines := s.connect()
		require.NoError(t, r.ForgetDead(t.Context(), machines[1:], func(machine.Machine) error { return nil }))
		assert.ElementsMatch(t, []string{"shop-web-1 node-deleted", "shop-web-2 node-deleted"}, s.events("node-deleted", "cordoned"))
	})
}
