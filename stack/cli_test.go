package stack

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/common/apitype"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hk8s/hk8s/sandbox/stacktest"
)

const tidy = `config:
  hk8s:cluster:
    distribution: talos
    location: fsn1
    kubernetesVersion: v1.34.3
    talos: {version: v1.12.6}
    budget: 49.90
    controlPlanes:
      cp:
        serverType: cpx22
        count: 1
        labels: {public: "true", example.com/port: "443"}
        annotations:
          note: |
            Zoë's 東京 🚀
            second line
  hk8s:network:
    allow: [203.0.113.7/32]
`

// planned gives the inputs of each resource in a preview.
func planned(t *testing.T, stack *stacktest.Stack) map[string]map[string]any {
	t.Helper()
	var preview struct {
		Steps []struct{ NewState apitype.ResourceV3 }
	}
	require.NoError(t, json.Unmarshal([]byte(stack.Exec("pulumi", "preview", "--json")), &preview))
	inputs := map[string]map[string]any{}
	for _, step := range preview.Steps {
		// The SSH key and the digests of settings follow from a seed, which is new in each first preview.
		r := step.NewState
		delete(r.Inputs, "publicKey")
		if stored, ok := r.Inputs["input"].(map[string]any); ok {
			delete(stored, "settings")
			delete(stored, "patches")
			delete(stored, "keys")
		}
		inputs[string(r.URN)] = r.Inputs
	}
	return inputs
}

func TestThroughTheCLI(t *testing.T) {
	stack := stacktest.New(t, tidy)
	write := func(text string) {
		require.NoError(t, os.WriteFile(filepath.Join(stack.Project, "Pulumi.dev.yaml"), []byte(text), 0o600))
	}
	want := planned(t, stack)
	text, err := json.Marshal(want)
	require.NoError(t, err)
	for _, part := range []string{`"Zoë's 東京 🚀\nsecond line\n"`, `"example.com/port":"443"`, `"v1.34.3"`, `"v1.12.6"`, `"203.0.113.7/32"`, `"budget":49.9`} {
		require.Contains(t, string(text), part)
	}

	write("\ufeff" + strings.NewReplacer(
		"\n", "  \r\n", "|\n", "|\r\n", "🚀\n", "🚀\r\n", "line\n", "line\r\n",
		": talos", ": Talos", "fsn1", `" FSN1 "`, "cpx22", "CPX22", "v1.", "1.", "/32", "", "count: 1", `count: "1"`, `"true"`, "true", `"443"`, "443",
	).Replace(tidy))
	assert.Equal(t, want, planned(t, stack), "typed on Windows")

	write("")
	set := []string{"config", "set-all", "--path"}
	for _, pair := range []string{
		"cluster.location=fsn1", "cluster.kubernetesVersion=1.34.3", "cluster.talos.version=v1.12.6", "network.allow[0]=203.0.113.7",
		"cluster.controlPlanes.cp.serverType=cpx22", "cluster.controlPlanes.cp.count=1", "cluster.controlPlanes.cp.labels.public=true",
		`cluster.controlPlanes.cp.labels["example.com/port"]=443`, "cluster.controlPlanes.cp.annotations.note=Zoë's 東京 🚀\nsecond line\n",
	} {
		set = append(set, "--plaintext", "hk8s:"+pair)
	}
	stack.Exec("pulumi", set...)
	stack.Exec("pulumi", "config", "set", "--path", "hk8s:cluster.budget", "49.90")
	assert.Equal(t, want, planned(t, stack), "set by the CLI")

	stack.SetSecret("cluster.talos.patches[0].machine.tokn", "k7q7-in-a-patch")
	refusal := stack.Fails([]string{"preview"}, "cluster.talos.patches[0]: ", "the reason is withheld")
	assert.NotContains(t, refusal.Output, "k7q7")

	// Linux starts no program with a longer variable, and the manual quotes the message.
	write(tidy + "  hk8s:ccm: {values: {a: " + strings.Repeat("x", 128<<10) + "}}\n")
	stack.Refused("argument list too long")
}
