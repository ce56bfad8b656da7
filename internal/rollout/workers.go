package rollout

import (
	"context"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/hk8s/hk8s/internal/version"
	"github.com/hk8s/hk8s/internal/wait"
)

// Workers joins a pool's new nodes, all at once, and then updates the others, at most
// maxUnavailable at a time. controlPlanes are the declared ones, which are up to date.
func (r *Rollout) Workers(ctx context.Context, targets []Target, controlPlanes []string, maxUnavailable int) error {
	nodes, err := r.nodes(ctx)
	if err != nil {
		return err
	}
	var running []version.Version
	for _, name := range controlPlanes {
		running = append(running, nodes[name].Kubernetes)
	}
	joinVersion := r.versionFor(oldest(running))

	jobs := make([]job, len(targets))
	err = inParallel(len(targets), func(i int) (err error) {
		jobs[i], err = r.prepareWorker(ctx, &targets[i], nodes, joinVersion)
		return err
	})
	if err != nil {
		return err
	}

	unavailable, available := order(slices.DeleteFunc(jobs, func(j job) bool { return j.Target == nil }))
	if err := r.updateWorkers(ctx, unavailable, maxUnavailable); err != nil {
		return err
	}
	return r.updateWorkers(ctx, available, maxUnavailable)
}

// prepareWorker does what disturbs no pod, and returns the job that is left, if any.
func (r *Rollout) prepareWorker(ctx context.Context, t *Target, nodes map[string]Node, joinVersion version.Version) (job, error) {
	node, registered := nodes[t.Name]
	if t.Autoscaled && !node.Ready && !node.Held {
		// It is booting, or the autoscaler is about to replace it.
		r.Log.Warn("%s is not Ready, so it is left to the autoscaler and not updated", t.Name)
		return job{}, nil
	}
	if registered {
		if err := r.sync(ctx, t); err != nil {
			return job{}, err
		}
	}
	status, err := r.reach(ctx, t)
	if err != nil {
		return job{}, err
	}
	if status.Configured {
		return r.assess(ctx, t, status, nodes)
	}

	r.Log.Progress("joining %s", t.Name)
	if registered { // The Node is that of the server which this one replaces.
		if err := r.deleteNode(ctx, t.Name); err != nil {
			return job{}, err
		}
	}
	if err := r.apply(ctx, t.Machine, joinVersion); err != nil {
		return job{}, err
	}
	if err := r.finish(ctx, t, asItIs, networked(nodes)); err != nil {
		return job{}, err
	}
	j := job{Target: t, version: joinVersion, wantReady: networked(nodes)}
	if j.change, err = r.pending(ctx, t.Machine, joinVersion); err != nil || j.idle() {
		return job{}, err
	}
	return j, nil
}

func (r *Rollout) sync(ctx context.Context, t *Target) error {
	return wait.For(ctx, r.shortly(), "the Kubernetes API to update Node "+t.Name, func(ctx context.Context) error {
		return r.Kubernetes.Sync(ctx, t.Name, t.Metadata, t.Former)
	})
}

// updateWorkers starts no job once one has failed, but lets those under way finish.
func (r *Rollout) updateWorkers(ctx context.Context, jobs []job, maxUnavailable int) error {
	idle := slices.DeleteFunc(slices.Clone(jobs), func(j job) bool { return !j.idle() })
	if err := inParallel(len(idle), func(i int) error { return r.update(ctx, idle[i]) }); err != nil {
		return err
	}
	var (
		group  errgroup.Group
		failed atomic.Bool
	)
	group.SetLimit(maxUnavailable)
	for _, j := range slices.DeleteFunc(jobs, job.idle) {
		group.Go(func() error {
			if failed.Load() {
				return nil
			}
			err := r.update(ctx, j)
			if err != nil {
				failed.Store(true)
			}
			return err
		})
	}
	return group.Wait()
}

// oldest is the lowest of the versions that are known, or empty.
func oldest(versions []version.Version) version.Version {
	versions = slices.DeleteFunc(versions, func(v version.Version) bool { return v == "" })
	if len(versions) == 0 {
		return ""
	}
	return slices.MinFunc(versions, version.Version.Compare)
}
