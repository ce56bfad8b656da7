package addons

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/hk8s/hk8s/internal/config"
	"github.com/hk8s/hk8s/internal/helm"
	"github.com/hk8s/hk8s/spec"
)

// OIDC lets the API server accept an identity provider's tokens.
type OIDC struct {
	// Enabled accepts the tokens. Default: true when any other key is set.
	Enabled *bool `json:"enabled,omitempty"`
	// Issuer is the provider's HTTPS URL, exactly as its tokens give it. It is required.
	Issuer string `json:"issuer,omitempty" clean:"trim"`
	// ClientID is the client that tokens are issued for. It is required.
	ClientID string `json:"clientID,omitempty" clean:"trim"`
	// ClientSecret goes into the kubeconfig, for a client that has one. Default: none.
	ClientSecret spec.Secret `json:"clientSecret,omitempty" clean:"trim"`
	// UsernameClaim names the user, after the prefix "oidc:". Default: sub.
	UsernameClaim string `json:"usernameClaim,omitempty" clean:"trim"`
	// GroupsClaim lists the user's groups, each after the prefix "oidc:". Default: groups.
	GroupsClaim string `json:"groupsClaim,omitempty" clean:"trim"`
	// Scopes are asked for at login besides openid, such as email or groups. Default: none.
	Scopes []string `json:"scopes,omitempty" clean:"trim"`
	// Bindings give groups their roles. Default: none, and those who log in may do nothing.
	Bindings []Binding `json:"bindings,omitempty"`
}

// Binding gives a group a role.
type Binding struct {
	// Group is the group as the provider names it, without a prefix. It is required.
	Group string `json:"group,omitempty" clean:"trim"`
	// ClusterRole is the role, such as view, edit or cluster-admin. It is required.
	ClusterRole string `json:"clusterRole,omitempty" clean:"trim"`
	// Namespace limits the role to a namespace, which must exist. Default: the whole cluster.
	Namespace string `json:"namespace,omitempty" clean:"trim"`
}

// oidcPrefix keeps the provider from naming a built-in user or group, such as system:masters.
const oidcPrefix = "oidc:"

// IsEnabled reports whether OIDC is on.
func (o OIDC) IsEnabled() bool { return isOn(o.Enabled, isSet(o)) }

func (a Args) oidc() addon {
	return addon{
		key: "oidc", on: a.OIDC.IsEnabled(),
		check: a.checkOIDC,
		needs: func(needs *spec.NodeNeeds) { needs.APIServerArgs = withFlags(needs.APIServerArgs, a.OIDC.flags()) },
		install: func(in *installer) error {
			// A binding's namespace may come from the manifests.
			_, err := in.apply(a.OIDC.roleBindings(), in.declared...)
			return err
		},
	}
}

func (o OIDC) flags() map[string]string {
	return map[string]string{
		"oidc-issuer-url":      o.Issuer,
		"oidc-client-id":       o.ClientID,
		"oidc-username-claim":  cmp.Or(o.UsernameClaim, "sub"),
		"oidc-username-prefix": oidcPrefix,
		"oidc-groups-claim":    cmp.Or(o.GroupsClaim, "groups"),
		"oidc-groups-prefix":   oidcPrefix,
	}
}

// checkOIDC is strict because the API server does not start with flags that it finds wrong.
func (a Args) checkOIDC(f *config.Faults, path string) {
	o := a.OIDC
	helm.CheckURL(f, path+".issuer", o.Issuer, "https")
	if strings.ContainsAny(o.Issuer, "?#@") {
		f.Add(path+".issuer", "may have no query, fragment or login")
	}
	if o.ClientID == "" {
		f.Add(path+".clientID", "is required")
	}
	checkOneLine(f, path+".clientID", o.ClientID)
	checkOneLine(f, path+".usernameClaim", o.UsernameClaim)
	checkOneLine(f, path+".groupsClaim", o.GroupsClaim)
	for _, name := range slices.Sorted(maps.Keys(a.APIServerArgs)) {
		if _, ours := o.flags()[flagName(name)]; ours || flagName(name) == "authentication-config" {
			f.Add(config.Key("addons.apiServerArgs", name), "cannot be combined with %s", path)
		}
	}
	f.Limit(path+".scopes", len(o.Scopes), maxEntries)
	if !f.Limit(path+".bindings", len(o.Bindings), maxEntries) {
		return
	}
	for i, binding := range o.Bindings {
		key := config.Index(path+".bindings", i)
		if binding.Group == "" {
			f.Add(key+".group", "is required")
		}
		if binding.ClusterRole == "" || strings.ContainsAny(binding.ClusterRole, "/% ") {
			f.Add(key+".clusterRole", "must name a ClusterRole, such as view, edit or cluster-admin")
		}
		if binding.Namespace != "" && len(validation.IsDNS1123Label(binding.Namespace)) > 0 {
			f.Add(key+".namespace", "%q is not the name of a namespace", binding.Namespace)
		}
	}
}

// roleBindings has one object for each role and namespace, since a group's name may not suit an object.
func (o OIDC) roleBindings() []helm.Object {
	const group = "rbac.authorization.k8s.io"
	var grants []Binding
	members := map[Binding][]string{}
	for _, binding := range o.Bindings {
		grant := Binding{ClusterRole: binding.ClusterRole, Namespace: binding.Namespace}
		if members[grant] == nil {
			grants = append(grants, grant)
		}
		members[grant] = append(members[grant], binding.Group)
	}
	var objects []helm.Object
	for _, grant := range grants {
		var subjects []any
		for _, member := range slices.Compact(slices.Sorted(slices.Values(members[grant]))) {
			subjects = append(subjects, helm.Values{"apiGroup": group, "kind": "Group", "name": oidcPrefix + member})
		}
		kind := "RoleBinding"
		if grant.Namespace == "" {
			kind = "ClusterRoleBinding"
		}
		objects = append(objects, helm.NewObject(group+"/v1", kind, grant.Namespace, "hk8s-oidc-"+grant.ClusterRole, helm.Values{
			"roleRef":  helm.Values{"apiGroup": group, "kind": "ClusterRole", "name": grant.ClusterRole},
			"subjects": subjects,
		}))
	}
	return objects
}

func (a Args) oidcKubeconfig() pulumi.StringOutput {
	if !a.OIDC.IsEnabled() {
		return pulumi.String("").ToStringOutput()
	}
	// The client secret makes the result secret, even when it is empty.
	return pulumi.All(a.APIEndpoint, a.CACertificate, secretOr(a.OIDCClientSecret, a.OIDC.ClientSecret)).ApplyT(func(known []any) (string, error) {
		return a.OIDC.kubeconfig(a.Cluster, known[0].(string), known[1].(string), known[2].(string))
	}).(pulumi.StringOutput)
}

// kubeconfig logs in with the kubelogin plugin of kubectl.
func (o OIDC) kubeconfig(cluster, endpoint, ca, clientSecret string) (string, error) {
	args := []string{"oidc-login", "get-token", "--oidc-issuer-url=" + o.Issuer, "--oidc-client-id=" + o.ClientID}
	if clientSecret != "" {
		args = append(args, "--oidc-client-secret="+clientSecret)
	}
	for _, scope := range o.Scopes {
		args = append(args, "--oidc-extra-scope="+scope)
	}
	user := "oidc@" + cluster
	text, err := clientcmd.Write(clientapi.Config{
		Clusters: map[string]*clientapi.Cluster{cluster: {Server: endpoint, CertificateAuthorityData: []byte(ca)}},
		AuthInfos: map[string]*clientapi.AuthInfo{user: {Exec: &clientapi.ExecConfig{
			APIVersion:      "client.authentication.k8s.io/v1",
			Command:         "kubectl",
			Args:            args,
			InteractiveMode: clientapi.IfAvailableExecInteractiveMode,
		}}},
		Contexts:       map[string]*clientapi.Context{user: {Cluster: cluster, AuthInfo: user}},
		CurrentContext: user,
	})
	return string(text), err
}
