package nodes_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"al.essio.dev/pkg/shellescape"
	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"golang.org/x/crypto/ssh"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hk8s/hk8s/sandbox/cloud"
	"github.com/hk8s/hk8s/sandbox/nodes/pki"
)

type ubuntuRig struct {
	*rig
	key ssh.Signer
}

func newUbuntuRig(t *testing.T) *ubuntuRig {
	t.Helper()
	if testing.Short() {
		t.Skip("needs user namespaces, and port 22 on loopback")
	}
	t.Parallel()
	_, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	key, err := ssh.NewSignerFromKey(private)
	require.NoError(t, err)
	return &ubuntuRig{rig: newRig(t), key: key}
}

func (r *ubuntuRig) publicKey() string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(r.key.PublicKey())))
}

type shell struct {
	cloud.Machine
	*ssh.Client
	r *ubuntuRig
}

func (r *ubuntuRig) ubuntu(name string, public bool, script string) shell {
	return r.login(r.server(hcloud.ServerCreateOpts{
		Name: name, PublicNet: &hcloud.ServerCreatePublicNet{EnableIPv4: public, EnableIPv6: true},
		UserData: fmt.Sprintf("#cloud-config\nmanage_etc_hosts: false\nssh_authorized_keys: [%s]\nruncmd: [%q]\n", r.publicKey(), script),
	}), "root")
}

func (r *ubuntuRig) login(machine cloud.Machine, user string) (s shell) {
	r.t.Helper()
	r.until("SSH", func() error {
		conn, err := r.Dial(machine.ID, 22)
		if err != nil {
			return err
		}
		client, channels, requests, err := ssh.NewClientConn(conn, "", &ssh.ClientConfig{
			User: user, Auth: []ssh.AuthMethod{ssh.PublicKeys(r.key)}, HostKeyCallback: ssh.InsecureIgnoreHostKey(),
		})
		if err == nil {
			s = shell{machine, ssh.NewClient(client, channels, requests), r}
		}
		return err
	})
	return s
}

func (s shell) try(script string) (string, error) {
	session, err := s.NewSession()
	if err != nil {
		return "", err
	}
	session.Stdin = strings.NewReader("set -e\n" + script)
	output, err := session.CombinedOutput("sh -s")
	if err != nil {
		err = fmt.Errorf("%w: %s", err, output)
	}
	return strings.TrimSpace(string(output)), err
}

func (s shell) run(script string) string {
	s.r.t.Helper()
	output, err := s.try(script)
	require.NoError(s.r.t, err)
	return output
}

func (s shell) fails(script, message string) {
	s.r.t.Helper()
	_, err := s.try(script)
	assert.ErrorContains(s.r.t, err, message)
}

func put(file, content string) string {
	return fmt.Sprintf("mkdir -p %s\nprintf '%%s\\n' %s >%s\n", filepath.Dir(file), shellescape.Quote(content), file)
}

func TestScriptsStayInTheirScratchRoot(t *testing.T) {
	r := newUbuntuRig(t)
	outside := filepath.Join(t.TempDir(), "outside")
	require.NoError(t, os.WriteFile(outside, []byte("untouched"), 0o600))
	r.web["https://example.com/file"] = "downloaded"
	s := r.ubuntu("box", true, "echo first boot >/run/note")
	assert.Equal(t, "first boot", s.run("cloud-init status --wait >/dev/null; cat /run/note"))

	s.run("test ! -e " + outside + "\n" + put(outside, "inside"))
	inside, err := os.ReadFile(filepath.Join(r.state("box").Root, outside))
	require.NoError(t, err)
	assert.Equal(t, "inside\n", string(inside))
	s.fails("ln -s "+outside+" /tmp/link; curl -o /tmp/link https://example.com/file", "escapes")
	content, _ := os.ReadFile(outside)
	assert.Equal(t, "untouched", string(content))
	assert.Contains(t, s.run("test ! -w /usr/lib; grep CapEff /proc/self/status"), "000000000000000a", "only file modes may be ignored")
	hostNetwork, _ := os.Readlink("/proc/self/ns/net")
	assert.NotEqual(t, hostNetwork, s.run("readlink /proc/self/ns/net"))

	bootID := s.run(put("/etc/systemd/system/count.service", "[Service]\nType=oneshot\nExecStart=sh -c 'echo x >>/var/count'") +
		"systemctl enable --now count; cat /proc/sys/kernel/random/boot_id")
	require.NoError(t, r.Kill("box"))
	require.NoError(t, r.Revive("box"))
	s = r.login(s.Machine, "root")
	assert.NotEqual(t, bootID, s.run("test ! -e /run/note; cat /proc/sys/kernel/random/boot_id"))
	r.until("the unit to run at boot", func() error { return contains(s.run("cat /var/count"), "x\nx") })
}

func TestRescueSystemWritesTheDisk(t *testing.T) {
	r := newUbuntuRig(t)
	want := cloud.Disk{OS: "talos", Architecture: "x86", TalosVersion: "v1.13.9", Schematic: schematic}
	r.web["https://example.com/disk"] = `{"os": "talos", "architecture": "x86", "talosVersion": "v1.13.9", "schematic": "` + schematic + `"}`
	machine := r.server(hcloud.ServerCreateOpts{Name: "builder", StartAfterCreate: new(false)})
	r.PowerOn(machine.ID, []string{r.publicKey()})
	r.login(machine, "root").run("blkdiscard -f /dev/sda; curl -fsSL https://example.com/disk | xz | xz -dc | dd of=/dev/sda; sync")
	require.True(t, r.Shutdown(machine.ID))
	assert.Equal(t, want, r.Snapshot(machine.ID))
	r.PowerOn(machine.ID, nil)
	assert.Equal(t, "v1.13.9", r.state("builder").TalosVersion)
}

func TestPrivateServerNeedsItsGateway(t *testing.T) {
	r := newUbuntuRig(t)
	r.web["https://example.com/file"] = "downloaded"
	const download = "curl -fsS https://example.com/file"
	gateway, private := r.ubuntu("gateway", true, "true"), r.ubuntu("private", false, "true")
	private.fails(download, "no default route")
	private.run(`ip route replace default via 10.0.0.1 dev "$(ip -o -4 addr show | awk '/inet 10\./ { print $2 }')" onlink`)
	private.fails(download, "no route for 0.0.0.0/0")
	action, _, err := r.api.Network.AddRoute(r.ctx, r.network, hcloud.NetworkAddRouteOpts{
		Route: hcloud.NetworkRoute{Destination: cidr("0.0.0.0/0"), Gateway: gateway.PrivateIP.AsSlice()},
	})
	require.NoError(t, err)
	require.NoError(t, r.api.Action.WaitFor(r.ctx, action))
	gateway.run("sysctl -w net.ipv4.ip_forward=1")
	private.fails(download, "does not forward")
	gateway.run("nft -f - <<E\ntable ip t { chain c {\ntype nat hook postrouting priority srcnat;\nip saddr 10.0.0.0/16 oifname eth0 masquerade\n} }\nE")
	assert.Equal(t, "downloaded", private.run(download))

	gateway.run("apt-get install -qy haproxy; useradd -m tunnel\n" +
		put("/home/tunnel/.ssh/authorized_keys", `restrict,port-forwarding,permitopen="127.0.0.1:6443",command="/bin/false" `+r.publicKey()) +
		put("/etc/haproxy/haproxy.cfg", fmt.Sprintf("listen a\nbind :6443\nserver dead 10.0.1.250:22 check\nserver b %s:22 check", private.PrivateIP)) +
		"haproxy -c -f /etc/haproxy/haproxy.cfg; systemctl reload haproxy")
	tunnel := r.login(gateway.Machine, "tunnel")
	tunnel.fails("true", "status 1")
	_, err = tunnel.Dial("tcp", private.PrivateIP.String()+":22")
	assert.ErrorContains(t, err, "prohibited")
	conn, err := tunnel.Dial("tcp", "127.0.0.1:6443")
	require.NoError(t, err)
	banner := make([]byte, 7)
	_, err = conn.Read(banner)
	require.NoError(t, err)
	assert.Equal(t, "SSH-2.0", string(banner))
}

// k3s installs and starts a server or an agent.
func (s shell) k3s(role, config string, servers ...shell) {
	s.r.t.Helper()
	script := put("/usr/local/bin/k3s", "#!/bin/sh\nexec /sandbox/k3s v1.35.9+k3s1 amd64 \"$@\"") +
		put("/etc/rancher/k3s/config.yaml", fmt.Sprintf("node-ip: %s\n%s", s.PrivateIP, config)) +
		put("/etc/systemd/system/k3s.service", "[Service]\nType=notify\nRestart=always\nExecStart=/usr/local/bin/k3s "+role)
	for _, server := range servers {
		script += fmt.Sprintf("echo %s %s >>/etc/hosts\n", server.PrivateIP, apiName)
	}
	s.run(script + "chmod +x /usr/local/bin/k3s; systemctl daemon-reload; systemctl enable k3s; systemctl --no-block restart k3s")
}

func (s shell) authority(name string) pki.Pair {
	read := func(extension string) []byte {
		return []byte(s.run("cat /var/lib/rancher/k3s/server/tls/"+name+extension) + "\n")
	}
	return pki.Pair{Cert: read(".crt"), Key: read(".key")}
}

func (s shell) etcd() *grpc.ClientConn {
	t, authority := s.r.t, s.authority("etcd/server-ca")
	pair, err := authority.Client("etcd-client")
	require.NoError(t, err)
	certificate, err := pair.TLS()
	require.NoError(t, err)
	conn, err := grpc.NewClient("passthrough:///127.0.0.1:2379",
		grpc.WithContextDialer(func(_ context.Context, address string) (net.Conn, error) { return s.Dial("tcp", address) }),
		grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: pki.Pool(authority.Cert), Certificates: []tls.Certificate{*certificate}})))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (s shell) etcdMembers() []*etcdserverpb.Member {
	reply, err := etcdserverpb.NewClusterClient(s.etcd()).MemberList(s.r.ctx, &etcdserverpb.MemberListRequest{Linearizable: true})
	require.NoError(s.r.t, err)
	return reply.GetMembers()
}

func TestK3sCluster(t *testing.T) {
	r := newUbuntuRig(t)
	const (
		server = "token: secret\nagent-token: lesser\nflannel-backend: none\ntls-san: [" + apiName + "]\n"
		join   = "server: https://" + apiName + ":6443\n"
	)
	first, second, agent := r.ubuntu("cp-1", true, "true"), r.ubuntu("cp-2", true, "true"), r.ubuntu("agent", true, "true")
	first.k3s("server", server+"cluster-init: true")
	first.run("systemctl start k3s")
	first.fails("/sandbox/k3s v1.35.9+k3s1 arm64 --version", "Exec format error")
	serverCA, clientCA := first.authority("server-ca"), first.authority("client-ca")
	k := r.kube(first.Machine, serverCA, clientCA)

	second.k3s("server", server+join+"cluster-domain: other", first)
	r.untilProblem("cp-2", "mismatch between servers: cluster-domain")
	second.k3s("server", server+join)
	k.untilNode("cp-2", corev1.ConditionFalse)
	assert.Regexp(t, "^cp-2-[0-9a-f]{8}$", second.etcdMembers()[1].GetName())

	token := fmt.Sprintf("token: K10%x::node:lesser\n", sha256.Sum256(serverCA.Cert))
	for config, problem := range map[string]string{
		token + "flannel-backend: none":                             "not defined: -flannel-backend",
		token + "kubelet-arg: [no-such-flag=1]":                     "unknown flag",
		token + "node-label: [node-role.kubernetes.io/worker=true]": "--node-labels",
		"token: wrong": "not authorized",
		fmt.Sprintf("token: K10%x::node:lesser", sha256.Sum256([]byte{0})): "CA hash",
	} {
		agent.k3s("agent", join+config, first, second)
		r.untilProblem("agent", problem)
	}
	agent.k3s("agent", join+token+"node-label: [tier=edge]")
	assert.Equal(t, "edge", k.untilNode("agent", corev1.ConditionFalse).Labels["tier"])
	agent.run("systemctl start k3s; systemctl restart k3s")
	assert.True(t, strings.HasSuffix(r.events("agent"), "joined down up"), r.events("agent"))
	agent.run("rm /etc/rancher/node/password; systemctl --no-block restart k3s")
	r.untilProblem("agent", "password rejected")
	require.NoError(t, k.Nodes().Delete(r.ctx, "agent", metav1.DeleteOptions{}))
	agent.run("systemctl start k3s")

	snapshot := first.run("k3s etcd-snapshot save >/dev/null; base64 /var/lib/rancher/k3s/server/db/snapshots/*")
	second.run("rm /usr/local/bin/k3s")
	require.NoError(t, k.Nodes().Delete(r.ctx, "cp-2", metav1.DeleteOptions{}))
	assert.Len(t, first.etcdMembers(), 1)
	assert.True(t, strings.HasSuffix(r.events("cp-2"), "joined etcd-left node-deleted"), r.events("cp-2"))
	require.NoError(t, k.Nodes().Delete(r.ctx, "cp-1", metav1.DeleteOptions{}))
	held, err := k.Nodes().Get(r.ctx, "cp-1", metav1.GetOptions{})
	require.NoError(t, err, "etcd keeps its only member, so k3s keeps the Node")
	assert.NotNil(t, held.DeletionTimestamp)
	_, err = k.Nodes().Patch(r.ctx, "cp-1", types.MergePatchType,
		[]byte(`{"metadata": {"annotations": {"etcd.k3s.cattle.io/removed-node-name": "any"}}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	assert.True(t, strings.HasSuffix(r.events("cp-1"), "node-deleted"), r.events("cp-1"))
	assert.Len(t, first.etcdMembers(), 1)

	require.NoError(t, r.Kill("cp-1"))
	second.run("systemctl stop k3s; rm -r /var/lib/rancher /etc/rancher/k3s\nbase64 -d >/root/snapshot <<E\n" + snapshot + "\nE")
	const restore = "/sandbox/k3s v1.35.9+k3s1 amd64 server --cluster-reset --cluster-reset-restore-path=snapshot --node-ip="
	second.fails(restore+second.PrivateIP.String()+" --token=other", "different token")
	second.run(restore + second.PrivateIP.String() + " --token=secret")
	second.k3s("server", server)
	r.kube(second.Machine, serverCA, clientCA).untilNode("cp-1", corev1.ConditionUnknown)
	assert.True(t, bytes.Equal(serverCA.Cert, second.authority("server-ca").Cert), "the CAs come back from the snapshot")
	assert.Len(t, second.etcdMembers(), 1)
}
