// Package stackfile reads a stack's configuration into the components' specs.
package stackfile

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/hk8s/hk8s/addons"
	"github.com/hk8s/hk8s/ccm"
	"github.com/hk8s/hk8s/cilium"
	"github.com/hk8s/hk8s/cluster"
	"github.com/hk8s/hk8s/ingress"
	"github.com/hk8s/hk8s/internal/config"
	"github.com/hk8s/hk8s/network"
	"github.com/hk8s/hk8s/spec"
)

// Namespace is what the stack file's keys start with.
const Namespace = "hk8s:"

// File is the stack file's configuration.
type File struct {
	// Cluster is the nodes and the way to their API. It is required.
	Cluster cluster.Spec `json:"cluster,omitempty"`
	// Network is the private network and the firewall. It is required.
	Network network.Spec `json:"network,omitempty"`
	// Cilium is the CNI.
	Cilium cilium.Spec `json:"cilium,omitempty"`
	// CCM is Hetzner's cloud controller manager.
	CCM ccm.Spec `json:"ccm,omitempty"`
	// Ingress is the ingress controller and its load balancers.
	Ingress ingress.Spec `json:"ingress,omitempty"`
	// Addons are storage, metrics, certificates, autoscaling, backups and access.
	Addons addons.Spec `json:"addons,omitempty"`
}

// Load reads the running stack's configuration. It returns all that it could read along with the
// faults, so that those of the components can be reported with them.
func Load(ctx *pulumi.Context) (File, error) {
	// The context cannot list its keys, and a misspelt one must not go unnoticed.
	var values map[string]string
	if err := json.Unmarshal([]byte(cmp.Or(os.Getenv(pulumi.EnvConfig), "{}")), &values); err != nil {
		return File{}, errors.New("the stack's configuration cannot be read")
	}
	return Decode(ctx.Stack(), values, ctx.IsConfigSecret)
}

// Decode is Load for Pulumi's JSON values, by key.
func Decode(stack string, values map[string]string, isSecret func(key string) bool) (File, error) {
	var (
		file File
		f    config.Faults
		keys []string
	)
	for _, field := range config.Fields(reflect.TypeFor[File]()) {
		key := Namespace + field.Key
		keys = append(keys, key)
		config.Decode(&f, field.Key, values[key], isSecret(key), reflect.ValueOf(&file).Elem().FieldByIndex(field.Index).Addr().Interface())
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		namespace, name, _ := strings.Cut(key, ":")
		ours := namespace+":" == Namespace || slices.Contains(keys, Namespace+name) && config.DidYouMean(namespace+":", []string{Namespace}) != ""
		if ours && !slices.Contains(keys, key) {
			f.UnknownKey(key, key, keys)
		}
	}

	file.Cluster.Name = cmp.Or(file.Cluster.Name, stack)
	file.Cluster.Distribution = cmp.Or(file.Cluster.Distribution, spec.Talos)
	if file.Cluster.KubeProxy == nil {
		file.Cluster.KubeProxy = new(!file.Cilium.IsEnabled())
	}
	return file, f.Err()
}

// Hetzner reads the token and the endpoint from where the hcloud provider does.
func Hetzner(ctx *pulumi.Context) (token, endpoint pulumi.StringOutput) {
	read := func(key, variable string) pulumi.StringOutput {
		value, _ := ctx.GetConfig(key)
		return pulumi.String(cmp.Or(value, os.Getenv(variable))).ToStringOutput()
	}
	return pulumi.ToSecret(read("hcloud:token", "HCLOUD_TOKEN")).(pulumi.StringOutput), read("hcloud:endpoint", "HCLOUD_ENDPOINT")
}
