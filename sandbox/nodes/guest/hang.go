package guest

import (
	"context"
	"io"
	"net"
	"time"
)

// Hang is Kill, except that the server's ports stay open: they keep their connections, take new ones,
// and never answer. That lasts until it is revived, killed or switched off.
func (s *Server) Hang() {
	s.killed = true
	s.Freeze()
}

// Freeze is Hang, except that the server boots again after a power cycle.
func (s *Server) Freeze() {
	if s.running != nil {
		var hung context.Context
		hung, s.endHang = context.WithCancel(s.World.ctx)
		for _, listener := range s.ports {
			listener.hang(hung)
		}
	}
	s.stop()
}

// unhang closes the ports that Hang or Freeze left open.
func (s *Server) unhang() {
	if s.endHang != nil {
		s.endHang()
		s.endHang = nil
		for _, listener := range s.ports {
			listener.closePublic()
		}
	}
}

// hang takes the port from whatever serves it, until ctx ends.
func (l *Listener) hang(ctx context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conns == nil {
		return
	}
	l.hung = ctx
	context.AfterFunc(ctx, l.closePublic)
	for conn := range l.conns {
		conn.hung.Store(true)
		_ = conn.SetDeadline(time.Now()) // Ends its handler's calls.
		context.AfterFunc(ctx, func() { _ = conn.Conn.Close() })
	}
	close(l.closed)
	l.conns = nil
}

// ignore reads a connection until its client gives up, or ctx ends.
func ignore(ctx context.Context, conn net.Conn) {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	go func() {
		defer stop()
		_, _ = io.Copy(io.Discard, conn)
		_ = conn.Close()
	}()
}

// Read implements net.Conn.
func (c *Conn) Read(p []byte) (int, error) {
	if c.hung.Load() {
		return 0, net.ErrClosed
	}
	return c.Conn.Read(p)
}

// Write implements net.Conn.
func (c *Conn) Write(p []byte) (int, error) {
	if c.hung.Load() {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(p)
}
