package k3s

import (
	"encoding/pem"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hk8s/hk8s/internal/pki"
	"github.com/hk8s/hk8s/internal/plan"
	"github.com/hk8s/hk8s/internal/state"
)

func TestServiceKeysOfEachPass(t *testing.T) {
	key := func(text string) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: []byte(text)}))
	}
	old, next := key("old"), key("next")
	for pass, want := range map[plan.PassName]string{trustPass: old + next, tokensPass: next + old, signPass: next + old, revokePass: next} {
		// A pass that is repeated finds its own result on the disk.
		for _, onDisk := range []string{old, old + next, next + old, want} {
			got, err := serviceKeys(onDisk, next, pass)
			assert.NoError(t, err, pass)
			assert.Equal(t, want, got, pass)
		}
	}
	_, err := serviceKeys("", next, trustPass)
	assert.ErrorContains(t, err, "service.key")
}

func TestSecretsOfEachPass(t *testing.T) {
	named := func(name string) *Secrets {
		s := &Secrets{ServerPassword: name, AgentPassword: name}
		for _, ca := range s.authorities() {
			*ca.Authority = pki.Authority{Cert: name + ca.file, Key: name + ca.file}
		}
		return s
	}
	old, next := named("old"), named("next")
	assert.Equal(t, old, secretsDuring(old, nil))
	// Each has the CAs in a file, of which the first signs, and whose passwords count.
	want := map[plan.PassName][2]string{
		trustPass: {"old next", "old"}, tokensPass: {"old next", "old"}, signPass: {"next old", "old"}, revokePass: {"next", "old"},
		passwordsPass: {"next", "next"}, addKeyPass: {"next", "next"}, useKeyPass: {"next", "next"}, dropKeyPass: {"next", "next"},
	}
	passes := Distribution{}.rotationTraits().Passes
	require.Len(t, passes, len(want))
	for _, pass := range passes {
		during := secretsDuring(old, &plan.Rotation{Pass: pass, Secrets: state.Secrets{K3s: (*state.K3sSecrets)(next)}})
		trusted, passwords := strings.Fields(want[pass.Name][0]), want[pass.Name][1]
		for _, ca := range during.authorities() {
			assert.Equal(t, pki.Authority{Cert: strings.Join(trusted, ca.file) + ca.file, Key: trusted[0] + ca.file}, *ca.Authority, pass.Name)
		}
		assert.Equal(t, []string{passwords, passwords}, []string{during.ServerPassword, during.AgentPassword}, pass.Name)
	}
	assert.Equal(t, []*Secrets{named("old"), named("next")}, []*Secrets{old, next}, "those that are kept stay as they are")
}
