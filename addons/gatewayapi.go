package addons

import (
	"github.com/hk8s/hk8s/internal/config"
	"github.com/hk8s/hk8s/internal/helm"
)

// GatewayAPI is the Gateway API's standard channel.
type GatewayAPI struct {
	// Enabled installs the types before Cilium. Turning it off deletes every Gateway and route. Default: false.
	Enabled bool `json:"enabled,omitempty"`
	Download
	// Implementation serves the Gateways. Default: traefik if that is ingress.provider, otherwise cilium.
	Implementation Implementation `json:"implementation,omitempty"`
}

// Implementation is a controller of the Gateway API.
type Implementation string

// The implementations.
const (
	Cilium           Implementation = "cilium"
	Traefik          Implementation = "traefik"
	NoImplementation Implementation = "none"
)

// Choices lists the valid values.
func (Implementation) Choices() []string {
	return []string{string(Cilium), string(Traefik), string(NoImplementation)}
}

func (a Args) gatewayImplementation() Implementation {
	switch {
	case !a.GatewayAPI.Enabled:
		return NoImplementation
	case a.GatewayAPI.Implementation != "":
		return a.GatewayAPI.Implementation
	case a.IngressClass == string(Traefik):
		return Traefik
	}
	return Cilium
}

// CiliumValues are the values that make Cilium serve the Gateway API, for cilium.Args.Extra.
// There are none with another implementation.
func (a Args) CiliumValues() map[string]any {
	if a.gatewayImplementation() != Cilium {
		return nil
	}
	return helm.Values{"gatewayAPI": helm.Values{
		"enabled":           true,
		"enableAlpn":        true,
		"enableAppProtocol": true,
		"gatewayClass":      helm.Values{"create": "true"},
	}}
}

// TraefikGateway reports whether Traefik serves the Gateway API, for ingress.Args.GatewayAPI.
func (a Args) TraefikGateway() bool { return a.gatewayImplementation() == Traefik }

func (a Args) gatewayAPI() addon {
	source := a.GatewayAPI.withDefaults("https://github.com/kubernetes-sigs/gateway-api/releases/download", "v1.6.1")
	return addon{
		key: "gatewayAPI", on: a.GatewayAPI.Enabled, settings: a.GatewayAPI,
		check: func(f *config.Faults, path string) {
			source.check(f, path)
			config.Choice(f, path+".implementation", a.gatewayImplementation())
		},
		install: func(in *installer) error {
			objects, err := in.fetch(in.path, source.url("standard-install.yaml"))
			if err != nil {
				return err
			}
			_, err = in.apply(objects)
			return err
		},
	}
}
