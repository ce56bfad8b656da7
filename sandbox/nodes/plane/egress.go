package plane

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/hk8s/hk8s/sandbox/nodes/pki"
)

const egressConfig = `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
  - {name: cluster, connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: "%[1]s"}}}}
  - {name: controlplane, connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: "%[1]s"}}}}
`

// serveEgress opens the socket that takes all of the API server's outgoing connections, other than
// to etcd, and returns the configuration that says so. It forwards nothing. It plays an aggregated
// API without resources, which keeps discovery and namespace deletion working.
func serveEgress(ctx context.Context, authority pki.Pair) ([]byte, error) {
	certificate, err := authority.ServerTLS("egress.invalid")
	if err != nil {
		return nil, err
	}
	// An abstract socket, because the path of a file could be too long for one.
	name := "@hk8s-egress-" + rand.Text()
	listener, err := net.Listen("unix", name)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /apis/{group}/{version}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"kind":"APIResourceList","apiVersion":"v1","groupVersion":%q,"resources":[]}`,
			r.PathValue("group")+"/"+r.PathValue("version"))
	})
	server := &http.Server{
		Handler: mux, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0),
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{*certificate}},
	}
	go func() { _ = server.ServeTLS(tunnels{listener}, "", "") }()
	context.AfterFunc(ctx, func() { _, _ = server.Close(), listener.Close() })
	return fmt.Appendf(nil, egressConfig, name), nil
}

// tunnels accepts connections that open with a CONNECT request, whatever its target.
type tunnels struct{ net.Listener }

func (t tunnels) Accept() (net.Conn, error) {
	conn, err := t.Listener.Accept()
	if err != nil {
		return nil, err
	}
	_ = conn.SetReadDeadline(time.Now().Add(5 * time.Second))
	if _, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
	}
	_ = conn.SetReadDeadline(time.Time{})
	return conn, nil
}
