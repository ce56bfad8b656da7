package cluster

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"net/http"
	"path"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hk8s/hk8s/sandbox/nodes/plane"
)

// identify judges a request by one node's CAs and keys, and writes the headers that make the real API
// server agree. What it leaves without a user or a token is refused there.
func (c *Cluster) identify(api *API, request *http.Request, header http.Header) {
	chain := request.TLS.PeerCertificates
	if keys := api.Keys; keys != nil && header.Get(plane.UserHeader) != "" && signedClient(chain, keys.ProxyCAs) && chain[0].Subject.CommonName == keys.ProxyName {
		return
	}
	header.Del(plane.UserHeader)
	header.Del(plane.GroupHeader)
	if signedClient(chain, api.ClientCAs) {
		setUser(header, chain[0].Subject.CommonName, chain[0].Subject.Organization...)
	} else if api.Keys != nil {
		c.translateToken(request.Context(), api.Keys, header)
	}
}

func signedClient(chain []*x509.Certificate, roots *x509.CertPool) bool {
	if len(chain) == 0 {
		return false
	}
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	_, err := chain[0].Verify(options)
	return err == nil
}

func setUser(header http.Header, name string, groups ...string) {
	header.Set(plane.UserHeader, name)
	header[plane.GroupHeader] = groups
}

// translateToken checks a service account token's signature, and signs it again with the one key that
// the real API server has, which checks the rest. Other bearer tokens pass.
func (c *Cluster) translateToken(ctx context.Context, keys *Keys, header http.Header) {
	_, token, _ := strings.Cut(strings.TrimSpace(header.Get("Authorization")), " ")
	token, _, _ = strings.Cut(token, " ")
	claims, signed := keys.ServiceAccount.Verify(token)
	if claims == nil {
		return
	}
	header.Del("Authorization")
	var stored storedClaims
	if !signed || json.Unmarshal(claims, &stored) != nil {
		return
	}
	if stored.Issuer == storedIssuer {
		// The real server would compare it with its Secret, and so refuse it with another signature.
		if c.holdsToken(ctx, stored, token) {
			setUser(header, stored.Subject, "system:serviceaccounts", "system:serviceaccounts:"+stored.Namespace)
		}
	} else if token, err := c.planeKeys.Sign(claims); err == nil {
		header.Set("Authorization", "Bearer "+token)
	}
}

func (c *Cluster) holdsToken(ctx context.Context, claims storedClaims, token string) bool {
	secret, err := c.core.Secrets(claims.Namespace).Get(ctx, claims.Secret, metav1.GetOptions{})
	if err != nil || string(secret.Data[corev1.ServiceAccountTokenKey]) != token {
		return false
	}
	account, err := c.core.ServiceAccounts(claims.Namespace).Get(ctx, claims.Account, metav1.GetOptions{})
	return err == nil && account.UID == claims.AccountUID
}

func asksForToken(request *http.Request) bool {
	matches, _ := path.Match("/api/v1/namespaces/*/serviceaccounts/*/token", request.URL.Path)
	return matches && request.Method == http.MethodPost
}

// signIssuedToken gives the answer to a TokenRequest the signature of the node that was asked.
func signIssuedToken(keys *Keys, response *http.Response) error {
	if keys == nil || response.StatusCode != http.StatusCreated || !asksForToken(response.Request) {
		return nil
	}
	var issued authenticationv1.TokenRequest
	err := json.NewDecoder(response.Body).Decode(&issued)
	if err != nil {
		return err
	}
	if claims, signed := keys.ServiceAccount[:1].Verify(issued.Status.Token); claims != nil && !signed {
		if issued.Status.Token, err = keys.ServiceAccount.Sign(claims); err != nil {
			return err
		}
	}
	return replaceBody(response, issued)
}
