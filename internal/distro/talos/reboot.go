package talos

import (
	"path"
	"reflect"
	"regexp"
	"slices"

	machineconfig "github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/configloader"

	"github.com/hk8s/hk8s/internal/version"
	"github.com/hk8s/hk8s/spec"
)

// The paths that Talos stores at once, and acts on only as it boots. Up to 1.13 its dry run asks for a reboot
// for those under machine, and from 1.14 for none.
var (
	readAtBoot = regexp.MustCompile(`^(TrustedRootsConfig|EnvironmentConfig|` +
		`machine\.(token|files|env|udev|disks|systemDiskEncryption|baseRuntimeSpecOverrides|features\.diskQuotaSupport))\b`)
	etcdSettings   = regexp.MustCompile(`^cluster\.etcd\.(image|extraArgs|subnet|advertisedSubnets|listenSubnets)\b`)
	registryLogins = regexp.MustCompile(`^(RegistryAuthConfig/|machine\.registries\.config\..+\.auth\.)`)
	volumeKeys     = regexp.MustCompile(`^\w*VolumeConfig/.+\.encryption\.keys$`)
)

// needsReboot reports whether a node that runs a config would leave a part of the next without effect.
func needsReboot(talos version.Version, running machineconfig.Provider, text []byte) (bool, error) {
	provider, err := configloader.NewFromBytes(text)
	if err != nil {
		return false, err
	}
	next, err := valuesOf(provider)
	if err != nil {
		return false, err
	}
	now, err := valuesOf(running)
	return slices.ContainsFunc(now.changed(next), func(path string) bool {
		switch {
		case etcdSettings.MatchString(path):
			return running.Machine().Type().IsControlPlane()
		case registryLogins.MatchString(path): // Later ones restart containerd.
			return talos.MinorsAfter("v1.13.0") <= 0
		case path == "machine.kernel.modules": // Talos loads modules, and never unloads one.
			return loses(now[path], next[path])
		case volumeKeys.MatchString(path):
			return now[path] != nil && next[path] != nil && !onlyGainsVolumeKey(path, now[path], next[path])
		}
		return readAtBoot.MatchString(path)
	}), err
}

// onlyGainsVolumeKey tells the change that comes with an upgrade of hk8s, which must reboot nothing. That key
// waits for the next reboot, and Status.VolumeBound guards the volume until then.
func onlyGainsVolumeKey(at string, keys, next any) bool {
	others := slices.DeleteFunc(slices.Clone(items(next)), func(key any) bool {
		fields, _ := key.(object)
		return fields["slot"] == volumeKeySlot
	})
	return at == "UserVolumeConfig/"+path.Base(spec.StoragePath)+".encryption.keys" && reflect.DeepEqual(items(keys), others)
}
