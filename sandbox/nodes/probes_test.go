package nodes_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hk8s/hk8s/sandbox/cloud"
	"github.com/hk8s/hk8s/sandbox/nodes/pki"
)

// credential is what an outside client presents on port 6443.
type credential func(*http.Request, *tls.Config)

func bearer(token string) credential {
	return func(request *http.Request, _ *tls.Config) { request.Header.Set("Authorization", "Bearer "+token) }
}

func (r *rig) signedBy(ca pki.Pair, name string) credential {
	certificate, err := ca.ClientTLS(name)
	require.NoError(r.t, err)
	return func(_ *http.Request, config *tls.Config) { config.Certificates = []tls.Certificate{*certificate} }
}

func (r *rig) proxiedBy(ca pki.Pair, name string) credential {
	certificate := r.signedBy(ca, name)
	return func(request *http.Request, config *tls.Config) {
		certificate(request, config)
		request.Header.Set("X-Remote-User", "anyone")
	}
}

// send returns the status of a request to a server that one of the roots has signed for, or 0.
func (r *rig) send(m cloud.Machine, roots []byte, as credential, method, path, body string) (int, string) {
	request, err := http.NewRequestWithContext(r.ctx, method, fmt.Sprintf("https://%s:6443%s", m.PublicIPv4, path), strings.NewReader(body))
	require.NoError(r.t, err)
	config := &tls.Config{ServerName: apiName, RootCAs: pki.Pool(roots)}
	as(request, config)
	response, err := (&http.Client{Timeout: time.Minute, Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}).Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

// untilStatus waits until each credential gets a status from a path that every user may read.
func (r *rig) untilStatus(m cloud.Machine, roots []byte, want int, credentials map[string]credential) {
	r.t.Helper()
	for name, as := range credentials {
		r.until(fmt.Sprintf("%d for the %s on %s", want, name, m.Name), func() error {
			if status, text := r.send(m, roots, as, http.MethodGet, "/api", ""); status != want {
				return fmt.Errorf("%d: %s", status, text)
			}
			return nil
		})
	}
}

// requestToken is `kubectl create token default`.
func (k kube) requestToken() (token string) {
	k.r.until("a token", func() error {
		issued, err := k.ServiceAccounts("default").CreateToken(k.r.ctx, "default", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
		if err == nil {
			token = issued.Status.Token
		}
		return err
	})
	return token
}

// storedToken has the token of a Secret issued, or issued again.
func (k kube) storedToken() (token string) {
	_ = k.post("/api/v1/namespaces/default/secrets", `{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token,
metadata: {name: stored, annotations: {kubernetes.io/service-account.name: default}}}`)
	_, err := k.Secrets("default").Patch(k.r.ctx, "stored", types.MergePatchType, []byte(`{"data": {"token": null}}`), metav1.PatchOptions{})
	require.NoError(k.r.t, err)
	k.r.until("the Secret's token", func() error {
		secret, err := k.Secrets("default").Get(k.r.ctx, "stored", metav1.GetOptions{})
		if err != nil {
			return err
		}
		token = string(secret.Data["token"])
		return contains(token, ".")
	})
	return token
}

func (k kube) untilRootCA(want []byte) {
	k.r.t.Helper()
	k.r.until("kube-root-ca.crt", func() error {
		published, err := k.ConfigMaps("default").Get(k.r.ctx, "kube-root-ca.crt", metav1.GetOptions{})
		if err == nil && published.Data["ca.crt"] != string(want) {
			return fmt.Errorf("it is %q", published.Data["ca.crt"])
		}
		return err
	})
}

func (r *rig) signs(key []byte, token string) bool {
	keys, err := pki.ParseTokenKeys(key)
	require.NoError(r.t, err)
	_, signed := keys.Verify(token)
	return signed
}
