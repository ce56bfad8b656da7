package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/hk8s/hk8s/internal/hetzner"
	"github.com/hk8s/hk8s/internal/step"
)

// ccmLabel is on every load balancer that the cloud controller manager made.
const ccmLabel = "hcloud-ccm/service-uid"

// swept is the sweep's stored input: all that it needs to find what the cluster's controllers made.
type swept struct {
	Cluster    string       `json:"cluster"`
	NetworkID  int64        `json:"networkId,omitempty"`
	OwnNetwork bool         `json:"ownNetwork,omitempty"`
	PodCIDR    netip.Prefix `json:"podCidr"`
	// Autoscaled is the subnet of autoscaled servers, which no other cluster's can be in.
	Autoscaled netip.Prefix `json:"autoscaled"`
	Destroy
}

// declareSweep declares the step that is deleted after the servers, and before the network.
func (b *builder) declareSweep() error {
	hook, err := step.DeleteHook(b.ctx, "hk8s:"+b.name+":sweep", false, func(ctx context.Context, last swept) error {
		client, err := b.account.Client(ctx)
		if err != nil {
			return err
		}
		last.Destroy = b.Destroy // What the stack file says now, as a dead cluster takes no update.
		return sweeper{client, b.log, last}.sweep(ctx)
	})
	if err != nil {
		return err
	}
	net := b.args.Network
	outliving := []pulumi.Resource{b.guard, b.sshKey, b.secrets.Stash, b.seed.Stash, net}
	for _, group := range b.groups {
		outliving = append(outliving, group)
	}
	b.sweep, err = step.New(b.ctx, b.cluster, b.name+"-sweep", step.Step[swept]{
		Want:     swept{Cluster: b.Name, OwnNetwork: net.Args.ExistingID == nil, PodCIDR: b.ranges.Pods, Autoscaled: b.ranges.Autoscaled, Destroy: b.Destroy},
		Late:     pulumi.Map{"networkId": net.ID},
		OnDelete: hook,
	}, after(outliving...))
	return err
}

type sweeper struct {
	client *hetzner.Client
	log    step.Log
	swept
}

func (s sweeper) sweep(ctx context.Context) error {
	if err := s.servers(ctx); err != nil {
		return err
	}
	return errors.Join(s.balancers(ctx), s.routes(ctx), s.volumes(ctx), s.images(ctx))
}

func (s sweeper) selector() hcloud.ListOpts {
	return hetzner.Labelled(hetzner.Selector(hetzner.Labels(s.Cluster)))
}

func (s sweeper) servers(ctx context.Context) error {
	labelled, err := listServers(ctx, s.client, s.Cluster, nil)
	if err != nil {
		return err
	}
	var doomed []*hcloud.Server
	for _, server := range labelled {
		if hetzner.Role(server.Labels[hetzner.RoleLabel]) != hetzner.ImageBuilder {
			return fmt.Errorf("the server %s still exists, so the cluster may be running, and nothing of it is swept; "+
				"if Pulumi does not know the server, as after a killed run, delete it at Hetzner", server.Name)
		}
		doomed = append(doomed, server)
	}
	autoscaled, err := s.client.Servers(ctx, hetzner.NodeGroupLabel)
	if err != nil {
		return err
	}
	for _, server := range autoscaled {
		// Not by the groups that are declared: a pool may have been removed by a run that failed.
		address := hetzner.PrivateIP(server, s.NetworkID)
		if address.IsValid() && (s.OwnNetwork || s.Autoscaled.Contains(address)) {
			doomed = append(doomed, server)
		}
	}
	for _, server := range doomed {
		s.log.Info("Deleting the server %s, which Pulumi did not make.", server.Name)
	}
	return s.client.DeleteServers(ctx, doomed...)
}

func (s sweeper) balancers(ctx context.Context) error {
	balancers, err := hetzner.Ask(ctx, "list load balancers", func(ctx context.Context) ([]*hcloud.LoadBalancer, error) {
		return s.client.LoadBalancer.AllWithOpts(ctx, hcloud.LoadBalancerListOpts{ListOpts: hetzner.Labelled(ccmLabel + ",!" + hetzner.ClusterLabel)})
	})
	errs := []error{err}
	for _, balancer := range balancers {
		switch {
		case !slices.ContainsFunc(balancer.PrivateNet, func(n hcloud.LoadBalancerPrivateNet) bool { return n.Network.ID == s.NetworkID }):
		case !s.OwnNetwork:
			s.log.Warn("Kept: the load balancer %s, made by a cloud controller manager on a network that is not this cluster's own. "+
				"If it is this cluster's, delete it at Hetzner; until then it keeps its subnet from being deleted.", balancer.Name)
		default:
			s.log.Info("Deleting the load balancer %s, which the cloud controller manager made.", balancer.Name)
			errs = append(errs, s.client.DeleteBalancer(ctx, balancer))
		}
	}
	return errors.Join(errs...)
}

// routes deletes the pod routes from a network that outlives the cluster.
func (s sweeper) routes(ctx context.Context) error {
	if s.OwnNetwork {
		return nil
	}
	network, err := hetzner.Ask(ctx, "find the network", func(ctx context.Context) (*hcloud.Network, error) {
		network, _, err := s.client.Network.GetByID(ctx, s.NetworkID)
		return network, err
	})
	if network == nil {
		return err
	}
	for _, route := range network.Routes {
		if to := netip.MustParsePrefix(route.Destination.String()); to.Bits() < s.PodCIDR.Bits() || !s.PodCIDR.Contains(to.Addr()) {
			continue
		}
		err := s.client.Act(ctx, "delete the route to "+route.Destination.String(), func(ctx context.Context) (*hcloud.Action, *hcloud.Response, error) {
			return s.client.Network.DeleteRoute(ctx, network, hcloud.NetworkDeleteRouteOpts{Route: route})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s sweeper) volumes(ctx context.Context) error {
	volumes, err := hetzner.Ask(ctx, "list volumes", func(ctx context.Context) ([]*hcloud.Volume, error) {
		return s.client.Volume.AllWithOpts(ctx, hcloud.VolumeListOpts{ListOpts: s.selector()})
	})
	errs := []error{err}
	var kept []string
	for _, volume := range volumes {
		if !s.DeleteVolumes || volume.Server != nil || volume.Protection.Delete {
			kept = append(kept, fmt.Sprintf("%s (%d GB)", volume.Name, volume.Size))
			continue
		}
		errs = append(errs, hetzner.Remove(ctx, "volume "+volume.Name, func(ctx context.Context) (*hcloud.Response, error) {
			return s.client.Volume.Delete(ctx, volume)
		}))
	}
	s.listKept("volumes", kept, "deleteVolumes")
	return errors.Join(errs...)
}

func (s sweeper) images(ctx context.Context) error {
	images, err := hetzner.Ask(ctx, "list snapshots", func(ctx context.Context) ([]*hcloud.Image, error) {
		return s.client.Image.AllWithOpts(ctx, hcloud.ImageListOpts{ListOpts: s.selector(), Type: []hcloud.ImageType{hcloud.ImageTypeSnapshot}})
	})
	var servers []*hcloud.Server
	if err == nil && s.DeleteImages {
		servers, err = s.client.Servers(ctx, "")
	}
	if err != nil {
		return err
	}
	var errs []error
	var kept []string
	for _, image := range images {
		shared := slices.ContainsFunc(servers, func(server *hcloud.Server) bool { return server.Image != nil && server.Image.ID == image.ID })
		if !s.DeleteImages || shared || image.Protection.Delete {
			kept = append(kept, fmt.Sprintf("%d, %s", image.ID, image.Description))
			continue
		}
		errs = append(errs, hetzner.Remove(ctx, "snapshot "+image.Description, func(ctx context.Context) (*hcloud.Response, error) {
			return s.client.Image.Delete(ctx, image)
		}))
	}
	s.listKept("snapshots", kept, "deleteImages")
	return errors.Join(errs...)
}

func (s sweeper) listKept(kind string, kept []string, key string) {
	if len(kept) > 0 {
		s.log.Info("Kept, and still billed, are these %s: %s. They have the label %s=%s; cluster.destroy.%s deletes those that are not in use.",
			kind, strings.Join(kept, "; "), hetzner.ClusterLabel, s.Cluster, key)
	}
}
