package autoscaler

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hk8s/hk8s/sandbox/nodes/program"
)

func (a *Autoscaler) createServer(ctx context.Context, g group) error {
	serverType, _, err := a.client.ServerType.GetByName(ctx, g.serverType)
	if err != nil || serverType == nil {
		return errors.Join(fmt.Errorf("server type %s not found", g.serverType), err)
	}
	image, err := a.findImage(ctx, g, serverType.Architecture)
	if err != nil {
		return err
	}
	attachAtOnce := a.network != nil && g.subnet == nil
	opts := hcloud.ServerCreateOpts{
		Name: fmt.Sprintf("%s-%x", g.name, rand.Int64()), UserData: g.userData, Labels: map[string]string{},
		Location: &hcloud.Location{Name: g.location}, ServerType: serverType, Image: image,
		StartAfterCreate: &attachAtOnce, PublicNet: &a.publicNet, PlacementGroup: g.placement,
	}
	maps.Copy(opts.Labels, g.labels)
	opts.Labels[groupLabel] = g.name
	if a.sshKey != nil {
		opts.SSHKeys = []*hcloud.SSHKey{a.sshKey}
	}
	if a.firewall != nil {
		opts.Firewalls = []*hcloud.ServerCreateFirewall{{Firewall: *a.firewall}}
	}
	if attachAtOnce {
		opts.Networks = []*hcloud.Network{a.network}
	}
	created, _, err := a.client.Server.Create(ctx, opts)
	if err != nil {
		return fmt.Errorf("could not create server type %s in region %s: %w", g.serverType, g.location, err)
	}
	await := program.Await(ctx, a.client)
	err = a.client.Action.WaitFor(ctx, append(created.NextActions, created.Action)...)
	if err == nil && g.subnet != nil {
		err = await(a.client.Server.AttachToNetwork(ctx, created.Server, hcloud.ServerAttachToNetworkOpts{Network: a.network, IPRange: g.subnet}))
	}
	if err == nil && !attachAtOnce {
		err = await(a.client.Server.Poweron(ctx, created.Server))
	}
	if err != nil {
		_, _, _ = a.client.Server.DeleteWithResult(ctx, created.Server)
		return fmt.Errorf("failed to start server %s: %w", opts.Name, err)
	}
	return nil
}

// findImage takes an id or a name, and failing that a label selector, of which the newest snapshot wins.
func (a *Autoscaler) findImage(ctx context.Context, g group, architecture hcloud.Architecture) (*hcloud.Image, error) {
	name := g.images.Amd64
	if architecture == hcloud.ArchitectureARM {
		name = g.images.Arm64
	}
	image, _, err := a.client.Image.GetForArchitecture(ctx, name, architecture)
	if err != nil || image != nil {
		return image, err
	}
	snapshots, err := a.client.Image.AllWithOpts(ctx, hcloud.ImageListOpts{
		Type: []hcloud.ImageType{hcloud.ImageTypeSnapshot}, Status: []hcloud.ImageStatus{hcloud.ImageStatusAvailable},
		Sort: []string{"created:desc"}, Architecture: []hcloud.Architecture{architecture}, ListOpts: hcloud.ListOpts{LabelSelector: name},
	})
	if err != nil || len(snapshots) == 0 {
		return nil, errors.Join(fmt.Errorf("unable to find image %s with architecture %s", name, architecture), err)
	}
	return snapshots[0], nil
}
