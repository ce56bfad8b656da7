package operate

import (
	"context"
	"slices"
	"strconv"

	"github.com/hk8s/hk8s/internal/distro/ubuntu"
	"github.com/hk8s/hk8s/internal/infra/hetzner"
	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/internal/plan"
	"github.com/hk8s/hk8s/internal/remote"
	"github.com/hk8s/hk8s/internal/state"
	"github.com/hk8s/hk8s/internal/wait"
)

// CheckGateway warns of a new gateway, and says what a new release does to a running one.
func (c *Cluster) CheckGateway(_ context.Context, change state.Change[state.Gateway]) error {
	switch {
	case change.Old == nil:
	case change.Old.Server != change.New.Server:
		c.Log.Warn("network.gateway: %s is a new server, with another public address. Private nodes have no way out until it is ready.", c.Plan.GatewayName())
	case change.Old.Revision != change.New.Revision:
		c.Log.Plan(machine.Networking, "%s", plan.RevisionSentence(c.Plan.GatewayName(), ubuntu.AtNextBoot))
	}
	return nil
}

// PrepareGateway makes the gateway do NAT, and gives it its keys.
func (c *Cluster) PrepareGateway(ctx context.Context, change state.Change[state.Gateway]) error {
	fresh := func(m machine.Machine) bool { return change.Before().Server != strconv.FormatInt(m.ID, 10) }
	c.gatewayPrepared.Store(true)
	return c.Ledger.track(ctx, GatewayEntry, change.Old != nil, func() error { return c.prepareGateway(ctx, fresh) })
}

func (c *Cluster) prepareGateway(ctx context.Context, fresh isFresh) error {
	return c.runOnGateway(ctx, fresh, func(_ inventory, seed remote.Seed) string {
		rootKeys := slices.Concat([]string{seed.ClientKey().Public()}, c.Plan.Gateway.SSHKeys)
		return ubuntu.Gateway{Network: c.Plan.Ranges.Network, RootKeys: rootKeys, TunnelKeys: c.Plan.Gateway.TunnelKeys}.Script()
	})
}

// ForwardAPI points the gateway's API port at the declared control planes.
func (c *Cluster) ForwardAPI(ctx context.Context, _ state.Change[state.Forwarding]) error {
	return c.runOnGateway(ctx, noneFresh, func(found inventory, _ remote.Seed) string {
		return ubuntu.ForwardScript(found.named(c.Plan.ControlPlanes()))
	})
}

// GatewayIsGone is true only when Hetzner says so.
func (c *Cluster) GatewayIsGone(ctx context.Context) bool {
	all, err := c.Survey.All(ctx)
	return err == nil && !slices.ContainsFunc(all, func(r hetzner.Resource) bool { return hetzner.Role(r.Labels[hetzner.RoleLabel]) == hetzner.Gateway })
}

func (c *Cluster) runOnGateway(ctx context.Context, fresh isFresh, script func(inventory, remote.Seed) string) error {
	found, err := c.takeInventory(ctx, nil)
	if err != nil {
		return err
	}
	name := c.Plan.GatewayName()
	if found.gateway == nil {
		return errNoServer(name)
	}
	keys, err := c.keys(ctx)
	if err != nil {
		return err
	}
	access := c.access(keys, found, fresh)
	c.Log.Progress("configuring %s", name)
	return wait.For(ctx, c.Plan.NodeTimeout(), name+" to take its configuration (network.allow must admit this machine)", func(ctx context.Context) error {
		shell, err := access.Shell(ctx, *found.gateway)
		if err != nil {
			return err
		}
		defer shell.Close()
		_, err = shell.Script(ctx, script(found, access.Seed))
		return err
	})
}
