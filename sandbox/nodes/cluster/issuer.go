package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hk8s/hk8s/sandbox/nodes/guest"
)

const storedIssuer = "kubernetes/serviceaccount"

// storedClaims are those of a token that is kept in a Secret.
type storedClaims struct {
	Issuer     string    `json:"iss"`
	Subject    string    `json:"sub"`
	Namespace  string    `json:"kubernetes.io/serviceaccount/namespace"`
	Secret     string    `json:"kubernetes.io/serviceaccount/secret.name"`
	Account    string    `json:"kubernetes.io/serviceaccount/service-account.name"`
	AccountUID types.UID `json:"kubernetes.io/serviceaccount/service-account.uid"`
}

// runIssuer does the work of the two controllers that hand out the root CA and tokens. The real ones
// would keep the keys of the first node's first start.
func (c *Cluster) runIssuer(ctx context.Context) {
	published := map[types.UID][]byte{}
	for guest.Sleep(ctx, 10*time.Millisecond) {
		changed := c.issuing.Next()
		c.world.Lock()
		keys := c.controllerKeys()
		c.world.Unlock()
		var again <-chan time.Time
		if keys != nil && errors.Join(c.publishRootCA(ctx, keys.RootCA, published), c.fillTokenSecrets(ctx, keys)) != nil {
			again = time.After(time.Second / 2)
		}
		select {
		case <-changed:
		case <-again:
		case <-ctx.Done():
		}
	}
}

func (c *Cluster) publishRootCA(ctx context.Context, ca []byte, published map[types.UID][]byte) (errs error) {
	for _, namespace := range c.namespaces.list() {
		if namespace.DeletionTimestamp != nil || bytes.Equal(published[namespace.UID], ca) {
			continue
		}
		client := c.core.ConfigMaps(namespace.Name)
		wanted := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "kube-root-ca.crt"}, Data: map[string]string{corev1.ServiceAccountRootCAKey: string(ca)}}
		_, err := client.Create(ctx, wanted, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			_, err = client.Update(ctx, wanted, metav1.UpdateOptions{})
		}
		if errs = errors.Join(errs, err); err == nil {
			published[namespace.UID] = ca
		}
	}
	return errs
}

func (c *Cluster) fillTokenSecrets(ctx context.Context, keys *Keys) (errs error) {
	for _, secret := range c.accountTokens.list() {
		if len(secret.Data[corev1.ServiceAccountTokenKey]) == 0 || !bytes.Equal(secret.Data[corev1.ServiceAccountRootCAKey], keys.RootCA) {
			errs = errors.Join(errs, c.fillTokenSecret(ctx, keys, secret.DeepCopy()))
		}
	}
	return errs
}

// fillTokenSecret keeps a token that is there, whatever key signed it.
func (c *Cluster) fillTokenSecret(ctx context.Context, keys *Keys, secret *corev1.Secret) error {
	account, err := c.core.ServiceAccounts(secret.Namespace).Get(ctx, secret.Annotations[corev1.ServiceAccountNameKey], metav1.GetOptions{})
	if err != nil {
		return err
	}
	data := map[string][]byte{}
	maps.Copy(data, secret.Data)
	data[corev1.ServiceAccountRootCAKey], data[corev1.ServiceAccountNamespaceKey] = keys.RootCA, []byte(secret.Namespace)
	if len(data[corev1.ServiceAccountTokenKey]) == 0 {
		claims, _ := json.Marshal(storedClaims{
			Issuer: storedIssuer, Subject: "system:serviceaccount:" + account.Namespace + ":" + account.Name,
			Namespace: secret.Namespace, Secret: secret.Name, Account: account.Name, AccountUID: account.UID,
		})
		token, err := keys.ServiceAccount.Sign(claims)
		if err != nil {
			return err
		}
		data[corev1.ServiceAccountTokenKey] = []byte(token)
	}
	secret.Data, secret.Annotations[corev1.ServiceAccountUIDKey] = data, string(account.UID)
	return c.accountTokens.storeResult(c.core.Secrets(secret.Namespace).Update(ctx, secret, metav1.UpdateOptions{}))
}
