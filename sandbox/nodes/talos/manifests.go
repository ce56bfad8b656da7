package talos

import (
	"fmt"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// coreDNS has no pods, which would only slow every drain.
const coreDNS = `apiVersion: v1
kind: ConfigMap
metadata: {name: coredns, namespace: kube-system}
data: {Corefile: "kubernetes %s"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system}
spec:
  replicas: 0
  selector: {matchLabels: {k8s-app: kube-dns}}
  template:
    metadata: {labels: {k8s-app: kube-dns}}
    spec: {containers: [{name: coredns, image: %q}]}
`

const kubeProxy = `apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kube-proxy, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: kube-proxy}}
  template:
    metadata: {labels: {k8s-app: kube-proxy}}
    spec: {hostNetwork: true, tolerations: [{operator: Exists}], containers: [{name: kube-proxy, image: %q}]}
`

const bootstrapToken = `apiVersion: v1
kind: Secret
metadata: {name: bootstrap-token-%[1]s, namespace: kube-system}
type: bootstrap.kubernetes.io/token
stringData: {token-id: %[1]q, token-secret: %[2]q, usage-bootstrap-authentication: "true", auth-extra-groups: "system:bootstrappers:nodes"}
`

const nodeBootstrap = `apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: system-bootstrap-node-bootstrapper}
subjects: [{kind: Group, name: "system:bootstrappers:nodes", apiGroup: rbac.authorization.k8s.io}]
roleRef: {kind: ClusterRole, name: "system:node-bootstrapper", apiGroup: rbac.authorization.k8s.io}
`

const serviceAccountCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: serviceaccounts.talos.dev}
spec:
  group: talos.dev
  scope: Namespaced
  names: {kind: ServiceAccount, plural: serviceaccounts, singular: serviceaccount, shortNames: [tsa]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, properties: {roles: {type: array, items: {type: string}}}}
            status: {type: object, properties: {failureReason: {type: string}}}
`

// manifests are some of those that a control plane renders, by Talos's names.
func (n *Node) manifests() (all []*k8s.Manifest) {
	if !n.active.controlPlane() {
		return nil
	}
	add := func(id, text string) {
		manifest := k8s.NewManifest(k8s.ControlPlaneNamespaceName, id)
		for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
			var object map[string]any
			if decoder.Decode(&object) != nil {
				break
			}
			if len(object) > 0 {
				manifest.TypedSpec().Items = append(manifest.TypedSpec().Items, k8s.SingleManifest{Object: object})
			}
		}
		all = append(all, manifest)
	}
	cluster := n.active.Cluster()
	add("00-kubelet-bootstrapping-token", fmt.Sprintf(bootstrapToken, cluster.Token().ID(), cluster.Token().Secret()))
	add("01-csr-node-bootstrap", nodeBootstrap)
	if cluster.Proxy().Enabled() {
		add("10-kube-proxy", fmt.Sprintf(kubeProxy, cluster.Proxy().Image()))
	}
	if cluster.CoreDNS().Enabled() {
		image := cluster.CoreDNS().Image()
		if n.version.Minor < 13 { // Machinery has the default of 1.13.
			image = strings.Replace(image, constants.DefaultCoreDNSVersion, "v1.14.2", 1)
		}
		add("11-core-dns", fmt.Sprintf(coreDNS, cluster.Network().DNSDomain(), image))
	}
	if n.active.Machine().Features().KubernetesTalosAPIAccess().Enabled() {
		add("13-talos-service-account-crd", serviceAccountCRD)
	}
	for _, inline := range cluster.InlineManifests() {
		add("99-"+inline.Name(), inline.Contents())
	}
	return all
}

// createManifests creates what is missing, and like Talos updates nothing. From 1.13 that is a server-side apply.
func (n *Node) createManifests() {
	var objects []unstructured.Unstructured
	serverSide := n.version.Minor >= 13
	for _, manifest := range n.manifests() {
		for _, item := range manifest.TypedSpec().Items {
			if serverSide {
				_ = unstructured.SetNestedField(item.Object, constants.KubernetesBootstrapManifestsInventoryName, "metadata", "annotations", "config.k8s.io/owning-inventory")
			}
			objects = append(objects, unstructured.Unstructured{Object: item.Object})
		}
	}
	n.member.Cluster.CreateMissing(objects, constants.KubernetesFieldManagerName, serverSide)
}
