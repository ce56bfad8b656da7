package addons

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/hk8s/hk8s/internal/config"
	"github.com/hk8s/hk8s/spec"
)

var validFlag = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)

func (a Args) apiServerArgs() addon {
	return flagsAddon("apiServerArgs", a.APIServerArgs,
		func(needs *spec.NodeNeeds) *map[string]string { return &needs.APIServerArgs },
		"advertise-address", "bind-address", "client-ca-file", "encryption-provider-config", "etcd-cafile", "etcd-certfile",
		"etcd-keyfile", "etcd-servers", "secure-port", "service-account-key-file", "service-account-signing-key-file",
		"service-cluster-ip-range", "tls-cert-file", "tls-private-key-file")
}

func (a Args) kubeletArgs() addon {
	return flagsAddon("kubeletArgs", a.KubeletArgs,
		func(needs *spec.NodeNeeds) *map[string]string { return &needs.KubeletArgs },
		"bootstrap-kubeconfig", "cloud-provider", "config", "container-runtime-endpoint", "hostname-override", "kubeconfig",
		"node-ip", "node-labels", "provider-id", "register-with-taints", "rotate-server-certificates")
}

// flagsAddon passes a program extra flags, except for the reserved ones, which hold the cluster together.
func flagsAddon(key string, flags map[string]string, field func(*spec.NodeNeeds) *map[string]string, reserved ...string) addon {
	return addon{
		key: key, on: len(flags) > 0,
		check: func(f *config.Faults, path string) {
			seen := map[string]bool{}
			for _, written := range keysOf(f, path, flags) {
				name, key := flagName(written), config.Key(path, written)
				switch {
				case !validFlag.MatchString(name):
					f.Add(key, "is not the name of a flag; write its value after the colon, as max-pods: 200")
				case slices.Contains(reserved, name):
					f.Add(key, "is set by hk8s, and the cluster depends on it")
				case seen[name]:
					f.Add(key, "is given twice")
				}
				seen[name] = true
				checkOneLine(f, key, flags[written])
			}
		},
		needs: func(needs *spec.NodeNeeds) { *field(needs) = withFlags(*field(needs), flags) },
	}
}

func flagName(written string) string { return strings.TrimLeft(strings.TrimSpace(written), "-") }

func withFlags(flags, more map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, flags)
	for name, value := range more {
		all[flagName(name)] = value
	}
	return all
}

// checkOneLine does not quote the text, which may be secret.
func checkOneLine(f *config.Faults, path, text string) {
	const maxLength = 4096
	if strings.ContainsFunc(text, unicode.IsControl) || len(text) > maxLength {
		f.Add(path, "must be one line of at most %d bytes", maxLength)
	}
}
