// Package pki issues the certificates of simulated nodes.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// Pair is a certificate and its key, in PEM.
type Pair struct {
	Cert, Key []byte
}

// TLS parses the pair.
func (p Pair) TLS() (*tls.Certificate, error) {
	certificate, err := tls.X509KeyPair(p.Cert, p.Key)
	return &certificate, err
}

// NewAuthority returns a self-signed CA.
func NewAuthority(name string) (Pair, error) {
	return sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}, nil)
}

// Client issues a client certificate from the CA p.
func (p Pair) Client(name string, groups ...string) (Pair, error) {
	return p.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: name, Organization: groups},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

// Server issues a serving certificate for host names and addresses from the CA p.
func (p Pair) Server(names ...string) (Pair, error) {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "server"}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	return p.issue(template)
}

// ServerTLS is like Server, but returns a tls.Certificate.
func (p Pair) ServerTLS(names ...string) (*tls.Certificate, error) {
	pair, err := p.Server(names...)
	if err != nil {
		return nil, err
	}
	return pair.TLS()
}

// ClientTLS is like Client, but returns a tls.Certificate.
func (p Pair) ClientTLS(name string, groups ...string) (*tls.Certificate, error) {
	pair, err := p.Client(name, groups...)
	if err != nil {
		return nil, err
	}
	return pair.TLS()
}

// Trusts reports whether one of the roots signed a certificate.
func Trusts(roots *x509.CertPool, certificate *tls.Certificate) bool {
	_, err := certificate.Leaf.Verify(x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}})
	return err == nil
}

// Pool returns a pool of PEM certificates.
func Pool(certificates ...[]byte) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AppendCertsFromPEM(certificate)
	}
	return pool
}

func (p Pair) issue(template *x509.Certificate) (Pair, error) {
	authority, err := p.TLS()
	if err != nil {
		return Pair{}, err
	}
	template.KeyUsage = x509.KeyUsageDigitalSignature
	return sign(template, authority)
}

func sign(template *x509.Certificate, authority *tls.Certificate) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	if authority == nil {
		authority = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	certificate, err := x509.CreateCertificate(rand.Reader, template, authority.Leaf, key.Public(), authority.PrivateKey)
	if err != nil {
		return Pair{}, err
	}
	keyDER, err := x509.MarshalECPrivateKey(key)
	return Pair{
		Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		Key:  pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}),
	}, err
}
