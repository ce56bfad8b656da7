package k3s

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// stage is how far the last rotation of the key of Secrets got.
type stage string

const (
	stageStart    stage = "start"
	stagePrepare  stage = "prepare"
	stageRotate   stage = "rotate"
	stageActive   stage = "reencrypt_active"
	stageFinished stage = "reencrypt_finished"

	encryptionAnnotation = "k3s.io/encryption-config-hash"
	// reencryptionTime is long enough for the caller of `reencrypt` to see that it has not finished.
	reencryptionTime = 500 * time.Millisecond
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

// encryptionKeys returns the keys, of which the first encrypts and all decrypt. There are none without encryption.
func (s secrets) encryptionKeys() []encryptionKey {
	var config encryptionConfig
	if json.Unmarshal([]byte(s[encryptionFile].Content), &config) == nil && len(config.Resources) > 0 && len(config.Resources[0].Providers) > 0 {
		for _, provider := range config.Resources[0].Providers[0] {
			return provider.Keys
		}
	}
	return nil
}

func (p *Process) encryptionProvider() string {
	return cmp.Or(p.config.get("secrets-encryption-provider"), "aescbc")
}

func (p *Process) newEncryptionKey(suffix string) encryptionKey {
	secret := sha256.Sum256([]byte(rand.Text()))
	return encryptionKey{Name: p.encryptionProvider() + "key" + suffix, Secret: base64.StdEncoding.EncodeToString(secret[:])}
}

// nextEncryptionKey is named for a later second than the active key, as a real rotation takes longer than one.
func (p *Process) nextEncryptionKey(active encryptionKey) encryptionKey {
	at := time.Now().UTC()
	_, made, _ := strings.Cut(active.Name, "key-")
	if last, err := time.Parse(time.RFC3339, made); err == nil && at.Before(last.Add(time.Second)) {
		at = last.Add(time.Second)
	}
	return p.newEncryptionKey("-" + at.Format(time.RFC3339))
}

func (p *Process) writeEncryptionKeys(reached stage, keys ...encryptionKey) error {
	text, err := json.Marshal(encryptionConfig{Kind: "EncryptionConfiguration", APIVersion: "apiserver.config.k8s.io/v1", Resources: []encryptedResources{{
		Resources: []string{"secrets"}, Providers: []map[string]keyList{{p.encryptionProvider(): {Keys: keys}}, {"identity": {}}},
	}}})
	return errors.Join(err, p.write(encryptionFile, string(text)), p.write(encryptionStateFile, fmt.Sprintf("%s-%x", reached, sha256.Sum256(text))))
}

// encryptionStatus is what `k3s secrets-encrypt status --output json` prints.
type encryptionStatus struct {
	Stage        stage    `json:"stage"`
	ActiveKey    string   `json:"activekey"`
	Enable       bool     `json:"enable,omitempty"`
	HashMatch    bool     `json:"hashmatch,omitempty"`
	HashError    string   `json:"hasherror,omitempty"`
	InactiveKeys []string `json:"inactivekeys,omitempty"`
}

func (k encryptionKey) label() string {
	if strings.HasPrefix(k.Name, "secretbox") {
		return "XSalsa20-POLY1305 " + k.Name
	}
	return "AES-CBC " + k.Name
}

func (p *Process) encryptionStatus() encryptionStatus {
	keys := p.secretsOnDisk().encryptionKeys()
	if len(keys) == 0 {
		return encryptionStatus{}
	}
	reached, _, _ := strings.Cut(p.encryptionState, "-")
	status := encryptionStatus{Stage: stage(reached), ActiveKey: keys[0].label(), Enable: true, HashMatch: true}
	for _, key := range keys[1:] {
		status.InactiveKeys = append(status.InactiveKeys, key.label())
	}
	for other := range p.members() {
		if other.encryptionState != "" && other.encryptionState != p.encryptionState {
			status.HashMatch, status.HashError = false, fmt.Sprintf("hash does not match between %s and %s", p.node.Name, other.server.Name)
		}
	}
	return status
}

// keysAt returns this server's keys, if all servers have the same, and are at one of these stages.
func (p *Process) keysAt(stages ...stage) ([]encryptionKey, error) {
	status := p.encryptionStatus()
	if !status.HashMatch {
		return nil, errors.New(cmp.Or(status.HashError, "Secrets are not encrypted"))
	}
	if !slices.Contains(stages, status.Stage) {
		return nil, fmt.Errorf("incorrect stage: %s found on node %s", status.Stage, p.node.Name)
	}
	return p.secretsOnDisk().encryptionKeys(), nil
}

// keysForStep is keysAt for the three commands that rotate a key step by step.
func (p *Process) keysForStep(command string, stages ...stage) ([]encryptionKey, error) {
	keys, err := p.keysAt(stages...)
	if err == nil && p.encryptionProvider() == "secretbox" {
		return nil, fmt.Errorf("%s does not support secretbox key type, use rotate-keys instead", command)
	}
	return keys, err
}

// prepareEncryptionKey adds a key that only decrypts.
func (p *Process) prepareEncryptionKey() error {
	keys, err := p.keysForStep("prepare", stageStart, stageFinished)
	if err != nil {
		return err
	}
	return p.reachStage(stagePrepare, p.store.secretsKeys, append(keys, p.nextEncryptionKey(keys[0]))...)
}

// promoteEncryptionKey has the last key encrypt.
func (p *Process) promoteEncryptionKey() error {
	keys, err := p.keysForStep("rotate", stagePrepare)
	if err != nil {
		return err
	}
	last := len(keys) - 1
	return p.reachStage(stageRotate, keys, slices.Concat(keys[last:], keys[:last])...)
}

// startReencryption returns at once. Its stage is on no disk, so a server that restarts meanwhile is back at the one before.
func (p *Process) startReencryption() error {
	keys, err := p.keysForStep("reencrypt", stageRotate)
	if err != nil {
		return err
	}
	p.announceEncryption(string(stageActive) + strings.TrimPrefix(p.encryptionState, string(stageRotate)))
	p.server.After(reencryptionTime, func() {
		if p.running != p {
			return
		}
		if err := p.reachStage(stageFinished, keys[:1], keys[0]); err != nil {
			p.server.Logf("k3s secrets-encrypt reencrypt: %v", err)
		}
	})
	return nil
}

// rotateEncryptionKey leaves this server alone with the new key, until the others restart.
func (p *Process) rotateEncryptionKey() error {
	keys, err := p.keysAt(stageStart, stageFinished)
	if err != nil {
		return err
	}
	next := p.nextEncryptionKey(keys[0])
	return p.reachStage(stageFinished, []encryptionKey{next}, next)
}

// reachStage gives keys to this server, whose API reloads them, and to the datastore, which the others read as they
// start. From then on Secrets are stored with those inUse.
func (p *Process) reachStage(reached stage, inUse []encryptionKey, keys ...encryptionKey) error {
	if err := p.writeEncryptionKeys(reached, keys...); err != nil {
		return err
	}
	onDisk := p.secretsOnDisk()
	p.secretsKeys, p.store.secretsKeys = keys, inUse
	p.announceEncryption(onDisk[encryptionStateFile].Content)
	return p.save(onDisk, p.password, p.password)
}

// announceEncryption sets the Node's annotation.
func (p *Process) announceEncryption(state string) {
	p.encryptionState = state
	p.upkeep = p.serverUpkeep()
	p.world.Changed.Notify()
}
