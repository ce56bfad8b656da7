package ingress

import (
	"fmt"
	"strconv"

	"github.com/hk8s/hk8s/internal/helm"
)

func (a Args) serviceType() string {
	if a.pooled() {
		return "NodePort"
	}
	return "LoadBalancer"
}

// service gives the controller's Service as namespace/name.
func (a Args) service() string {
	return map[Controller]string{
		Cilium:  "kube-system/cilium-ingress",
		Nginx:   "ingress-nginx/ingress-nginx-controller",
		Traefik: "traefik/traefik",
	}[a.Controller]
}

// serviceBalancerName holds the controller's name. Under a shared name the next controller's
// Service would adopt the balancer, and removing the last one's would then delete it.
func (a Args) serviceBalancerName() string { return a.Cluster + "-ingress-" + string(a.Controller) }

// serviceAnnotations describe the balancer to the cloud controller manager. They leave nothing
// to its defaults, which ccm.values can change. With pools there are none, so it owns no balancer.
func (a Args) serviceAnnotations() helm.Values {
	annotations := helm.Values{}
	if a.pooled() {
		return annotations
	}
	b := a.Service.withDefaults(a.Location)
	for key, value := range map[string]string{
		"name":                    a.serviceBalancerName(),
		"type":                    b.Type,
		"location":                b.Location,
		"algorithm-type":          string(b.Algorithm),
		"use-private-ip":          "true",
		"uses-proxyprotocol":      strconv.FormatBool(a.ProxyProtocol),
		"disable-public-network":  strconv.FormatBool(b.Private),
		"disable-private-ingress": strconv.FormatBool(!b.Private),
		"ipv6-disabled":           strconv.FormatBool(!valueOr(a.Service.IPv6, true)),
		"health-check-interval":   fmt.Sprintf("%ds", b.HealthCheck.Interval),
		"health-check-timeout":    fmt.Sprintf("%ds", b.HealthCheck.Timeout),
		"health-check-retries":    strconv.Itoa(b.HealthCheck.Retries),
		"private-subnet-ip-range": a.BalancerSubnet,
		"hostname":                a.Hostname,
	} {
		if value != "" {
			annotations["load-balancer.hetzner.cloud/"+key] = value
		}
	}
	return annotations
}
