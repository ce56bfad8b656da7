package hetzner

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/hk8s/hk8s/internal/config"
)

// Labels that mark what belongs to a cluster.
const (
	ClusterLabel = "hk8s/cluster"
	PoolLabel    = "hk8s/pool"
	RoleLabel    = "hk8s/role"
	// ProtectedLabel is on the servers that a program has given Pulumi's Protect, which a hook cannot see.
	ProtectedLabel = "hk8s/protected"
	// KeptKeyLabel is on the storage volumes that have had the cluster's kept key from the start.
	KeptKeyLabel = "hk8s/kept-key"
	// ReplacesLabel is on a server that healing made, and has the id of the dead one.
	ReplacesLabel = "hk8s/replaces"
	// NodeGroupLabel is the only label that the autoscaler puts on its servers.
	NodeGroupLabel = "hcloud/node-group"
)

// Role is the value of RoleLabel.
type Role string

// The roles of a cluster's servers.
const (
	ControlPlane Role = "control-plane"
	Worker       Role = "worker"
	Gateway      Role = "gateway"
	ImageBuilder Role = "image-builder"
)

// Labels returns the labels that everything of a cluster carries.
func Labels(cluster string) map[string]string { return map[string]string{ClusterLabel: cluster} }

// RoleLabels returns the labels of a server.
func RoleLabels(cluster string, role Role) map[string]string {
	return map[string]string{ClusterLabel: cluster, RoleLabel: string(role)}
}

// NodeGroup is the autoscaler's name for a pool. Groups share one namespace in a project.
func NodeGroup(cluster, pool string) string { return cluster + "-" + pool }

// staticSelector matches a cluster's servers, but for those that the autoscaler made.
func staticSelector(cluster string) string { return Selector(Labels(cluster)) + ",!" + NodeGroupLabel }

// Selector matches whatever has all the labels.
func Selector(labels map[string]string) string {
	var terms []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		terms = append(terms, key+"="+labels[key])
	}
	return strings.Join(terms, ",")
}

// CheckLabels records a fault for each label that breaks the syntax which Hetzner shares with
// Kubernetes, or that has a reserved prefix.
func CheckLabels(f *config.Faults, path string, labels map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		at := config.Key(path, key)
		CheckLabelKey(f, at, key)
		if len(validation.IsValidLabelValue(labels[key])) > 0 {
			f.Add(at, "%q is not a label value; use up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end", labels[key])
		}
	}
}

// CheckLabelKey records a fault unless key can name a label, annotation or taint of the user's.
func CheckLabelKey(f *config.Faults, path, key string) {
	if len(validation.IsQualifiedName(key)) > 0 {
		f.Add(path, "%q is not a valid key; use a name of up to 63 letters, digits, '-', '_' and '.', with an optional prefix such as example.com/", key)
	}
	for _, prefix := range []string{"hk8s/", "hcloud/", "hetzner.cloud/"} {
		if strings.HasPrefix(key, prefix) {
			f.Add(path, "the prefix %s is reserved", prefix)
		}
	}
}

// CheckName records a fault unless name can be part of a host name and of a label.
func CheckName(f *config.Faults, path, name string) bool {
	if len(validation.IsDNS1123Label(name)) > 0 {
		f.Add(path, "%q is not a valid name; use up to 63 lower-case letters, digits and '-', with a letter or digit at each end", name)
		return false
	}
	return true
}

// CheckSameName records a fault when a cluster's name has changed, as it also does with its stack's.
func CheckSameName(f *config.Faults, old, now string) {
	if old != now {
		f.Add("cluster.name", "cannot change from %s to %s; set cluster.name to %[1]s, as you also have to after `pulumi stack rename`, "+
			"or build a new cluster in a new stack and move the workloads to it", old, now)
	}
}

// CheckFirewallIDs records a fault unless the ids fit on a server beside the cluster's own firewall.
func CheckFirewallIDs(f *config.Faults, path string, ids []int) {
	if !f.Limit(path, len(ids), 4) {
		return
	}
	for i, id := range ids {
		if id <= 0 {
			f.Add(config.Index(path, i), "%d is not an id", id)
		}
	}
}
