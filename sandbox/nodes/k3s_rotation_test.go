package nodes_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/keyutil"

	"github.com/hk8s/hk8s/sandbox/nodes/pki"
)

const k3sServer = "/var/lib/rancher/k3s/server/"

// k3sCAs are a cluster's five CAs, by the names of their files.
type k3sCAs map[string]pki.Pair

// k3sRig has three servers and an agent, with the passwords that they are next started with.
type k3sRig struct {
	*ubuntuRig
	servers                       []shell
	agent                         shell
	serverPassword, agentPassword string
}

func newK3sRig(t *testing.T) *k3sRig {
	t.Helper()
	r := &k3sRig{ubuntuRig: newUbuntuRig(t), serverPassword: "old-server", agentPassword: "old-agent"}
	for _, name := range []string{"cp-1", "cp-2", "cp-3"} {
		r.servers = append(r.servers, r.ubuntu(name, true, "true"))
	}
	r.agent = r.ubuntu("agent", true, "true")
	r.servers[0].k3s("server", r.serverConfig()+"cluster-init: true", r.servers...)
	r.servers[0].run("systemctl start k3s")
	for _, s := range r.servers[1:] {
		s.k3s("server", r.serverConfig()+joinK3s, r.servers...)
		s.run("systemctl start k3s")
	}
	r.agent.k3s("agent", joinK3s+"token: "+r.agentPassword, r.servers...)
	r.agent.run("systemctl start k3s")
	return r
}

const joinK3s = "server: https://" + apiName + ":6443\n"

func (r *k3sRig) serverConfig() string {
	return fmt.Sprintf("token: %s\nagent-token: %s\nsecrets-encryption: true\ntls-san: [%s]\n", r.serverPassword, r.agentPassword, apiName)
}

// begin restarts a server, and does not wait.
func (r *k3sRig) begin(s shell) { s.k3s("server", r.serverConfig()+joinK3s) }

func (r *k3sRig) restart(servers ...shell) {
	r.t.Helper()
	for _, s := range servers {
		r.begin(s)
		r.until("k3s on "+s.Name, func() error { return errorOf(s.try("systemctl is-active k3s")) })
	}
}

func errorOf[T any](_ T, err error) error { return err }

// stage returns a script that writes the signing CAs, followed by the others, and the service keys.
func stage(signing k3sCAs, serviceKeys []byte, others ...k3sCAs) string {
	script := "rm -rf /root/next\n" + put("/root/next/tls/service.key", string(serviceKeys))
	for name, ca := range signing {
		for _, other := range others {
			ca.Cert = slices.Concat(ca.Cert, other[name].Cert)
		}
		script += put("/root/next/tls/"+name+".crt", string(ca.Cert[:len(ca.Cert)-1])) + put("/root/next/tls/"+name+".key", string(ca.Key))
	}
	return script
}

const rotateCA = "k3s certificate rotate-ca --path /root/next"

// refuses expects a command to fail, for a reason that only the server's log has.
func (s shell) refuses(script, reason string) {
	s.r.t.Helper()
	s.fails(script, "see server log")
	log, err := os.ReadFile(filepath.Join(s.r.state(s.Name).Root, "..", "console.log"))
	require.NoError(s.r.t, err)
	assert.Contains(s.r.t, string(log), reason)
}

func password(user, password string) credential {
	return func(request *http.Request, _ *tls.Config) { request.SetBasicAuth(user, password) }
}

// authorities returns a server's CAs, and new ones.
func (s shell) authorities() (old, next k3sCAs) {
	old, next = k3sCAs{}, k3sCAs{}
	for _, name := range []string{"server-ca", "client-ca", "request-header-ca", "etcd/peer-ca", "etcd/server-ca"} {
		var err error
		old[name] = s.authority(name)
		next[name], err = pki.NewAuthority("next " + name)
		require.NoError(s.r.t, err)
	}
	return old, next
}

func TestK3sFollowsARotation(t *testing.T) {
	r := newK3sRig(t)
	first, second, third := r.servers[0], r.servers[1], r.servers[2]
	old, next := first.authorities()
	oldKey := []byte(first.run("cat "+k3sServer+"tls/service.key") + "\n")
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	nextKey, err := keyutil.MarshalPrivateKeyToPEM(private)
	require.NoError(t, err)
	oldRoot, nextRoot := old["server-ca"].Cert, next["server-ca"].Cert
	k := r.kube(first.Machine, old["server-ca"], old["client-ca"])
	oldKeys := map[string]credential{
		"certificate": r.signedBy(old["client-ca"], "admin"), "proxy": r.proxiedBy(old["request-header-ca"], "system:auth-proxy"),
		"token": bearer(k.requestToken()), "stored token": bearer(k.storedToken()),
	}
	nextCertificate := map[string]credential{"new certificate": r.signedBy(next["client-ca"], "admin")}
	first.run("k3s etcd-snapshot save --dir /root/before")

	first.refuses(stage(old, oldKey)+rotateCA, "single certificate")
	first.refuses(stage(next, oldKey, old)+rotateCA, "cannot be verified")
	first.refuses(stage(old, nextKey, next)+rotateCA, "old signing key")
	first.refuses(stage(old, oldKey, next)+put("/root/next/tls/client-ca.key", string(nextKey))+rotateCA, "private key")

	first.run(stage(old, slices.Concat(oldKey, nextKey), next) + rotateCA)
	assert.Equal(t, oldRoot, first.authority("server-ca").Cert, "only the datastore has changed")
	r.restart(first)
	r.untilStatus(first.Machine, oldRoot, http.StatusOK, nextCertificate)
	r.untilStatus(second.Machine, oldRoot, http.StatusUnauthorized, nextCertificate)
	r.restart(second, third)
	k.untilRootCA(slices.Concat(oldRoot, nextRoot))

	first.run(stage(next, slices.Concat(nextKey, oldKey), old) + rotateCA)
	r.restart(second)
	r.untilStatus(second.Machine, oldRoot, http.StatusOK, oldKeys)
	r.restart(first)
	r.untilStatus(third.Machine, nextRoot, http.StatusOK, oldKeys)
	k = r.kube(first.Machine, next["server-ca"], next["client-ca"])
	k.untilNode("agent", corev1.ConditionUnknown)
	r.untilProblem("agent", "unknown authority")
	r.agent.k3s("agent", joinK3s+fmt.Sprintf("token: K10%x::node:old-agent", sha256.Sum256(oldRoot)))
	r.untilProblem("agent", "CA hash")
	// This server still signs with the old client CA.
	r.agent.run("sed -i '/" + apiName + "/d' /etc/hosts")
	r.agent.k3s("agent", joinK3s+"token: old-agent", third, first, second)
	k.untilNode("agent", corev1.ConditionTrue)
	r.restart(third)
	token, stored := k.requestToken(), k.storedToken()
	assert.True(t, r.signs(nextKey, token) && r.signs(nextKey, stored))

	first.run(stage(next, nextKey) + rotateCA + " --force")
	r.restart(r.servers...)
	r.untilProblem("agent", "no API accepts its certificate")
	r.untilStatus(second.Machine, nextRoot, http.StatusUnauthorized, oldKeys)
	r.untilStatus(second.Machine, nextRoot, http.StatusOK, map[string]credential{
		"proxy": r.proxiedBy(next["request-header-ca"], "system:auth-proxy"), "token": bearer(token), "stored token": bearer(stored),
	})

	status := func(s shell, as credential, path string) int {
		status, _ := r.send(s.Machine, nextRoot, as, http.MethodGet, "/v1-k3s/"+path, "")
		return status
	}
	first.run("sed -i 's/^[^,]*,node,/new-agent,node,/' " + k3sServer + "cred/passwd; k3s token rotate --new-token new-server")
	assert.Equal(t, []int64{0, 1}, []int64{second.bootstrapKeys("old-server"), second.bootstrapKeys("new-server")})
	assert.Equal(t, http.StatusOK, status(first, password("server", "old-server"), "encrypt/status"), "until it restarts")
	first.fails("k3s secrets-encrypt status --output json", "not authorized")
	first.run("K3S_TOKEN=old-server k3s secrets-encrypt status --output json")
	second.refuses(stage(next, nextKey)+rotateCA+" --force", "different token")
	// With its old config, this server takes the first one's disk and writes its own passwords over it.
	r.begin(third)
	r.untilProblem("cp-3", "cred/passwd newer than datastore")
	r.serverPassword, r.agentPassword = "new-server", "new-agent"
	third.run("systemctl stop k3s; rm " + k3sServer + "cred/passwd")
	r.restart(third, first, second)
	for _, s := range r.servers {
		assert.Equal(t, []int{401, 401, 200, 200}, []int{
			status(s, password("server", "old-server"), "encrypt/status"), status(s, password("node", "old-agent"), "config"),
			status(s, password("server", "new-server"), "encrypt/status"), status(s, password("node", "new-agent"), "config"),
		})
	}
	_, served := r.send(first.Machine, nextRoot, bearer(""), http.MethodGet, "/cacerts", "")
	r.agent.k3s("agent", joinK3s+fmt.Sprintf("token: K10%x::node:new-agent", sha256.Sum256([]byte(served))))
	k.untilNode("agent", corev1.ConditionTrue)

	assert.Equal(t, map[string]any{"stage": "start", "activekey": "AES-CBC aescbckey", "enable": true, "hashmatch": true}, second.encryptionStatus())
	second.run("k3s secrets-encrypt rotate-keys")
	assert.Regexp(t, `^map\[activekey:AES-CBC aescbckey-\d.* enable:true hasherror:.* stage:reencrypt_finished\]$`, fmt.Sprint(second.encryptionStatus()))
	second.refuses("k3s secrets-encrypt rotate-keys", "hash does not match")
	assert.Error(t, errorOf(k.Secrets("default").Get(r.ctx, "stored", metav1.GetOptions{})), "the other servers lack the key")
	r.restart(first, third)
	assert.Equal(t, second.encryptionStatus(), first.encryptionStatus())
	assert.Equal(t, true, first.encryptionStatus()["hashmatch"])
	assert.NoError(t, errorOf(k.Secrets("default").Get(r.ctx, "stored", metav1.GetOptions{})))

	first.run("k3s etcd-snapshot save --dir /root/after; systemctl stop k3s; sed -i '/^server:/d' /etc/rancher/k3s/config.yaml")
	const restore = "k3s server --cluster-reset --cluster-reset-restore-path=$(echo /root/%s/*) --token=%s"
	first.fails(fmt.Sprintf(restore, "before", "new-server"), "different token")
	first.fails(fmt.Sprintf(restore, "after", "old-server"), "different token")
	first.run(fmt.Sprintf(restore, "after", "new-server"))
	assert.Equal(t, nextRoot, first.authority("server-ca").Cert)
	first.run(fmt.Sprintf(restore, "before", "old-server"))
	assert.Equal(t, oldRoot, first.authority("server-ca").Cert)
}

func (s shell) encryptionStatus() (status map[string]any) {
	require.NoError(s.r.t, json.Unmarshal([]byte(s.run("k3s secrets-encrypt status --output json")), &status))
	return status
}

func (s shell) bootstrapKeys(password string) int64 {
	key := fmt.Sprintf("/bootstrap/%x", sha256.Sum256([]byte(password)))[:len("/bootstrap/")+12]
	reply, err := etcdserverpb.NewKVClient(s.etcd()).Range(s.r.ctx, &etcdserverpb.RangeRequest{Key: []byte(key), CountOnly: true})
	require.NoError(s.r.t, err)
	return reply.GetCount()
}

func (s shell) etcdAlarms() int {
	reply, err := etcdserverpb.NewMaintenanceClient(s.etcd()).Alarm(s.r.ctx, &etcdserverpb.AlarmRequest{})
	require.NoError(s.r.t, err)
	return len(reply.GetAlarms())
}

func TestK3sRotationsGoWrongAsRealOnesDo(t *testing.T) {
	r := newK3sRig(t)
	first, second, third := r.servers[0], r.servers[1], r.servers[2]
	old, next := first.authorities()
	key := []byte(first.run("cat " + k3sServer + "tls/service.key"))

	// Staged files keep their time.
	first.run(stage(old, key, next) + "touch -d 2020-01-01 /root/next/tls/client-ca.crt; " + rotateCA)
	r.begin(third)
	r.untilProblem("cp-3", "client-ca.crt newer than datastore")

	// A server that has not loaded a rotation undoes it.
	status, _ := r.send(first.Machine, old["server-ca"].Cert, password("server", "old-server"), http.MethodPut, "/v1-k3s/token", `{"newToken": "new-server"}`)
	require.Equal(t, http.StatusOK, status)
	r.serverPassword = "new-server"
	r.begin(third)
	r.untilProblem("cp-3", "different token")
	// It was down for the change, and so needs a server that accepts the new password.
	first.run("systemctl stop k3s")
	r.begin(first)
	r.restart(third, second)
	assert.Equal(t, old["server-ca"].Cert, third.authority("server-ca").Cert)

	// A new agent password in the config alone lasts for one start.
	r.agentPassword = "new-agent"
	r.restart(third)
	r.begin(third)
	r.untilProblem("cp-3", "cred/passwd newer than datastore")
	r.agentPassword = "old-agent"
	third.run("systemctl stop k3s; rm " + k3sServer + "cred/passwd")
	r.restart(third)

	// Without an overlap, a server is alone until most have restarted.
	first.run(stage(next, key) + rotateCA + " --force")
	r.begin(first)
	r.untilProblem("cp-1", "bad certificate")
	r.restart(second)
	r.untilProblem("cp-3", "bad certificate")

	assert.Zero(t, second.etcdAlarms())
	require.NoError(t, r.FillEtcd("cp-2"))
	assert.Equal(t, 1, second.etcdAlarms())
}
