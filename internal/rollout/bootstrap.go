package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hk8s/hk8s/internal/config"
	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/internal/wait"
)

// ErrNoData is why a cluster that has lost all its control planes is not started again.
var ErrNoData = errors.New("no control plane holds etcd's data, and hk8s never starts a second, empty cluster in place of yours; " +
	"set cluster.restore to recover from a snapshot, or destroy the stack and start anew")

func hasData(p peer) bool { return p.EtcdData }

// startEtcd bootstraps or restores etcd, or mends a lone member. It does nothing to one that runs.
func (r *Rollout) startEtcd(ctx context.Context, c ControlPlane) error {
	// Without a holder of data in sight, a machine that is only booting is worth waiting for.
	peers, _ := retry(ctx, r, "the control planes to answer", func(ctx context.Context) ([]peer, error) {
		peers := r.probeAll(ctx, controlPlanesOf(c.Machines))
		if i := slices.IndexFunc(peers, func(p peer) bool { return p.probeErr != nil }); i >= 0 && c.Snapshot == nil && !slices.ContainsFunc(peers, hasData) {
			return peers, peers[i].probeErr
		}
		// An earlier run may have told one that is now undeclared to start etcd.
		if c.Snapshot == nil && !slices.ContainsFunc(peers, hasData) && slices.ContainsFunc(peers, func(p peer) bool { return p.Configured && !c.declares(p.Name) }) {
			return peers, errors.New("a former control plane may be starting etcd")
		}
		return peers, nil
	})
	if err := ctx.Err(); err != nil {
		return err
	}
	if c.Snapshot != nil {
		return r.restore(ctx, c, peers)
	}
	holders := slices.DeleteFunc(slices.Clone(peers), func(p peer) bool { return !p.EtcdData })
	silent := slices.IndexFunc(peers, func(p peer) bool { return p.probeErr != nil })
	switch {
	case len(holders) == 1 && silent < 0 && c.declares(holders[0].Name):
		return r.mendAlone(ctx, holders[0])
	case len(holders) > 0:
		return r.mendWithoutAPI(ctx, c)
	case silent >= 0:
		return fmt.Errorf("%s may hold etcd's data and does not answer, so no new cluster is started: %w\n"+
			"Bring it back. If it never was part of the cluster, delete it at Hetzner and run `pulumi refresh`", peers[silent].Name, peers[silent].probeErr)
	case !c.New:
		return ErrNoData
	}
	// An earlier run may have told a machine to bootstrap, and that one must stay the only one.
	first := max(0, slices.IndexFunc(c.Targets, func(t machine.Target) bool { return quorum{peers: peers}.peerNamed(t.Name).Configured }))
	if err := r.bootstrap(ctx, &c.Targets[first], nil); err != nil {
		return err
	}
	return r.finish(ctx, &c.Targets[first], anyVersion, false)
}

func (r *Rollout) bootstrap(ctx context.Context, t *machine.Target, snapshot machine.Snapshot) error {
	r.Log.Progress("starting etcd on %s", t.Name)
	return wait.For(ctx, r.NodeTimeout, t.Name+" to start etcd", func(ctx context.Context) error {
		return r.Driver.Bootstrap(ctx, t.Machine, r.Version, snapshot)
	})
}

// mendWithoutAPI updates one machine when a bad edit may have taken the whole API down. Others can
// hold data without being of any help: they have left etcd, or are broken too.
func (r *Rollout) mendWithoutAPI(ctx context.Context, c ControlPlane) error {
	machines := controlPlanesOf(c.Machines)
	q, err := r.awaitQuorum(ctx, machines, "etcd to have a quorum", anyView)
	limit := machine.Disruptive
	switch {
	case err == nil && len(q.voters()) == 1:
		if p, _ := q.peerOf(q.voters()[0]); c.declares(p.Name) {
			return r.mendAlone(ctx, p)
		}
		return nil
	case err == nil:
		if _, err = r.nodes(ctx); err == nil {
			return nil
		}
		limit = machine.InPlace // There is a quorum to lose.
	case !errors.Is(err, ErrNoQuorum):
		return err
	}
	peers := r.probeAll(ctx, machines)
	if slices.ContainsFunc(peers, func(p peer) bool { return p.probeErr != nil }) {
		return err
	}
	for _, p := range peers {
		if !c.declares(p.Name) || !p.EtcdData || p.EtcdLeft || p.Problem == "" {
			continue
		}
		v := r.versionFor(p.Kubernetes)
		if v.MinorsAfter(p.Kubernetes) > 0 && p.Kubernetes != "" {
			v = p.Kubernetes
		}
		if change, pendingErr := r.pending(ctx, p.Machine, v); pendingErr == nil && change != machine.NoChange && change <= limit {
			if err := r.apply(ctx, p.Machine, v); err != nil {
				return err
			}
			return r.awaitAPI(ctx, p.Machine)
		}
	}
	return err
}

// mendAlone updates the only member when it is broken. There is no API to drain it with, and the
// update is likely the cure: a bad edit being taken back.
func (r *Rollout) mendAlone(ctx context.Context, p peer) error {
	_, err := retry(ctx, r, p.Name+" to be healthy", func(ctx context.Context) (machine.Status, error) { return r.healthy(ctx, p.Machine) })
	if err == nil || ctx.Err() != nil {
		return err
	}
	if err := r.apply(ctx, p.Machine, r.versionFor(p.Kubernetes)); err != nil {
		return err
	}
	return r.awaitAPI(ctx, p.Machine)
}

func (r *Rollout) awaitAPI(ctx context.Context, m machine.Machine) error {
	return wait.For(ctx, r.NodeTimeout, "the Kubernetes API on "+m.Name, func(ctx context.Context) error {
		return r.Kubernetes.Serves(ctx, m, nil)
	})
}

// restore starts etcd from the snapshot, unless it runs: then an earlier run got past this point.
func (r *Rollout) restore(ctx context.Context, c ControlPlane, peers []peer) error {
	q, running := quorum{peers: peers}, false
	if slices.ContainsFunc(peers, hasData) {
		var err error
		q, err = r.awaitQuorum(ctx, controlPlanesOf(c.Machines), "etcd to have a quorum", anyView)
		if running = err == nil; !running && (ctx.Err() != nil || !errors.Is(err, ErrNoQuorum)) {
			return err
		}
	}
	switch {
	case !running:
		if err := r.bootstrap(ctx, &c.Targets[0], c.Snapshot); err != nil {
			return err
		}
		if err := r.awaitAPI(ctx, c.Targets[0].Machine); err != nil {
			return err
		}
	case !c.New && c.nextToJoin(q) == nil:
		return config.Errorf("cluster.restore", "etcd has a quorum, so nothing was restored over it. Remove the key if an earlier run "+
			"already restored this snapshot; to go back in time, restore into a new stack")
	case !c.New:
		r.Log.Warn("cluster.restore: etcd has a quorum, so nothing is restored over it; the missing control planes join it")
	}
	return r.deleteStaleNodes(ctx, c.Machines)
}

// deleteStaleNodes removes the Nodes that came with a snapshot and whose servers are gone.
func (r *Rollout) deleteStaleNodes(ctx context.Context, machines []machine.Machine) error {
	nodes, err := r.nodes(ctx)
	if err != nil {
		return err
	}
	for name, node := range nodes {
		if !slices.ContainsFunc(machines, func(m machine.Machine) bool { return m.Name == name && (node.ServerID == 0 || node.ServerID == m.ID) }) {
			if err := r.deleteNode(ctx, name); err != nil {
				return err
			}
		}
	}
	return nil
}
