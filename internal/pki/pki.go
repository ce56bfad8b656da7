// Package pki makes certificate authorities and client certificates.
package pki

import (
	"crypto/tls"
	stdx509 "crypto/x509"
	"encoding/pem"
	"errors"
	"time"

	"github.com/siderolabs/crypto/x509"
	"k8s.io/client-go/util/cert"
)

const (
	// ClientLifetime is how long a client certificate lasts.
	ClientLifetime = 365 * 24 * time.Hour
	// Backdate allows for a node whose clock is behind the operator's.
	Backdate = time.Hour

	authorityLifetime = 10 * ClientLifetime
)

// Authority is a CA's certificate and key, as PEM.
type Authority struct {
	Cert string `json:"cert"`
	Key  string `json:"key"`
}

// Credentials are a client's certificate and key, with the CA that it trusts, as PEM.
type Credentials struct {
	CA   string `json:"ca"`
	Cert string `json:"cert"`
	Key  string `json:"key"`
}

// NewAuthority makes a self-signed P-256 CA that lasts ten years.
func NewAuthority(name string, now time.Time) (Authority, error) {
	// The library puts only the organization in a CA's subject.
	ca, err := x509.NewSelfSignedCertificateAuthority(
		x509.ECDSA(true), x509.Organization(name), x509.NotBefore(now.Add(-Backdate)), x509.NotAfter(now.Add(authorityLifetime)))
	if err != nil {
		return Authority{}, err
	}
	return Authority{string(ca.CrtPEM), string(ca.KeyPEM)}, nil
}

// Nameless reports whether the CA's subject is empty, and so the issuer of all that it signs.
func (a Authority) Nameless() bool {
	certificate, err := (&x509.PEMEncodedCertificateAndKey{Crt: []byte(a.Cert)}).GetCert()
	return err == nil && len(certificate.Subject.Names) == 0
}

// FirstEnd is the earliest end of the certificates that are in a text as PEM, and zero without any.
func FirstEnd(text string) (end time.Time) {
	certificates, _ := cert.ParseCertsPEM([]byte(text))
	for _, certificate := range certificates {
		if end.IsZero() || certificate.NotAfter.Before(end) {
			end = certificate.NotAfter
		}
	}
	return end
}

// Issue signs a client certificate for a user in a group. The client trusts serverCA.
func (a Authority) Issue(user, group, serverCA string, now time.Time) (Credentials, error) {
	ca, err := x509.NewCertificateAuthorityFromCertificateAndKey(&x509.PEMEncodedCertificateAndKey{Crt: []byte(a.Cert), Key: []byte(a.Key)})
	if err != nil {
		return Credentials{}, err
	}
	pair, err := x509.NewKeyPair(ca, x509.CommonName(user), x509.Organization(group),
		x509.NotBefore(now.Add(-Backdate)), x509.NotAfter(now.Add(ClientLifetime)),
		x509.KeyUsage(stdx509.KeyUsageDigitalSignature), x509.ExtKeyUsage([]stdx509.ExtKeyUsage{stdx509.ExtKeyUsageClientAuth}))
	if err != nil {
		return Credentials{}, err
	}
	return Credentials{CA: serverCA, Cert: string(pair.CrtPEM), Key: string(pair.KeyPEM)}, nil
}

// TLS is the configuration of a client that presents the credentials to serverName.
func (c Credentials) TLS(serverName string) (*tls.Config, error) {
	certificate, err := tls.X509KeyPair([]byte(c.Cert), []byte(c.Key))
	if err != nil {
		return nil, err
	}
	config, err := Trust(c.CA, serverName)
	if err == nil {
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, err
}

// Trust is the configuration of a client that presents nothing to serverName.
func Trust(ca, serverName string) (*tls.Config, error) {
	roots := stdx509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(ca)) {
		return nil, errors.New("the CA's certificate is not valid PEM")
	}
	return &tls.Config{RootCAs: roots, ServerName: serverName, MinVersion: tls.VersionTLS12}, nil
}

// KeysWithout gives the PEM blocks of a file of keys, but for one key. It fails when no other is left.
func KeysWithout(file, key string) (string, error) {
	var others []byte
	for block, rest := pem.Decode([]byte(file)); block != nil; block, rest = pem.Decode(rest) {
		if text := pem.EncodeToMemory(block); string(text) != key {
			others = append(others, text...)
		}
	}
	if len(others) == 0 {
		return "", errors.New("it has no other key")
	}
	return string(others), nil
}
