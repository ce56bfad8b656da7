package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hk8s/hk8s/internal/wait"
)

// Retire takes a machine out of the cluster, so that its server can be deleted: it is drained, leaves
// etcd and loses its Node. machines are all of the cluster's. The caller retires one at a time.
func (r *Rollout) Retire(ctx context.Context, m Machine, machines []Machine) error {
	if m.Protected {
		return fmt.Errorf("%s has delete protection, so it is not drained; turn cluster.deleteProtection off and run `pulumi up` first, or lift the protection at Hetzner", m.Name)
	}
	controlPlanes := controlPlanesOf(machines)
	peers := r.survey(ctx, controlPlanes)
	if !slices.ContainsFunc(peers, func(p peer) bool { return p.EtcdData || p.silence != nil }) {
		return ctx.Err() // The cluster never started.
	}

	if m.ControlPlane {
		r.letJoin(ctx, m)
		q, err := r.awaitQuorum(ctx, controlPlanes, "etcd to be healthy before "+m.Name+" leaves", func(q quorum) error {
			if !q.peerNamed(m.Name).EtcdServing {
				return nil // Its removal can only help.
			}
			return q.othersServe(m)
		})
		if err != nil {
			return err
		}
		if _, ok := q.servingOtherThan(m.Name); !ok {
			return fmt.Errorf("%s is the last member of etcd, and deleting it would delete the cluster; add another control plane first", m.Name)
		}
	}

	if err := r.drain(ctx, m); err != nil {
		return err
	}
	if m.ControlPlane {
		q, err := r.awaitQuorum(ctx, controlPlanes, "etcd to have a quorum", anyView)
		if err != nil {
			return err
		}
		if member, isMember := q.memberOf(m); isMember {
			if err := r.removeMember(ctx, controlPlanes, member); err != nil {
				return err
			}
		}
	}
	return r.deleteNode(ctx, m.Name)
}

// letJoin gives a machine that is on its way into etcd the time to get there. Only a member can be
// made to leave for good; any other would add itself again, and be deleted as a member.
func (r *Rollout) letJoin(ctx context.Context, m Machine) {
	_ = wait.For(ctx, r.shortly(), m.Name+" to join etcd", func(ctx context.Context) error {
		status, err := r.glance(ctx, m)
		if err == nil && status.Configured && !status.EtcdServing && !status.EtcdLeft {
			return errors.New("it has not")
		}
		return nil
	})
}
