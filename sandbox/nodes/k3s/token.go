package k3s

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/client-go/util/cert"

	"github.com/hk8s/hk8s/sandbox/nodes/pki"
)

// user is who a password belongs to.
type user string

const (
	serverUser user = "server"
	nodeUser   user = "node"
)

// token is a plain password, or K10<hash of the CA>::<user>:<password>.
type token struct {
	caHash   string
	user     user
	password string
}

func parseToken(text string) (token, error) {
	secure, isSecure := strings.CutPrefix(text, "K10")
	if !isSecure {
		return token{password: text}, nil
	}
	hash, credentials, _ := strings.Cut(secure, "::")
	name, password, _ := strings.Cut(credentials, ":")
	if password == "" || hash != "" && len(hash) != 2*sha256.Size {
		return token{}, errors.New("invalid token format")
	}
	return token{caHash: hash, user: user(name), password: password}, nil
}

// chainOptions verifies against the roots among some certificates, through the others.
func chainOptions(certificates []*x509.Certificate) x509.VerifyOptions {
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	for _, certificate := range certificates {
		if len(certificate.AuthorityKeyId) == 0 || bytes.Equal(certificate.AuthorityKeyId, certificate.SubjectKeyId) {
			options.Roots.AddCert(certificate)
		} else {
			options.Intermediates.AddCert(certificate)
		}
	}
	return options
}

// hashCA is that of the root if the file is a chain, and otherwise of the file's bytes.
func hashCA(file []byte) string {
	if certificates, _ := cert.ParseCertsPEM(file); len(certificates) > 1 {
		if chains, err := certificates[0].Verify(chainOptions(certificates[1:])); err == nil {
			file = chains[0][len(chains[0])-1].Raw
		}
	}
	return fmt.Sprintf("%x", sha256.Sum256(file))
}

func (i *Installation) writeToken(name fileName, as user, password string) error {
	return i.write(name, fmt.Sprintf("K10%s::%s:%s\n", hashCA([]byte(i.read(serverCA.certFile()))), as, password))
}

// storedToken is that of the server's last start or rotation, if any.
func (i *Installation) storedToken() token {
	stored, _ := parseToken(strings.TrimSpace(i.read(tokenFile)))
	return stored
}

// passwords are the lines of passwdFile.
type passwords map[user]string

func (i *Installation) passwordsOnDisk() passwords {
	found := passwords{}
	for line := range strings.Lines(i.read(passwdFile)) {
		if fields := strings.Split(strings.TrimSpace(line), ","); len(fields) > 1 {
			found[user(fields[1])] = fields[0]
		}
	}
	return found
}

// writePasswords writes only a change, and like k3s in no fixed order.
func (i *Installation) writePasswords(all passwords) error {
	if maps.Equal(all, i.passwordsOnDisk()) {
		return nil
	}
	var text strings.Builder
	for name, password := range all {
		fmt.Fprintf(&text, "%s,%s,%[2]s,k3s:%s\n", password, name, map[user]string{serverUser: "server", nodeUser: "agent"}[name])
	}
	return i.write(passwdFile, text.String())
}

// admit checks a client's token against what this server loaded at its start.
func (p *Process) admit(offered token, role user) error {
	roots := p.secrets.authority(serverCA).Cert
	if !pki.Trusts(pki.Pool(roots), p.api.Certificate) {
		return errors.New("CA cert validation failed: x509: certificate signed by unknown authority")
	}
	if offered.caHash != "" && offered.caHash != hashCA(roots) {
		return errors.New("token CA hash does not match the Cluster CA certificate hash")
	}
	as := cmp.Or(offered.user, role)
	if !slices.Contains([]user{serverUser, role}, as) || offered.password != p.passwords[as] {
		return errors.New("not authorized")
	}
	return nil
}

// rotateToken saves this server's whole disk under a new password. The server goes on accepting the old one.
func (p *Process) rotateToken(text string) error {
	next, err := parseToken(cmp.Or(text, rand.Text()))
	if err != nil {
		return err
	}
	all := p.passwordsOnDisk()
	old, found := all[serverUser]
	if !found {
		return errors.New("server token not found")
	}
	if all[serverUser] = next.password; all[nodeUser] == old && p.config.get("agent-token") == "" {
		all[nodeUser] = next.password
	}
	if err := errors.Join(p.writePasswords(all), p.writeToken(tokenFile, serverUser, next.password)); err != nil {
		return err
	}
	p.password = next.password
	return p.save(p.secretsOnDisk(), old, next.password)
}
