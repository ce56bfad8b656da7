package cluster

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hk8s/hk8s/internal/remote"
)

// storedInputs has one of each type that state holds.
type storedInputs struct {
	Defaults defaults
	Secrets  secrets
	Guard    accepted
	Sweep    swept
	Image    imageState
	Gateway  gatewayState
	Forward  forwardState
	Pools    poolsState
	Reached  reachedState
	File     fileState
	Ready    readyState
}

// The file is what format 1 stores. It is never recorded again: a later format adds its own, and a migration.
func TestFormat1StillOpensWhole(t *testing.T) {
	text, err := os.ReadFile("testdata/format-1.json")
	require.NoError(t, err)
	var stored storedInputs
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	require.NoError(t, decoder.Decode(&stored))
	assert.JSONEq(t, string(text), string(indented(t, stored)))
}

// A new digest makes every cluster's steps run on the first `up` after hk8s is upgraded.
func TestSettingsDigestsAreStable(t *testing.T) {
	for distribution, want := range map[string]string{"talos": "84808a80fdd8f013", "k3s": "e83deaed1e6b1efd"} {
		p := planOf(t, threeControlPlanes+"distribution: "+distribution)
		settings, err := json.Marshal(p.distribution().settings(p.pools[0], facts{seed: "seed"}))
		require.NoError(t, err)
		assert.Equal(t, want, remote.Seed("seed").Digest(settings), "%s", settings)
	}
}
