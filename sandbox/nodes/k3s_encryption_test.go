package nodes_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const secretsEncrypt = "k3s secrets-encrypt "

func TestK3sRotatesTheKeyOfSecretsStepByStep(t *testing.T) {
	r := newK3sRig(t)
	first, second, third := r.servers[0], r.servers[1], r.servers[2]
	serverCA, clientCA := first.authority("server-ca"), first.authority("client-ca")
	allReadSecrets := func(when string) {
		for _, s := range r.servers {
			assert.NoError(t, errorOf(r.kube(s.Machine, serverCA, clientCA).Secrets("default").List(r.ctx, metav1.ListOptions{})), "%s %s", s.Name, when)
		}
	}
	restartOthers := func(stage, next string) {
		allReadSecrets("after " + stage)
		r.restart(second)
		first.refuses(secretsEncrypt+next, "hash does not match")
		r.restart(third)
		assert.Equal(t, first.encryptionStatus(), third.encryptionStatus())
		assert.Equal(t, stage, third.encryptionStatus()["stage"])
		allReadSecrets("restarted after " + stage)
	}

	first.refuses(secretsEncrypt+"rotate", "incorrect stage: start")
	first.run(secretsEncrypt + "prepare")
	restartOthers("prepare", "rotate")
	prepared := first.encryptionStatus()
	assert.Equal(t, "AES-CBC aescbckey", prepared["activekey"])
	require.Len(t, prepared["inactivekeys"], 1)
	for _, command := range []string{"prepare", "reencrypt", "rotate-keys"} {
		first.refuses(secretsEncrypt+command, "incorrect stage: prepare")
	}

	first.run(secretsEncrypt + "rotate")
	restartOthers("rotate", "reencrypt")
	rotated := first.encryptionStatus()
	assert.Equal(t, prepared["inactivekeys"], []any{rotated["activekey"]})
	assert.Equal(t, []any{"AES-CBC aescbckey"}, rotated["inactivekeys"])

	first.run(secretsEncrypt + "reencrypt")
	r.until("the Secrets to be encrypted anew", func() error { return contains(fmt.Sprint(first.encryptionStatus()), "reencrypt_finished") })
	restartOthers("reencrypt_finished", "prepare")
	assert.Equal(t, map[string]any{"stage": "reencrypt_finished", "activekey": rotated["activekey"], "enable": true, "hashmatch": true}, first.encryptionStatus())
	second.run(secretsEncrypt + "prepare")
}

func TestK3sRotatesASecretboxKeyOnlyAtOnce(t *testing.T) {
	s := newUbuntuRig(t).ubuntu("cp-1", true, "true")
	s.k3s("server", "cluster-init: true\nsecrets-encryption: true\nsecrets-encryption-provider: secretbox")
	s.run("systemctl start k3s")
	s.refuses(secretsEncrypt+"prepare", "prepare does not support secretbox")
	s.run(secretsEncrypt + "rotate-keys")
	assert.Contains(t, s.encryptionStatus()["activekey"], "XSalsa20-POLY1305 secretboxkey-")
}
