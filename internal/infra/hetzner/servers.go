package hetzner

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hk8s/hk8s/internal/wait"
)

// Servers lists the servers that match a label selector.
func (c *Client) Servers(ctx context.Context, selector string) ([]*hcloud.Server, error) {
	return Ask(ctx, "list servers", func(ctx context.Context) ([]*hcloud.Server, error) {
		return c.Server.AllWithOpts(ctx, hcloud.ServerListOpts{ListOpts: Labelled(selector)})
	})
}

// Volumes lists the volumes that match a label selector.
func (c *Client) Volumes(ctx context.Context, selector string) ([]*hcloud.Volume, error) {
	return Ask(ctx, "list volumes", func(ctx context.Context) ([]*hcloud.Volume, error) {
		return c.Volume.AllWithOpts(ctx, hcloud.VolumeListOpts{ListOpts: Labelled(selector)})
	})
}

// ServerByID gives nil for a server that does not exist.
func (c *Client) ServerByID(ctx context.Context, id int64) (*hcloud.Server, error) {
	return Ask(ctx, "find a server", func(ctx context.Context) (*hcloud.Server, error) {
		server, _, err := c.Server.GetByID(ctx, id)
		return server, err
	})
}

// PublicIP is a server's public IPv4 address. It is not valid when there is none.
func PublicIP(server *hcloud.Server) netip.Addr {
	if server.PublicNet.IPv4.IsUnspecified() {
		return netip.Addr{}
	}
	ip, _ := netip.AddrFromSlice(server.PublicNet.IPv4.IP)
	return ip.Unmap()
}

// PrivateIP is a server's address on a network. It is not valid when the server is not attached.
func PrivateIP(server *hcloud.Server, networkID int64) netip.Addr {
	i := slices.IndexFunc(server.PrivateNet, func(n hcloud.ServerPrivateNet) bool { return n.Network.ID == networkID })
	if i < 0 {
		return netip.Addr{}
	}
	ip, _ := netip.AddrFromSlice(server.PrivateNet[i].IP)
	return ip.Unmap()
}

// PoolOf is empty for a server that is no node.
func PoolOf(cluster string, server *hcloud.Server) string {
	if group, autoscaled := server.Labels[NodeGroupLabel]; autoscaled {
		return strings.TrimPrefix(group, cluster+"-")
	}
	return server.Labels[PoolLabel]
}

// IsProtected reports whether Hetzner or the program protects a server from deletion.
func IsProtected(server *hcloud.Server) bool {
	return server.Protection.Delete || server.Labels[ProtectedLabel] != ""
}

// Attach gives a server an address in a subnet of a network.
func (c *Client) Attach(ctx context.Context, server *hcloud.Server, networkID int64, subnet netip.Prefix) error {
	within := &net.IPNet{IP: subnet.Addr().AsSlice(), Mask: net.CIDRMask(subnet.Bits(), subnet.Addr().BitLen())}
	return c.Act(ctx, "attach "+server.Name+" to the network", func(ctx context.Context) (*hcloud.Action, *hcloud.Response, error) {
		return c.Server.AttachToNetwork(ctx, server, hcloud.ServerAttachToNetworkOpts{Network: &hcloud.Network{ID: networkID}, IPRange: within})
	})
}

// Shutdown asks a server's operating system to stop, and waits until it is off. It never cuts the power.
func (c *Client) Shutdown(ctx context.Context, server *hcloud.Server, timeout time.Duration) error {
	err := c.Act(ctx, "shut down "+server.Name, func(ctx context.Context) (*hcloud.Action, *hcloud.Response, error) {
		return c.Server.Shutdown(ctx, server)
	})
	if err != nil {
		return err
	}
	return wait.Sparingly(ctx, timeout, server.Name+" to power off (see its console at Hetzner)", func(ctx context.Context) error {
		current, _, err := c.Server.GetByID(ctx, server.ID)
		switch {
		case err != nil:
			return err
		case current == nil:
			return wait.Final(errors.New("the server is gone"))
		case current.Status != hcloud.ServerStatusOff:
			return fmt.Errorf("it is %s", current.Status)
		}
		return nil
	})
}

// PowerOff cuts a server's power.
func (c *Client) PowerOff(ctx context.Context, server *hcloud.Server) error {
	return c.Act(ctx, "power off "+server.Name, func(ctx context.Context) (*hcloud.Action, *hcloud.Response, error) {
		return c.Server.Poweroff(ctx, server)
	})
}

// PowerOn starts a server.
func (c *Client) PowerOn(ctx context.Context, server *hcloud.Server) error {
	return c.Act(ctx, "power on "+server.Name, func(ctx context.Context) (*hcloud.Action, *hcloud.Response, error) {
		return c.Server.Poweron(ctx, server)
	})
}

// Rescale changes the type of a server that is off. The disk is kept, so that there is a way back.
func (c *Client) Rescale(ctx context.Context, server *hcloud.Server, serverType string) error {
	err := c.Act(ctx, fmt.Sprintf("rescale %s to %s", server.Name, serverType), func(ctx context.Context) (*hcloud.Action, *hcloud.Response, error) {
		return c.Server.ChangeType(ctx, server, hcloud.ServerChangeTypeOpts{ServerType: &hcloud.ServerType{Name: serverType}, UpgradeDisk: false})
	})
	if err != nil && IsOverQuota(err.Error()) {
		return fmt.Errorf("%w; %s", err, QuotaAdvice)
	}
	return err
}

// QuotaAdvice is the way out of an error for which IsOverQuota holds.
const QuotaAdvice = "the Hetzner account has reached a limit, such as that on servers, dedicated cores or IP addresses. " +
	"Ask Hetzner for a higher limit, under Limits in its console, or order less"

// IsOverQuota goes by an error's text, which is all that the provider gives.
func IsOverQuota(message string) bool {
	return strings.Contains(message, string(hcloud.ErrorCodeResourceLimitExceeded))
}

// DeleteServers deletes servers and waits until they are gone.
func (c *Client) DeleteServers(ctx context.Context, servers ...*hcloud.Server) error {
	var actions []*hcloud.Action
	for _, server := range servers {
		err := Remove(ctx, "server "+server.Name, func(ctx context.Context) (*hcloud.Response, error) {
			result, response, err := c.Server.DeleteWithResult(ctx, server)
			if err == nil {
				actions = append(actions, result.Action)
			}
			return response, err
		})
		if err != nil {
			return err
		}
	}
	return c.Finish(ctx, "delete servers", actions...)
}
