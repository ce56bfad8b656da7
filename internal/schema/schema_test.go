package schema_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/hk8s/hk8s/internal/golden"
	"github.com/hk8s/hk8s/internal/schema"
)

const root = "../../"

func TestGeneratedFilesAreCurrent(t *testing.T) {
	description, err := schema.Describe(root)
	require.NoError(t, err)
	text, err := description.JSON()
	require.NoError(t, err)
	golden.Assert(t, root+"stack.schema.json", text)
	golden.Assert(t, root+"docs/reference.md", description.Markdown())
}

func TestAKeyNeedsAComment(t *testing.T) {
	_, err := schema.Describe(t.TempDir())
	assert.ErrorContains(t, err, "cluster.PoolSpec.ServerType needs a comment that starts with its name")
}

func validator(t *testing.T) func(text []byte) error {
	t.Helper()
	compiled, err := jsonschema.Compile(root + "stack.schema.json")
	require.NoError(t, err)
	return func(text []byte) error {
		var document any
		require.NoError(t, yaml.Unmarshal(text, &document))
		return compiled.Validate(document)
	}
}

func TestSchemaAcceptsTheStackFiles(t *testing.T) {
	validate := validator(t)
	files, err := filepath.Glob(root + "examples/stacks/*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range append(files, root+"Pulumi.dev.yaml") {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		assert.NoError(t, validate(text), file)
	}
}

func TestSchemaAcceptsWhatPulumiWrites(t *testing.T) {
	assert.NoError(t, validator(t)([]byte(`
encryptionsalt: v1:abc
environment: [shared]
config:
  hcloud:token: {secure: v1:abc}
  other:cluster: {anything: 1}
  hk8s:cluster:
    budget: "49.90"
    workers:
      web: {labels: {public: true, port: 443}}
  hk8s:network:
    allow: [{secure: v1:abc}]
    firewallRules: [{port: 443}]
  hk8s:cilium:
    values: {any: [{secure: v1:abc}, 1.5]}
  hk8s:ingress:
    loadBalancers:
      main:
  hk8s:addons:
    tailscale: {authKey: {secure: v1:abc}}
`)))
}

func TestSchemaRefuses(t *testing.T) {
	validate := validator(t)
	for config, place := range map[string]string{
		`hk8s:clustr: {}`:                                    "hk8s:clustr",
		`hk8s:cluster: {locaton: fsn1}`:                      "locaton",
		`hk8s:cluster: {workers: {web: {cuont: 1}}}`:         "cuont",
		`hk8s:cluster: {controlPlanes: {cp: {autoscale: }}}`: "autoscale",
		`hk8s:cluster: {workers: {web: {count: many}}}`:      "web/count",
		`hk8s:cluster: {kubernetesVersion: 1.30}`:            "kubernetesVersion",
		`hk8s:cluster: {distribution: rke2}`:                 "distribution",
		`hk8s:cluster: {budget: lots}`:                       "budget",
		`hk8s:network: {firewallRules: [{prot: tcp}]}`:       "prot",
		`hk8s:addons: {hcloudToken: {secret: v1:abc}}`:       "hcloudToken",
	} {
		assert.ErrorContains(t, validate([]byte("config:\n  "+config)), place, config)
	}
	assert.ErrorContains(t, validate([]byte("config: {}\nhk8s:addons: {}")), "hk8s:addons", "a key outside config")
}
