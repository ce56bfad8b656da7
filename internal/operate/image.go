package operate

import (
	"cmp"
	"context"
	"strconv"

	"github.com/hk8s/hk8s/internal/distro"
	"github.com/hk8s/hk8s/internal/infra/hetzner"
	"github.com/hk8s/hk8s/internal/plan"
	"github.com/hk8s/hk8s/internal/remote"
	"github.com/hk8s/hk8s/internal/state"
)

// noSnapshot is the image of a server whose snapshot does not exist: one that is not built yet, in a
// preview, or one that was deleted, which matters only when a server is created.
const noSnapshot = "talos-snapshot-not-built"

// SnapshotMisses is the Misses of the image step's input.
func (c *Cluster) SnapshotMisses(ctx context.Context, client *hetzner.Client, builder distro.ImageBuilder) (int, error) {
	last := state.Stored[state.Image](c.Stack, c.Names.Image())
	if last == nil {
		return 0, nil
	}
	catalogue, err := c.Catalogue()
	if err != nil {
		return 0, err
	}
	if lacks, err := builder.LacksSnapshots(ctx, c.Plan, client, catalogue); !lacks {
		return last.Misses, err
	}
	return last.Misses + 1, nil
}

// BuildSnapshots builds those that the plan's servers lack. A run that only tries again goes on without them,
// as its edit may be the one that frees the account's quota.
func (c *Cluster) BuildSnapshots(ctx context.Context, builder distro.ImageBuilder, change state.Change[state.Image]) error {
	err := c.buildSnapshots(ctx, builder)
	if err == nil || ctx.Err() != nil || !plan.OnlyRetriesImage(change) {
		return err
	}
	c.Log.Warn("%v\nPools without the image cannot grow or replace a server, and each `pulumi up` tries again", err)
	return nil
}

func (c *Cluster) buildSnapshots(ctx context.Context, builder distro.ImageBuilder) error {
	if _, err := c.Survey.All(ctx); err != nil { // It must not find this run's builders.
		return err
	}
	client, clientErr := c.Inputs.Client(ctx)
	catalogue, catalogueErr := c.Catalogue()
	seed, seedErr := c.Inputs.WantedSeed(ctx)
	keyID, keyErr := c.Inputs.SSHKeyID(ctx)
	firewallID, firewallErr := c.Inputs.FirewallID(ctx)
	if err := cmp.Or(clientErr, catalogueErr, seedErr, keyErr, firewallErr); err != nil {
		return err
	}
	return builder.BuildSnapshots(ctx, c.Plan, distro.BuildSite{
		Client: client, Catalogue: catalogue, Access: &remote.Access{Seed: remote.Seed(seed)}, Log: c.Log, SSHKeyID: int64(keyID), FirewallID: int64(firewallID),
	})
}

// SnapshotIDs gives the image of each server type in use.
func (c *Cluster) SnapshotIDs(ctx context.Context, client *hetzner.Client, builder distro.ImageBuilder) (map[string]string, error) {
	catalogue, err := c.Catalogue()
	if err != nil {
		return nil, err
	}
	snapshots, err := builder.Snapshots(ctx, c.Plan, client)
	ids := map[string]string{}
	for _, pool := range c.Plan.PoolsWhere(plan.Pool.CanHaveNodes) {
		ids[pool.ServerType] = noSnapshot
		serverType, _ := pool.SmallestType(catalogue)
		if id, built := snapshots[serverType.Architecture]; built {
			ids[pool.ServerType] = strconv.FormatInt(id, 10)
		}
	}
	return ids, err
}
