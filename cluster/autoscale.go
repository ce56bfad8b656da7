package cluster

import (
	"encoding/json"
	"net/netip"
	"strconv"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/hk8s/hk8s/internal/remote"
	"github.com/hk8s/hk8s/spec"
)

// autoscalerConfig is the cluster config of the autoscaler's Hetzner provider.
type autoscalerConfig struct {
	Images autoscalerImages           `json:"imagesForArch"`
	Subnet string                     `json:"defaultSubnetIPRange"`
	Groups map[string]autoscalerGroup `json:"nodeConfigs"`
}

type autoscalerImages struct {
	AMD64 string `json:"amd64"`
	ARM64 string `json:"arm64"`
}

type autoscalerGroup struct {
	UserData string           `json:"cloudInit"`
	Images   autoscalerImages `json:"imagesForArch"`
	// Labels and Taints only feed the autoscaler's simulation. UserData puts them on the Node.
	Labels         map[string]string `json:"labels,omitempty"`
	Taints         []spec.Taint      `json:"taints,omitempty"`
	ServerLabels   map[string]string `json:"serverLabels,omitempty"`
	PlacementGroup string            `json:"placementGroup,omitempty"`
}

func (p plan) autoscalerConfig(f facts) (string, error) {
	config := autoscalerConfig{Subnet: p.ranges.Autoscaled.String(), Groups: map[string]autoscalerGroup{}}
	for _, one := range p.autoscaledPools() {
		userData, err := p.distribution().autoscaledUserData(one, f)
		if err != nil {
			return "", err
		}
		// The autoscaler narrows a name or a selector by the server type's architecture.
		image := p.ubuntuImage(one)
		if p.talos != "" {
			image = p.talosImage().Selector()
		}
		config.Images = autoscalerImages{image, image}
		metadata := p.metadata(one)
		group := autoscalerGroup{UserData: userData, Images: config.Images, Labels: metadata.Labels, Taints: metadata.Taints, ServerLabels: one.HetznerLabels}
		if one.spread {
			group.PlacementGroup = p.Name + "-" + one.placementGroup(1)
		}
		config.Groups[p.nodeGroup(one.name)] = group
	}
	text, err := json.Marshal(config)
	return string(text), err
}

func (b *builder) describeAutoscaling() {
	pools := b.autoscaledPools()
	if len(pools) == 0 {
		return
	}
	b.cluster.AutoscalerConfig = pulumi.All(b.secrets.Value, b.seed.Value, b.controlPlaneAddresses()).ApplyT(func(values []any) (_ string, err error) {
		f := facts{seed: remote.Seed(values[1].(string))}
		if f.secrets, err = b.ownSecrets(values[0].(string)); err != nil {
			return "", err
		}
		for _, text := range values[2].([]string) {
			if address, err := netip.ParseAddr(text); err == nil {
				f.controlPlanes = append(f.controlPlanes, address)
			}
		}
		return b.autoscalerConfig(f)
	}).(pulumi.StringOutput)

	net, first := b.args.Network, pools[0]
	env := pulumi.StringMap{
		"HCLOUD_NETWORK": pulumi.Sprintf("%d", net.ID),
		// It takes one key. A user's serves best, as the cluster's own is in the user data.
		"HCLOUD_SSH_KEY":     b.sshKeyNames(first).ApplyT(func(names []string) string { return names[min(1, len(names)-1)] }).(pulumi.StringOutput),
		"HCLOUD_PUBLIC_IPV4": pulumi.String(strconv.FormatBool(first.ipv4)),
		"HCLOUD_PUBLIC_IPV6": pulumi.String(strconv.FormatBool(first.ipv6)),
	}
	if first.ipv4 || first.ipv6 {
		env["HCLOUD_FIREWALL"] = pulumi.Sprintf("%d", net.FirewallID)
	}
	if !first.ipv4 {
		env["HCLOUD_SERVER_CREATION_TIMEOUT"] = pulumi.String("15") // Such servers can boot minutes late.
	}
	b.cluster.AutoscalerEnv = env
}
