package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/hk8s/hk8s/sandbox/stacktest"
)

// exposed lists the Services that are reachable from outside the cluster.
func exposed(s *stacktest.Stack) []corev1.Service {
	return slices.DeleteFunc(stacktest.Get[corev1.ServiceList](s, "services", "-A").Items, func(service corev1.Service) bool {
		return service.Spec.Type == corev1.ServiceTypeClusterIP
	})
}

// expectsProxyHeader reads the installed controller's own configuration.
func expectsProxyHeader(s *stacktest.Stack, provider string) bool {
	switch provider {
	case "cilium":
		return stacktest.Get[corev1.ConfigMap](s, "configmap", "-n", "kube-system", "cilium-config").Data["enable-ingress-proxy-protocol"] == "true"
	case "nginx":
		return stacktest.Get[corev1.ConfigMap](s, "configmap", "-n", "ingress-nginx", "ingress-nginx-controller").Data["use-proxy-protocol"] == "true"
	}
	return strings.Contains(s.Kubectl("get", "deployment", "-n", "traefik", "traefik", "-o", "yaml"), "websecure.proxyProtocol.trustedIPs=")
}

// checkIngress checks that there is one load balancer, and that its ports and PROXY protocol match the controller's.
func checkIngress(t *testing.T, s *stacktest.Stack, provider string, kind corev1.ServiceType, proxyProtocol bool) schema.LoadBalancer {
	t.Helper()
	eventually(t, "one balancer with two services", func() bool {
		balancers := s.Cloud.Inventory().LoadBalancers
		return len(balancers) == 1 && len(balancers[0].Services) == 2 && len(balancers[0].Targets) > 0
	})
	balancer, services := s.Cloud.Inventory().LoadBalancers[0], exposed(s)
	require.Len(t, services, 1)
	assert.Equal(t, kind, services[0].Spec.Type)
	assert.Contains(t, services[0].Name, provider)
	for _, listener := range balancer.Services {
		assert.True(t, slices.ContainsFunc(services[0].Spec.Ports, func(port corev1.ServicePort) bool {
			return int(port.Port) == listener.ListenPort && int(port.NodePort) == listener.DestinationPort
		}), "port %d goes to %d, which the controller does not expose: %v", listener.ListenPort, listener.DestinationPort, services[0].Spec.Ports)
		assert.Equal(t, proxyProtocol, listener.Proxyprotocol)
	}
	assert.Equal(t, proxyProtocol, expectsProxyHeader(s, provider))
	allScheduled(t, s)
	return balancer
}

func TestEveryIngressProviderWithAPoolAndWithAService(t *testing.T) {
	forEachDistribution(t, func(t *testing.T, d distribution) {
		story := deployed(t, minimalStack(d.name, 1, 1))
		story.then("none", func(t *testing.T, s *stacktest.Stack) {
			assert.Empty(t, s.Cloud.Inventory().LoadBalancers)
			assert.Empty(t, exposed(s))
			assert.Empty(t, s.Output("ingressAddresses"))
		})

		var address string
		for i, provider := range []string{"cilium", "nginx", "traefik"} {
			story.then(provider+" with a pool", func(t *testing.T, s *stacktest.Stack) {
				proxyProtocol := (i == 1) != d.talos()
				s.Set("ingress", fmt.Sprintf("{provider: %s, proxyProtocol: %t, loadBalancers: {main: {type: lb11}}}", provider, proxyProtocol))
				assert.Empty(t, s.Up().Events.Disturbances())
				balancer := checkIngress(t, s, provider, corev1.ServiceTypeNodePort, proxyProtocol)
				if address == "" {
					address = balancer.PublicNet.IPv4.IP
				}
				assert.Equal(t, address, balancer.PublicNet.IPv4.IP, "the pool's address outlives the controller")
				assert.NotContains(t, balancer.Labels, "hcloud-ccm/service-uid", "the balancer has one owner")
			})
		}
		story.then("none with a pool", func(t *testing.T, s *stacktest.Stack) {
			s.Set("ingress", "{provider: none, loadBalancers: {main: {type: lb11}}}")
			s.Up()
			assert.Empty(t, exposed(s))
			output := s.Output("ingressAddresses").([]any)[0].(map[string]any)
			assert.Equal(t, address, output["ipv4"])
			for _, listener := range s.Cloud.Inventory().LoadBalancers[0].Services {
				port := map[int]string{80: "http", 443: "https"}[listener.ListenPort]
				assert.EqualValues(t, listener.DestinationPort, output["nodePorts"].(map[string]any)[port])
			}
		})

		for i, provider := range []string{"cilium", "nginx", "traefik"} {
			story.then(provider+" with a Service", func(t *testing.T, s *stacktest.Stack) {
				proxyProtocol := (i == 1) == d.talos()
				s.Set("ingress", fmt.Sprintf("{provider: %s, proxyProtocol: %t}", provider, proxyProtocol))
				if i == 0 {
					s.Plans("deletes", "address")
				}
				s.Up()
				balancer := checkIngress(t, s, provider, corev1.ServiceTypeLoadBalancer, proxyProtocol)
				assert.Contains(t, balancer.Labels, "hcloud-ccm/service-uid")
				assert.Subset(t, s.Output("ingressAddresses").([]any)[0],
					map[string]any{"ipv4": balancer.PublicNet.IPv4.IP, "ipv6": balancer.PublicNet.IPv6.IP, "privateIP": balancer.PrivateNet[0].IP})
			})
		}

		story.then("destroy removes the balancers that the CCM made", func(t *testing.T, s *stacktest.Stack) {
			s.Kubectl("create", "service", "loadbalancer", "mine", "--tcp=5432")
			eventually(t, "the user's balancer", func() bool {
				balancers := s.Cloud.Inventory().LoadBalancers
				return len(balancers) == 2 && len(balancers[1].PrivateNet) == 1
			})
			s.Must("refresh", "--expect-no-changes")
			s.Destroy()
		})
	})
}
