package rollout

import (
	"context"
	"time"

	"github.com/hk8s/hk8s/internal/machine"
)

// revivalTimeout bounds the wait for a machine that has just got power. It only has to boot.
const revivalTimeout = 5 * time.Minute

// AwaitRevival waits for a machine that was switched on or reset to be as healthy as the cluster lets it be.
func (r *Rollout) AwaitRevival(ctx context.Context, m machine.Machine) error {
	brief := *r
	brief.NodeTimeout = min(r.NodeTimeout, revivalTimeout)
	if err := brief.awaitHealthy(ctx, m, anyVersion, false); err != nil {
		return err
	}
	// Asked only now, as the API may have been down with the machine.
	nodes, err := r.nodes(ctx)
	if err != nil || nodes[m.Name].ServerID == 0 {
		return err
	}
	return brief.awaitHealthy(ctx, m, anyVersion, true)
}

// PowerCycle cuts the power of a machine that is dead, unless etcd cannot do without it. machines are all of the cluster's.
func (r *Rollout) PowerCycle(ctx context.Context, m machine.Machine, machines []machine.Machine) error {
	_, err := r.awaitQuorum(ctx, controlPlanesOf(machines), "etcd to be healthy before "+m.Name+" is reset", func(q quorum) error {
		if !m.ControlPlane || !q.peerNamed(m.Name).EtcdServing {
			return nil
		}
		if err := q.othersServe(m); err != nil {
			return err
		}
		return CheckRestart(m.Name, len(q.voters()), 0)
	})
	if err != nil {
		return err
	}
	r.Log.Progress("resetting %s", m.Name)
	return r.Power.Reset(ctx, m)
}

// Relabel gives a Node its metadata back.
func (r *Rollout) Relabel(ctx context.Context, m machine.Machine, metadata machine.Metadata) error {
	return r.sync(ctx, &machine.Target{Machine: m, Metadata: metadata, Former: metadata})
}

// AllHealthy fails unless each of the machines is healthy, or is so in a moment.
func (r *Rollout) AllHealthy(ctx context.Context, machines []machine.Machine) error {
	return inParallel(len(machines), func(i int) error {
		_, err := retry(ctx, r, machines[i].Name+" to be healthy", func(ctx context.Context) (machine.Status, error) { return r.healthy(ctx, machines[i]) })
		return err
	})
}
