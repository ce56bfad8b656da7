package kube

import (
	"fmt"
	"net"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"

	"github.com/hk8s/hk8s/internal/pki"
)

// URL is the address of the API at a host.
func URL(host string) string { return "https://" + net.JoinHostPort(host, fmt.Sprint(APIPort)) }

// Kubeconfig writes the administrator's kubeconfig for the API at host.
func Kubeconfig(cluster, host string, credentials pki.Credentials) (string, error) {
	user := "admin@" + cluster
	text, err := yaml.Marshal(clientcmdv1.Config{
		APIVersion: "v1",
		Kind:       "Config",
		Clusters: []clientcmdv1.NamedCluster{{Name: cluster, Cluster: clientcmdv1.Cluster{
			Server: URL(host), CertificateAuthorityData: []byte(credentials.CA),
		}}},
		AuthInfos: []clientcmdv1.NamedAuthInfo{{Name: user, AuthInfo: clientcmdv1.AuthInfo{
			ClientCertificateData: []byte(credentials.Cert), ClientKeyData: []byte(credentials.Key),
		}}},
		Contexts:       []clientcmdv1.NamedContext{{Name: user, Context: clientcmdv1.Context{Cluster: cluster, AuthInfo: user}}},
		CurrentContext: user,
	})
	return string(text), err
}
