package hetzner

import (
	"context"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// BalancerAddresses gives those of ipv4, ipv6 and privateIP that a load balancer has, and none if it does not exist.
func (c *Client) BalancerAddresses(ctx context.Context, name string) (map[string]string, error) {
	addresses := map[string]string{}
	balancer, err := Ask(ctx, "find a load balancer", func(ctx context.Context) (*hcloud.LoadBalancer, error) {
		balancer, _, err := c.LoadBalancer.GetByName(ctx, name)
		return balancer, err
	})
	if balancer == nil {
		return addresses, err
	}
	if public := balancer.PublicNet; public.IPv4.IP != nil && public.IPv6.IP != nil {
		addresses["ipv4"], addresses["ipv6"] = public.IPv4.IP.String(), public.IPv6.IP.String()
	}
	if len(balancer.PrivateNet) > 0 {
		addresses["privateIP"] = balancer.PrivateNet[0].IP.String()
	}
	return addresses, nil
}

// DeleteBalancer deletes a load balancer and waits until it is gone, as its subnet cannot go before.
func (c *Client) DeleteBalancer(ctx context.Context, balancer *hcloud.LoadBalancer) error {
	var actions []*hcloud.Action
	err := Remove(ctx, "load balancer "+balancer.Name, func(ctx context.Context) (*hcloud.Response, error) {
		result, response, err := c.LoadBalancer.DeleteWithResult(ctx, balancer)
		if err == nil && result.Action != nil {
			actions = append(actions, result.Action)
		}
		return response, err
	})
	if err != nil {
		return err
	}
	return c.Finish(ctx, "delete load balancer "+balancer.Name, actions...)
}
