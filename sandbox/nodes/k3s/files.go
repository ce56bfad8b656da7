package k3s

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/hk8s/hk8s/sandbox/nodes/jail"
	"github.com/hk8s/hk8s/sandbox/nodes/pki"
)

const serverFolder = "/var/lib/rancher/k3s/server"

// fileName is a path within serverFolder.
type fileName string

const (
	serviceKeyFile      fileName = "tls/service.key"
	passwdFile          fileName = "cred/passwd"
	ipsecFile           fileName = "cred/ipsec.psk"
	encryptionFile      fileName = "cred/encryption-config.json"
	encryptionStateFile fileName = "cred/encryption-state.json"

	// These are each server's own.
	regenerateFile fileName = "tls/dynamic-cert-regenerate"
	tokenFile      fileName = "token"
	agentTokenFile fileName = "agent-token"
)

func (f fileName) path() string { return path.Join(serverFolder, string(f)) }

// authority is one of the five CAs. The first certificate in its file signs, and all are trusted.
type authority string

const (
	serverCA     authority = "server-ca"
	clientCA     authority = "client-ca"
	proxyCA      authority = "request-header-ca"
	etcdPeerCA   authority = "etcd/peer-ca"
	etcdServerCA authority = "etcd/server-ca"
)

func authorities() []authority {
	return []authority{serverCA, clientCA, proxyCA, etcdPeerCA, etcdServerCA}
}

func (a authority) certFile() fileName { return fileName("tls/" + a + ".crt") }
func (a authority) keyFile() fileName  { return fileName("tls/" + a + ".key") }

// rotatable lists the files that rotate-ca replaces.
func rotatable() []fileName {
	names := []fileName{serviceKeyFile}
	for _, ca := range authorities() {
		names = append(names, ca.certFile(), ca.keyFile())
	}
	return names
}

// file keeps its time wherever it is copied, since that decides which of two copies counts.
type file struct {
	Content  string
	Modified time.Time
}

// secrets are the files that a cluster's servers share. They are replaced, never modified.
type secrets map[fileName]file

func (s secrets) authority(ca authority) pki.Pair {
	return pki.Pair{Cert: []byte(s[ca.certFile()].Content), Key: []byte(s[ca.keyFile()].Content)}
}

// readSecrets leaves out the files that are missing or empty.
func readSecrets(disk *jail.Jail, folder string, names []fileName) secrets {
	found := secrets{}
	for _, name := range names {
		at := path.Join(folder, string(name))
		if content := disk.Read(at); content != "" {
			found[name] = file{Content: content, Modified: disk.Modified(at)}
		}
	}
	return found
}

func (i *Installation) secretsOnDisk() secrets {
	return readSecrets(i.host.Files(), serverFolder, append(rotatable(), passwdFile, ipsecFile, encryptionFile, encryptionStateFile))
}

func (i *Installation) read(name fileName) string { return i.host.Files().Read(name.path()) }

func (i *Installation) write(name fileName, content string) error {
	return i.host.Files().Write(name.path(), content, 0o600)
}

func (i *Installation) writeSecrets(from secrets) (err error) {
	for name, file := range from {
		err = errors.Join(err, i.write(name, file.Content), i.host.Files().SetModified(name.path(), file.Modified))
	}
	return err
}

// lacksFolder reports whether k3s would take the disk for a new one, and so compare nothing.
func (i *Installation) lacksFolder() bool {
	return slices.ContainsFunc([]fileName{"cred/*", "tls/etcd/*"}, func(pattern fileName) bool { return len(i.host.Files().Glob(pattern.path())) == 0 })
}

// reconcileDisk takes the datastore's files, unless one on the disk differs and is newer. k3s allows
// three seconds for that, which in the sandbox's time would allow anything.
func (i *Installation) reconcileDisk(stored secrets) error {
	var newer []string
	onDisk := i.secretsOnDisk()
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		if own := onDisk[name]; own.Content != stored[name].Content && own.Modified.After(stored[name].Modified) {
			newer = append(newer, name.path())
		}
	}
	if len(newer) > 0 && !i.lacksFolder() {
		return fmt.Errorf("%s newer than datastore and could cause a cluster outage", strings.Join(newer, ", "))
	}
	return i.writeSecrets(stored)
}

// loadSecrets makes the files that are missing, puts the config's passwords on the disk, and reads it all.
func (p *Process) loadSecrets() error {
	onDisk := p.secretsOnDisk()
	var errs error
	for _, ca := range authorities() {
		pair := onDisk.authority(ca)
		var err error
		if len(pair.Key) == 0 {
			pair, err = pki.NewAuthority("k3s-" + string(ca))
			err = errors.Join(err, p.write(ca.certFile(), string(pair.Cert)), p.write(ca.keyFile(), string(pair.Key)))
		} else {
			_, err = pair.TLS()
		}
		if err != nil {
			return fmt.Errorf("%s: %w", ca, err)
		}
	}
	if _, exists := onDisk[serviceKeyFile]; !exists {
		pair, err := pki.NewAuthority("service")
		errs = errors.Join(err, p.write(serviceKeyFile, string(pair.Key)))
	}
	if _, exists := onDisk[ipsecFile]; !exists {
		errs = errors.Join(errs, p.write(ipsecFile, rand.Text()+"\n"))
	}
	if _, exists := onDisk[encryptionFile]; !exists && p.config.on("secrets-encryption") {
		errs = errors.Join(errs, p.writeEncryptionKeys(stageStart, p.newEncryptionKey("")))
	}
	p.passwords = passwords{serverUser: p.password, nodeUser: cmp.Or(p.config.get("agent-token"), p.password)}
	errs = errors.Join(errs, p.writePasswords(p.passwords), p.writeToken(tokenFile, serverUser, p.password), p.writeToken(agentTokenFile, nodeUser, p.passwords[nodeUser]))
	p.secrets = p.secretsOnDisk()
	return errs
}
