package talos

import (
	"strings"
	"testing"

	"github.com/siderolabs/talos/pkg/machinery/config/configloader"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const unsealed = `version: v1alpha1
machine:
  type: worker
  token: secret
  certSANs: [a, b]
  files: [{path: /var/a, op: create, content: a, permissions: 420}]
  install: {disk: /dev/sda, wipe: false}
---
apiVersion: v1alpha1
kind: LinkConfig
name: eth1
mtu: 1450
`

func sealsOf(t *testing.T, text string) (has, should string) {
	t.Helper()
	all, err := parseValues([]byte(text))
	require.NoError(t, err)
	return all.seals()
}

// Nodes keep their seals, so another digest would show every one of them as edited.
func TestTheDigestOfAConfigIsReleased(t *testing.T) {
	has, should := sealsOf(t, unsealed)
	assert.Empty(t, has)
	assert.Equal(t, "eb997211d85f6d428fcf1a53603ac095", should)
}

func TestOnlyAnEditChangesTheDigest(t *testing.T) {
	_, before := sealsOf(t, unsealed)
	for _, c := range []struct {
		old, now string
		edit     bool
	}{
		{"  type: worker\n  token: secret", "  # A comment.\n  token:   'secret'\n\n  type: worker", false},
		{"[a, b]", "\n    - a\n    - b", false},
		{"op: create, content: a", "content: a, op: create", false},
		{"machine:", "machine:\n  ca: null\n  acceptedCAs: []\n  network: {}", false},
		{"machine:", "machine:\n  nodeAnnotations: {" + sealAnnotation + ": any}", false},
		{"machine:", "machine:\n  nodeAnnotations: {other: any}", true},
		{"machine:", "machine:\n  nodeLabels: {node-role.kubernetes.io/worker: ''}", true},
		{"disk: /dev/sda", "disk: /dev/sda, image: ''", false},
		{"secret", "other", true},
		{"[a, b]", "[a]", true},
		{"content: a", "content: b", true},
		{"wipe: false", "wipe: true", true},
		{"  token: secret\n", "", true},
		{"1450", "1400", true},
		{"eth1", "eth2", true},
		{"---", "---\nkind: HostnameConfig\n---", true},
	} {
		require.Contains(t, unsealed, c.old)
		_, after := sealsOf(t, strings.Replace(unsealed, c.old, c.now, 1))
		assert.Equal(t, c.edit, after != before, "%q to %q", c.old, c.now)
	}
}

func TestASealedConfigHasItsOwnDigest(t *testing.T) {
	provider, err := configloader.NewFromBytes([]byte(unsealed))
	require.NoError(t, err)
	text, err := seal(provider)
	require.NoError(t, err)
	has, should := sealsOf(t, string(text))
	assert.Equal(t, should, has)
	has, should = sealsOf(t, strings.Replace(string(text), "/dev/sda", "/dev/sdb", 1))
	assert.NotEqual(t, should, has)
}
