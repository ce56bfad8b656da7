package talos

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"

	machineconfig "github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"
)

// sealAnnotation holds a digest of the rest of a node's config, by which an edit shows without a rendering
// to compare with. The way to that digest is released, as nodes keep the seals of earlier releases.
const sealAnnotation = "hk8s/config-digest"

// freeKey matches the paths in maps whose keys the user chooses, where an empty value says something.
var freeKey = regexp.MustCompile(`\.(nodeLabels|nodeAnnotations|nodeTaints|extraArgs|env|sysctls)\.`)

// seal encodes a config for a node.
func seal(provider machineconfig.Provider) ([]byte, error) {
	all, err := valuesOf(provider)
	if err != nil {
		return nil, err
	}
	_, digest := all.seals()
	provider, err = provider.PatchV1Alpha1(func(config *v1alpha1.Config) error {
		if config.MachineConfig.MachineNodeAnnotations == nil {
			config.MachineConfig.MachineNodeAnnotations = map[string]string{}
		}
		config.MachineConfig.MachineNodeAnnotations[sealAnnotation] = digest
		return nil
	})
	if err != nil {
		return nil, err
	}
	return encode(provider)
}

// seals gives the seal that a config has, if any, and the one that it should. Neither depends on its layout
// or comments, nor on the empty values that encoders differ in.
func (v values) seals() (has, should string) {
	const path = "machine.nodeAnnotations." + sealAnnotation
	has, _ = v[path].(string)
	rest := map[string]string{}
	for key, value := range v {
		if text := fmt.Sprint(value); key != path && value != nil && (text != "" || freeKey.MatchString(key)) && text != "[]" {
			rest[key] = text
		}
	}
	text, _ := json.Marshal(rest) // Cannot fail for strings.
	return has, fmt.Sprintf("%x", sha256.Sum256(text))[:32]
}
