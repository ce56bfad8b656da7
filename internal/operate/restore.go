package operate

import (
	"context"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/hk8s/hk8s/internal/config"
	"github.com/hk8s/hk8s/internal/distro"
	"github.com/hk8s/hk8s/internal/state"
)

// readSnapshot fetches and checks the snapshot once in a run, so that no wipe depends on a later download.
func (c *Cluster) readSnapshot(ctx context.Context) (io.ReadCloser, error) {
	file := c.snapshot.Load()
	if file == nil {
		var err error
		if file, err = c.OpenSnapshot(ctx); err != nil {
			return nil, config.Errorf("cluster.restore", "%w", err)
		}
		c.snapshot.Store(file)
	}
	// The exact size keeps the last bytes from coming with io.EOF, as Talos's client would drop them.
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return io.NopCloser(io.NewSectionReader(file, 0, info.Size())), nil
}

// restoreIsDue is false once the restore has finished, though its key may stay in the file.
func (c *Cluster) restoreIsDue() bool {
	readable := c.Stack.HasStep(c.Names.Secrets())
	return readable && c.Plan.Restore != "" && state.OrZero(c.finishedControlPlane()).Restore != c.Plan.Restore
}

// checkRestoreReady refuses a restore that would fail after etcd's data has been discarded.
func (c *Cluster) checkRestoreReady(ctx context.Context) error {
	if c.Inputs.RecoverySecrets != nil {
		wanted, wantedErr := c.Inputs.RecoverySecrets(ctx)
		kept, keptErr := c.Inputs.Secrets(ctx)
		if wantedErr == nil && keptErr == nil && wanted != kept && !slices.ContainsFunc(c.Names.Generations(c.Stack), func(number int) bool {
			return strings.Contains(c.Stack.Kept(c.Names.Generation(number)), strconv.Quote(wanted))
		}) {
			return config.Errorf("cluster.restore.secrets", "they are another cluster's than this stack's; restore into a new stack")
		}
	}
	snapshot, err := c.readSnapshot(ctx)
	if err != nil {
		return err
	}
	reached, _, _ := c.progress(ctx)
	if revives := c.Plan.Traits().Rotation.Revives; revives != "" && reached > 0 {
		c.Log.Warn("A snapshot from before the last rotation of the credentials brings back %s.", revives)
	}
	checker, checks := c.Distribution.(distro.SnapshotChecker)
	if !checks || reached == 0 {
		return nil
	}
	keys, err := c.keys(ctx)
	if err != nil {
		return err
	}
	if err := checker.CheckSnapshot(keys.secrets, snapshot); err != nil {
		return config.Errorf("cluster.restore", "%w", err)
	}
	return nil
}
