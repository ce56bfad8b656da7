package ubuntu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/hk8s/hk8s/sandbox/nodes/guest"
	"github.com/hk8s/hk8s/sandbox/nodes/jail"
)

// haproxy passes one TCP port on to whichever of its servers answers.
type haproxy struct {
	port     int
	servers  []netip.AddrPort
	listener *guest.Listener
}

func parseHAProxy(text string) (*haproxy, error) {
	if text != "" && !strings.HasSuffix(text, "\n") {
		return nil, errors.New("missing LF on last line")
	}
	config := &haproxy{}
	others := strings.Fields("global defaults listen frontend backend default_backend user group mode option retries timeout balance log maxconn default-server")
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		var err error
		switch words := strings.Fields(line); {
		case len(words) == 0 || slices.Contains(others, words[0]):
		case words[0] == "bind" && len(words) == 2 && config.port == 0:
			config.port, err = strconv.Atoi(strings.TrimLeft(words[1], "*:"))
		case words[0] == "server" && len(words) >= 3:
			var server netip.AddrPort
			server, err = netip.ParseAddrPort(words[2])
			config.servers = append(config.servers, server)
		default:
			err = errors.New("unknown keyword")
		}
		if err != nil {
			return nil, fmt.Errorf("parsing %q: %w", strings.TrimSpace(line), err)
		}
	}
	return config, nil
}

func (n *Node) haproxyCommand(_ context.Context, call *jail.Call) error {
	options, _, err := call.Options("-c -q -f=")
	if err != nil || options["-c"] == "" || !n.files.Exists(call.Path(options["-f"])) {
		return cmp.Or(err, errors.New("the sandbox only checks a configuration file that exists"))
	}
	_, err = parseHAProxy(n.files.Read(call.Path(options["-f"])))
	return err
}

// reloadHAProxy keeps the connections of a port that stays.
func (n *Node) reloadHAProxy(u *unit) error {
	next, err := parseHAProxy(n.files.Read("/etc/haproxy/haproxy.cfg"))
	if err != nil {
		return err
	}
	if u.daemon != nil && n.proxy.port == next.port {
		n.proxy.servers = next.servers
		return nil
	}
	if u.endDaemon(); next.port == 0 {
		return nil
	}
	n.proxy, next.listener = next, n.server.Listen(next.port)
	u.daemon = &daemon{stop: func() { _ = next.listener.Close() }}
	n.world.Go(func() {
		for turn := 0; ; turn++ {
			client, err := next.listener.Accept()
			if err != nil {
				return
			}
			if server := n.dialAny(next, turn); server != nil {
				n.world.Go(func() { guest.Splice(client, server) })
			} else {
				_ = client.Close()
			}
		}
	})
	return nil
}

func (n *Node) dialAny(proxy *haproxy, first int) net.Conn {
	n.world.Lock()
	defer n.world.Unlock()
	for i := range proxy.servers {
		server := proxy.servers[(first+i)%len(proxy.servers)]
		if conn, err := n.dial(server.Addr().String(), int(server.Port())); err == nil {
			return conn
		}
	}
	return nil
}
