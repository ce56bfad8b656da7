package k3s

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
)

// stage is how far the last rotation of the key of Secrets got. Rotations take no time here.
type stage string

const (
	stageStart    stage = "start"
	stageFinished stage = "reencrypt_finished"

	encryptionAnnotation = "k3s.io/encryption-config-hash"
)

type encryptionKey struct {
	Name   string `json:"name"`
	Secret string `json:"secret"`
}

type keyList struct {
	Keys []encryptionKey `json:"keys,omitempty"`
}

type encryptedResources struct {
	Resources []string             `json:"resources"`
	Providers []map[string]keyList `json:"providers"`
}

// encryptionConfig is the content of encryptionFile.
type encryptionConfig struct {
	Kind       string               `json:"kind"`
	APIVersion string               `json:"apiVersion"`
	Resources  []encryptedResources `json:"resources"`
}

// encryptionKey returns the active key, which is zero without encryption.
func (s secrets) encryptionKey() encryptionKey {
	var config encryptionConfig
	if json.Unmarshal([]byte(s[encryptionFile].Content), &config) == nil && len(config.Resources) > 0 && len(config.Resources[0].Providers) > 0 {
		for _, provider := range config.Resources[0].Providers[0] {
			if len(provider.Keys) > 0 {
				return provider.Keys[0]
			}
		}
	}
	return encryptionKey{}
}

func (p *Process) writeEncryptionKey(suffix string, reached stage) error {
	provider := cmp.Or(p.config.get("secrets-encryption-provider"), "aescbc")
	secret := sha256.Sum256([]byte(rand.Text()))
	key := encryptionKey{Name: provider + "key" + suffix, Secret: base64.StdEncoding.EncodeToString(secret[:])}
	text, err := json.Marshal(encryptionConfig{Kind: "EncryptionConfiguration", APIVersion: "apiserver.config.k8s.io/v1", Resources: []encryptedResources{{
		Resources: []string{"secrets"}, Providers: []map[string]keyList{{provider: {Keys: []encryptionKey{key}}}, {"identity": {}}},
	}}})
	return errors.Join(err, p.write(encryptionFile, string(text)), p.write(encryptionStateFile, fmt.Sprintf("%s-%x", reached, sha256.Sum256(text))))
}

// encryptionStatus is what `k3s secrets-encrypt status --output json` prints.
type encryptionStatus struct {
	Stage     stage  `json:"stage"`
	ActiveKey string `json:"activekey"`
	Enable    bool   `json:"enable,omitempty"`
	HashMatch bool   `json:"hashmatch,omitempty"`
	HashError string `json:"hasherror,omitempty"`
}

func (p *Process) encryptionStatus() encryptionStatus {
	name := p.secretsOnDisk().encryptionKey().Name
	if name == "" {
		return encryptionStatus{}
	}
	reached, _, _ := strings.Cut(p.encryptionState, "-")
	status := encryptionStatus{Stage: stage(reached), ActiveKey: "AES-CBC " + name, Enable: true, HashMatch: true}
	if strings.HasPrefix(name, "secretbox") {
		status.ActiveKey = "XSalsa20-POLY1305 " + name
	}
	for other := range p.members() {
		if other.encryptionState != "" && other.encryptionState != p.encryptionState {
			status.HashMatch, status.HashError = false, fmt.Sprintf("hash does not match between %s and %s", p.node.Name, other.server.Name)
		}
	}
	return status
}

// rotateEncryptionKey leaves this server alone with the new key, until the others restart.
func (p *Process) rotateEncryptionKey() error {
	status := p.encryptionStatus()
	if !status.HashMatch {
		return errors.New(cmp.Or(status.HashError, "Secrets are not encrypted"))
	}
	// A real rotation takes longer than the second that tells two names apart.
	at := time.Now().UTC()
	_, made, _ := strings.Cut(status.ActiveKey, "key-")
	if last, err := time.Parse(time.RFC3339, made); err == nil && at.Before(last.Add(time.Second)) {
		at = last.Add(time.Second)
	}
	if err := p.writeEncryptionKey("-"+at.Format(time.RFC3339), stageFinished); err != nil {
		return err
	}
	onDisk := p.secretsOnDisk()
	p.secretsKey, p.store.secretsKey = onDisk.encryptionKey(), onDisk.encryptionKey()
	p.encryptionState = onDisk[encryptionStateFile].Content
	p.upkeep = p.serverUpkeep()
	p.world.Changed.Notify()
	return p.save(onDisk, p.password, p.password)
}
