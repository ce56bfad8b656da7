// Package k3s configures and operates k3s nodes on Ubuntu.
package k3s

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"time"

	"github.com/hk8s/hk8s/internal/distro/ubuntu"
	"github.com/hk8s/hk8s/internal/pki"
	"github.com/hk8s/hk8s/internal/state"
)

// Secrets are a cluster's CAs and passwords.
type Secrets state.K3sSecrets

type namedAuthority struct {
	file string
	*pki.Authority
}

func (s *Secrets) authorities() []namedAuthority {
	return []namedAuthority{
		{"server-ca", &s.ServerCA}, {"client-ca", &s.ClientCA}, {"request-header-ca", &s.RequestHeaderCA},
		{"etcd/peer-ca", &s.EtcdPeerCA}, {"etcd/server-ca", &s.EtcdServerCA},
	}
}

// NewSecrets makes a cluster's secrets.
func NewSecrets(now time.Time) (*Secrets, error) {
	s := &Secrets{ServerPassword: rand.Text(), AgentPassword: rand.Text()}
	for _, ca := range s.authorities() {
		var err error
		if *ca.Authority, err = pki.NewAuthority("k3s "+ca.file, now); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// namelessWarning is for the CAs of the first release, whose subjects are empty.
func namelessWarning(secrets state.Secrets) string {
	if !slices.ContainsFunc(ownSecrets(secrets).authorities(), func(ca namedAuthority) bool { return ca.Nameless() }) {
		return ""
	}
	return "this cluster's CAs have no name, so curl, Java and Python 3.13 reject the Kubernetes API's certificate, in pods too; " +
		"kubectl and other Go programs accept it. Raise cluster.credentials.generation to get new ones in place"
}

// KubernetesAdmin mints the credentials of a Kubernetes administrator.
func (s *Secrets) KubernetesAdmin(now time.Time) (pki.Credentials, error) {
	return s.ClientCA.Issue("system:admin", "system:masters", s.ServerCA.Cert, now)
}

// token is the form of a password that also makes the joining node verify the server.
func (s *Secrets) token(user, password string) string {
	return fmt.Sprintf("K10%x::%s:%s", sha256.Sum256([]byte(s.ServerCA.Cert)), user, password)
}

// bootstrapKey is where in etcd k3s has its own secrets, encrypted with the server's password.
func (s *Secrets) bootstrapKey() string {
	return fmt.Sprintf("/bootstrap/%.6x", sha256.Sum256([]byte(s.ServerPassword)))
}

// nodePassword is the same for every server of one name, so that the cluster accepts a replacement.
func (s *Secrets) nodePassword(name string) string {
	mac := hmac.New(sha256.New, []byte(cmp.Or(s.NodeKey, s.ServerPassword)))
	mac.Write([]byte("node " + name))
	return fmt.Sprintf("%x", mac.Sum(nil))
}

// putAuthorities gives the first server its CAs. The others get them from the datastore, as does a
// restored one, so the service-account key, which is slow to make, need not be stored. No file is
// written twice, as k3s refuses to start when a CA on disk is newer than its datastore.
func (s *Secrets) putAuthorities(script *ubuntu.Script) error {
	const folder = serverFolder + "tls/"
	for _, ca := range s.authorities() {
		script.Run("put_once", folder+ca.file+".crt", "644", ca.Cert)
		script.Run("put_once", folder+ca.file+".key", "600", ca.Key)
	}
	key, err := newServiceKey()
	script.Run("put_once", folder+"service.key", "600", key)
	return err
}

func newServiceKey() (string, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return "", err
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})), nil
}
