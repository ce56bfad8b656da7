package ubuntu

import (
	"fmt"
	"net/netip"

	"github.com/hk8s/hk8s/internal/kube"
	"github.com/hk8s/hk8s/internal/machine"
)

// Gateway is the server that does NAT for private nodes and is the way in to them.
type Gateway struct {
	Network netip.Prefix
	// RootKeys are lines of root's authorized_keys. TunnelKeys may only forward a port to the API.
	RootKeys, TunnelKeys []string
}

const (
	tunnelUser    = "tunnel"
	tunnelOptions = `restrict,port-forwarding,permitopen="127.0.0.1:6443",command="/bin/false" `

	natUnit = `[Unit]
Description=NAT for the private network
After=network.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=nft -f /etc/hk8s/nat.nft

[Install]
WantedBy=multi-user.target
`
)

// Script sets up NAT and the logins.
func (g Gateway) Script() string {
	s := NewScript()
	s.Include(source("host.sh"))
	takePrivateLinksAtBoot(s)
	s.Put(RootKeysFile, 0o600, Lines(g.RootKeys...))
	var tunnelKeys []string
	for _, key := range g.TunnelKeys {
		tunnelKeys = append(tunnelKeys, tunnelOptions+key)
	}
	s.Run("add_user", tunnelUser, Lines(tunnelKeys...))
	// port-forwarding in a key's options would also let it listen on the gateway.
	s.Put("/etc/ssh/sshd_config.d/hk8s.conf", 0o644, Lines("AllowTcpForwarding local", "AllowStreamLocalForwarding no"))
	s.Run("systemctl", "try-restart", "ssh")

	s.Run("install_packages", "nftables", "haproxy")
	s.Put("/etc/sysctl.d/90-hk8s.conf", 0o644, Lines("net.ipv4.ip_forward = 1"))
	s.Run("sysctl", "-q", "-w", "net.ipv4.ip_forward=1")
	s.Put("/etc/hk8s/nat.nft", 0o644, Lines(
		"table ip hk8s",
		"flush table ip hk8s",
		"table ip hk8s {",
		"\tchain postrouting {",
		"\t\ttype nat hook postrouting priority srcnat;",
		fmt.Sprintf("\t\tip saddr %s oifname \"eth0\" masquerade", g.Network),
		"\t}",
		"}"))
	s.Put("/etc/systemd/system/hk8s-nat.service", 0o644, natUnit)
	s.Run("systemctl", "daemon-reload")
	s.Run("systemctl", "enable", "--quiet", "hk8s-nat.service")
	s.Run("systemctl", "restart", "hk8s-nat.service")
	return s.String()
}

// ForwardScript makes the gateway pass the Kubernetes API on to the control planes that answer.
func ForwardScript(controlPlanes []machine.Machine) string {
	config := []string{
		"global",
		"\tuser haproxy",
		"\tgroup haproxy",
		"listen kubernetes",
		fmt.Sprintf("\tbind :%d", kube.APIPort),
		"\tmode tcp",
		"\toption redispatch",
		"\tretries 3",
		"\ttimeout connect 5s",
		"\ttimeout client 4h",
		"\ttimeout server 4h",
	}
	for _, m := range controlPlanes {
		config = append(config, fmt.Sprintf("\tserver %s %s check", m.Name, netip.AddrPortFrom(m.PrivateIP, kube.APIPort)))
	}
	s := NewScript()
	s.Put("/etc/haproxy/haproxy.cfg", 0o644, Lines(config...))
	s.Run("haproxy", "-c", "-q", "-f", "/etc/haproxy/haproxy.cfg")
	s.Run("systemctl", "enable", "--quiet", "--now", "haproxy.service")
	s.Run("systemctl", "reload", "haproxy.service")
	return s.String()
}
