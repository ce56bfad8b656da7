package spec

// NodeNeeds is what add-ons need from the nodes. The cluster turns it into Talos or k3s configuration.
type NodeNeeds struct {
	// APIServerArgs are extra flags of the API server, without the leading dashes.
	APIServerArgs map[string]string `json:"apiServerArgs,omitempty"`
	// KubeletArgs are extra flags of the kubelet, without the leading dashes.
	KubeletArgs map[string]string `json:"kubeletArgs,omitempty"`
	// Registries are image mirrors and credentials, by the host of the upstream registry.
	Registries map[string]Registry `json:"registries,omitempty"`
	// TailscaleAuthKey joins every node to a tailnet.
	TailscaleAuthKey Secret `json:"tailscaleAuthKey,omitempty"`
	// Storage prepares the nodes for Longhorn.
	Storage *StorageNeeds `json:"storage,omitempty"`
	// KubeletServingCertificates makes Talos kubelets request certificates from the cluster's CA.
	// Something in the cluster has to approve the requests.
	KubeletServingCertificates bool `json:"kubeletServingCertificates,omitempty"`
	// TalosAPIRoles are the Talos API roles that pods in kube-system may ask for.
	TalosAPIRoles []string `json:"talosAPIRoles,omitempty"`
	// Snapshots makes k3s servers upload etcd snapshots.
	Snapshots *SnapshotNeeds `json:"snapshots,omitempty"`
	// OSUpdates turns on unattended upgrades on Ubuntu. They never reboot by themselves.
	OSUpdates bool `json:"osUpdates,omitempty"`
	// PatchUpgrades says that a controller upgrades k3s within its minor. A newer patch is then left
	// alone, and each Node carries the label hk8s/minor, such as v1.35, for the controller to select.
	PatchUpgrades bool `json:"patchUpgrades,omitempty"`
}

// Registry says where the images of one registry come from.
type Registry struct {
	// Mirrors are URLs that are tried in order, before the registry itself.
	Mirrors []string `json:"mirrors,omitempty" clean:"trim"`
	// Username logs in to the mirrors, or to the registry itself when there are none.
	Username string `json:"username,omitempty" clean:"trim"`
	// Password goes with username.
	Password Secret `json:"password,omitempty"`
}

// StoragePath is where nodes keep Longhorn's data.
const StoragePath = "/var/mnt/longhorn"

// StorageNeeds gives every node iSCSI and StoragePath.
type StorageNeeds struct {
	// Pools hold replicas: their Nodes get the label node.longhorn.io/create-default-disk=true.
	Pools []string `json:"pools,omitempty"`
	// Volumes gives each node of a static pool a Hetzner volume of so many GB, mounted at StoragePath.
	Volumes map[string]int `json:"volumes,omitempty"`
}

// SnapshotNeeds schedules the etcd snapshots of k3s.
type SnapshotNeeds struct {
	// Schedule is a cron expression.
	Schedule string `json:"schedule"`
	// Retention is how many snapshots each server keeps.
	Retention int `json:"retention"`
	// SecretName names the Secret in kube-system that holds the S3 settings.
	SecretName string `json:"secretName"`
}
