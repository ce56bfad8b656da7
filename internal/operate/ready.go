package operate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/internal/state"
	"github.com/hk8s/hk8s/internal/wait"
)

// Release names a Helm release.
type Release struct{ Namespace, Name string }

// AwaitReady waits until new nodes are Ready, and until an edit of the releases has rolled out. Those
// are the CNI's and the cloud controller manager's.
func (c *Cluster) AwaitReady(ctx context.Context, change state.Change[state.Ready], releases []Release) error {
	c.worked.Store(true)
	return c.Ledger.track(ctx, ReadyEntry, change.Old != nil, func() error { return c.awaitReady(ctx, change, releases) })
}

func (c *Cluster) awaitReady(ctx context.Context, change state.Change[state.Ready], releases []Release) error {
	conn, err := c.connectToObserve(ctx, nil)
	if err != nil {
		return err
	}
	defer conn.close()
	old, now := change.Before(), change.New
	if !maps.Equal(old.Servers, now.Servers) || old.Restore != now.Restore {
		if err := conn.Ready(ctx, slices.Sorted(maps.Keys(now.Servers))); err != nil {
			bounded, cancel := context.WithTimeout(ctx, machine.CallTimeout)
			defer cancel()
			if behind, _ := conn.behind(bounded, releases); len(behind) > 0 {
				err = errors.Join(err, errBehind(behind))
			}
			return err
		}
	}
	if old.Networking == now.Networking && old.Unfinished == now.Unfinished {
		return nil
	}
	return conn.awaitRollout(ctx, releases)
}

func (conn *connection) behind(ctx context.Context, releases []Release) (all []string, err error) {
	for _, release := range releases {
		behind, err := conn.api.Behind(ctx, release.Namespace, release.Name)
		if err != nil {
			return nil, err
		}
		all = append(all, behind...)
	}
	return all, nil
}

func errBehind(behind []string) error {
	const shown = 5
	if len(behind) > shown {
		behind = append(behind[:shown:shown], fmt.Sprintf("and %d more", len(behind)-shown))
	}
	return errors.New(strings.Join(behind, "; "))
}

// awaitRollout waits for the releases' pods.
func (conn *connection) awaitRollout(ctx context.Context, releases []Release) error {
	err := conn.awaitProgress(ctx, conn.NodeTimeout, "the CNI and the cloud controller manager to roll out", func(ctx context.Context) ([]string, error) {
		return conn.behind(ctx, releases)
	})
	if err != nil {
		return fmt.Errorf("%w\nMend or take back the edit of cilium or ccm, and run `pulumi up` again", err)
	}
	return nil
}

// awaitProgress waits until no pod is behind. They are replaced a few at a time, so each step forward starts the timeout anew.
func (conn *connection) awaitProgress(ctx context.Context, timeout time.Duration, what string, list func(context.Context) ([]string, error)) error {
	for left := -1; left != 0; {
		err := wait.For(ctx, timeout, what, func(ctx context.Context) error {
			behind, err := list(ctx)
			switch {
			case err != nil:
				return err
			case left >= 0 && len(behind) >= left:
				return errBehind(slices.Compact(behind))
			}
			left = len(behind)
			conn.Log.Progress("waiting for %s: %d to go", what, left)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
