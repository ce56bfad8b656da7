package talos

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"github.com/siderolabs/talos/pkg/machinery/config"
	configdocuments "github.com/siderolabs/talos/pkg/machinery/config/config"
	"github.com/siderolabs/talos/pkg/machinery/config/configloader"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/nethelpers"
	corev1 "k8s.io/api/core/v1"

	"github.com/hk8s/hk8s/sandbox/nodes/cluster"
	"github.com/hk8s/hk8s/sandbox/nodes/pki"
	"github.com/hk8s/hk8s/sandbox/nodes/plane"
)

// cloudMode is the runtime mode of a node that booted from a cloud image.
type cloudMode struct{}

func (cloudMode) String() string        { return "cloud" }
func (cloudMode) RequiresInstall() bool { return false }
func (cloudMode) InContainer() bool     { return false }

// machineConfig is a validated config. It never changes.
type machineConfig struct {
	config.Provider
	text     string
	warnings []string
}

// parseConfig refuses what this Talos version does not know.
func parseConfig(data []byte, talos semver.Version) (config.Provider, error) {
	provider, err := configloader.NewFromBytes(data)
	if err != nil {
		return nil, err
	}
	since13 := []string{
		"KubeSpanConfig", "EnvironmentConfig", "RoutingRuleConfig", "ImageVerificationConfig",
		"BlackholeRouteConfig", "TCPProbeConfig", "ExternalVolumeConfig", "VRFConfig",
	}
	for _, document := range provider.Documents() {
		if talos.Minor < 13 && slices.Contains(since13, document.Kind()) {
			return nil, fmt.Errorf("%q %q: not registered", document.Kind(), document.APIVersion())
		}
	}
	if name := provider.NetworkHostnameConfig(); name != nil && name.Hostname() == "" && name.AutoHostname() == nethelpers.AutoHostnameKindOff &&
		(talos.Minor == 12 && talos.Patch < 9 || talos.Minor == 13 && talos.Patch < 3) &&
		slices.ContainsFunc(provider.Documents(), func(d configdocuments.Document) bool { return d.Kind() == "HostnameConfig" }) {
		return nil, errors.New("HostnameConfig: either 'auto' or 'hostname' must be set")
	}
	return provider, nil
}

// loadConfig accepts what a node of this Talos version would.
func loadConfig(data []byte, talos semver.Version) (*machineConfig, error) {
	provider, err := parseConfig(data, talos)
	if err != nil {
		return nil, err
	}
	c := &machineConfig{Provider: provider, text: string(data)}
	if c.warnings, err = provider.Validate(cloudMode{}); err != nil || !c.complete() {
		return c, err
	}
	for _, component := range append(c.staticPods(), corev1.Container{Name: "kubelet", Image: c.Machine().Kubelet().Image()}) {
		tag := imageTag(component.Image)
		// Each of Talos 1.12 to 1.14 supports six minors, and 1.12's are 1.30 to 1.35.
		version, invalid := semver.ParseTolerant(tag)
		if invalid != nil || version.Minor < talos.Minor+18 || version.Minor > talos.Minor+23 {
			err = errors.Join(err, fmt.Errorf("%s image is not valid: version of Kubernetes %s is not supported with Talos %s", component.Name, tag, talos))
		}
	}
	return c, err
}

func imageTag(image string) string {
	image, _, _ = strings.Cut(image, "@")
	return image[strings.LastIndex(image, ":")+1:]
}

// complete reports whether a node can leave maintenance with this config, which may be nil.
func (c *machineConfig) complete() bool { return c != nil && c.CompleteForBoot() }

func (c *machineConfig) controlPlane() bool {
	return c.complete() && c.Machine().Type().IsControlPlane()
}

// needsReboot reports whether a running node could not take next. Only the v1alpha1 document matters.
func (c *machineConfig) needsReboot(next *machineConfig) bool {
	return !reflect.DeepEqual(c.bootOnly(), next.bootOnly())
}

func (c *machineConfig) bootOnly() any {
	raw := c.RawV1Alpha1().DeepCopy()
	raw.ConfigDebug, raw.ClusterConfig = nil, nil
	m := raw.MachineConfig
	m.MachineCA, m.MachineAcceptedCAs, m.MachineCertSANs, m.MachineInstall = nil, nil, nil, nil
	m.MachineSysfs, m.MachineSysctls, m.MachineLogging, m.MachineControlPlane = nil, nil, nil, nil
	m.MachineKubelet, m.MachineKernel, m.MachinePods, m.MachineSeccompProfiles = nil, nil, nil, nil
	m.MachineNodeAnnotations, m.MachineNodeLabels, m.MachineNodeTaints = nil, nil, nil
	m.MachineTime, m.MachineNetwork = nil, nil                                         //nolint:staticcheck // deprecated, and still accepted
	m.MachineRegistries.RegistryMirrors, m.MachineRegistries.RegistryConfig = nil, nil //nolint:staticcheck // likewise
	if f := m.MachineFeatures; f != nil {
		f.KubernetesTalosAPIAccessConfig, f.KubePrismSupport, f.HostDNSSupport, f.ImageCacheSupport = nil, nil, nil, nil
		f.FeatureNodeAddressSortAlgorithm = ""
	}
	return raw
}

// staticPods lists the API server first.
func (c *machineConfig) staticPods() []corev1.Container {
	if !c.controlPlane() {
		return nil
	}
	k8s := c.Cluster()
	return []corev1.Container{
		container("kube-apiserver", k8s.APIServer()), container("kube-controller-manager", k8s.ControllerManager()), container("kube-scheduler", k8s.Scheduler()),
	}
}

type component interface {
	Image() string
	ExtraArgs() map[string][]string
	Env() map[string]string
}

func container(name string, from component) corev1.Container {
	result := corev1.Container{Name: name, Image: from.Image()}
	args, env := from.ExtraArgs(), from.Env()
	for _, flag := range slices.Sorted(maps.Keys(args)) {
		result.Args = append(result.Args, "--"+flag+"="+strings.Join(args[flag], ","))
	}
	for _, variable := range slices.Sorted(maps.Keys(env)) {
		result.Env = append(result.Env, corev1.EnvVar{Name: variable, Value: env[variable]})
	}
	return result
}

func (c *machineConfig) controlPlaneTaints() []corev1.Taint {
	if !c.controlPlane() || c.Cluster().ScheduleOnControlPlanes() {
		return nil
	}
	return []corev1.Taint{{Key: constants.LabelNodeRoleControlPlane, Effect: corev1.TaintEffectNoSchedule}}
}

func (c *machineConfig) upkeep(staticPods []corev1.Container) *cluster.Upkeep {
	upkeep := &cluster.Upkeep{
		Labels: map[string]string{}, Annotations: c.Machine().NodeAnnotations(), Taints: c.controlPlaneTaints(),
		Restricted: !c.controlPlane(), StaticPods: staticPods,
	}
	maps.Copy(upkeep.Labels, c.Machine().NodeLabels())
	if c.controlPlane() {
		upkeep.Labels[constants.LabelNodeRoleControlPlane] = ""
	}
	for key, text := range c.Machine().NodeTaints() {
		value, effect, found := strings.Cut(text, ":")
		if !found {
			value, effect = "", text
		}
		upkeep.Taints = append(upkeep.Taints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
	}
	return upkeep
}

// kubelet returns the part of the kubelet's settings that the config alone decides.
func (c *machineConfig) kubelet() (cluster.KubeletConfig, error) {
	kubelet := c.Machine().Kubelet()
	result := cluster.KubeletConfig{
		Version: imageTag(kubelet.Image()), ExternalCloud: c.Cluster().ExternalCloudProvider().Enabled(),
		BuiltinCNI: c.Cluster().Network().CNI().Name() != constants.NoneCNI,
	}
	if prism := c.Machine().Features().KubePrism(); prism.Enabled() {
		result.LocalAPIPorts = append(result.LocalAPIPorts, fmt.Sprint(prism.Port()))
	}
	if c.controlPlane() {
		result.LocalAPIPorts = append(result.LocalAPIPorts, fmt.Sprint(cluster.APIPort))
	}
	taints, err := json.Marshal(kubelet.ExtraConfig()["registerWithTaints"])
	if err := errors.Join(err, json.Unmarshal(taints, &result.Taints)); err != nil {
		return result, fmt.Errorf("kubelet: registerWithTaints: %w", err)
	}
	for flag, values := range kubelet.ExtraArgs() {
		if err := result.SetFlag(flag, strings.Join(values, ",")); err != nil {
			return result, err
		}
	}
	for _, taint := range c.controlPlaneTaints() {
		if !slices.ContainsFunc(result.Taints, func(other corev1.Taint) bool { return other.Key == taint.Key }) {
			result.Taints = append(result.Taints, taint)
		}
	}
	return result, nil
}

const encryptionConfig = `apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources: [{resources: [secrets], providers: [{secretbox: {keys: [{name: key2, secret: "%s"}]}}, {identity: {}}]}]
`

func (c *machineConfig) planeSettings() (plane.Settings, error) {
	k8s := c.Cluster()
	if k8s.AggregatorCA() == nil || k8s.ServiceAccount() == nil {
		return plane.Settings{}, errors.New("the config lacks cluster.aggregatorCA or cluster.serviceAccount")
	}
	managerArgs := k8s.ControllerManager().ExtraArgs()
	settings := plane.Settings{
		ServerCA: c.kubernetesCA(), ClientCA: c.kubernetesCA(), FrontProxyCA: pki.Pair{Cert: k8s.AggregatorCA().Crt, Key: k8s.AggregatorCA().Key},
		ServiceAccountKey: k8s.ServiceAccount().Key, Issuer: k8s.Endpoint().String(),
		PodCIDR: strings.Join(k8s.Network().PodCIDRs(), ","), ServiceCIDR: strings.Join(k8s.Network().ServiceCIDRs(), ","),
		NodeMaskSize:  cmp.Or(slices.Concat(managerArgs["node-cidr-mask-size-ipv4"], managerArgs["node-cidr-mask-size"])...),
		NodePortRange: cmp.Or(k8s.APIServer().ExtraArgs()["service-node-port-range"]...),
	}
	if secret := k8s.SecretboxEncryptionSecret(); secret != "" {
		settings.Encryption = fmt.Appendf(nil, encryptionConfig, secret)
	}
	var err error
	for _, plugin := range k8s.APIServer().AdmissionControl() {
		if plugin.Name() == "PodSecurity" {
			settings.Admission, err = json.Marshal(map[string]any{
				"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration",
				"plugins": []any{map[string]any{"name": plugin.Name(), "configuration": plugin.Configuration()}},
			})
		}
	}
	return settings, err
}
