package remote

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"github.com/hk8s/hk8s/internal/machine"
)

// Running nodes hold these keys, so the derivation can never change.
func TestKeysAreDerivedTheSameWayForEver(t *testing.T) {
	seed := Seed("seed")
	assert.Equal(t, []string{
		"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGrorVDtzJpKaqjoNWGRqdx+KLkcmzqkeyX3lR0lpT1G",
		"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAICW6CkpEFSHOveenuyn9KL1+pATeKxd6/xNjRMY5F9US",
		"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIFrV8Ogk2OFG4YH2uGzFu2YcsfFTmBlvcT2hVdxdE7Zt",
	}, []string{seed.ClientKey().Public(), seed.BootHostKey("a").Public(), seed.HostKey(1).Public()})
}

func TestAPrivateKeyHasOneTextThatSSHReads(t *testing.T) {
	key := Seed("seed").HostKey(1)
	assert.Equal(t, key.Private(), Seed("seed").HostKey(1).Private())
	parsed, err := ssh.ParsePrivateKey([]byte(key.Private()))
	require.NoError(t, err)
	assert.True(t, key.is(parsed.PublicKey()))
}

func TestTheBootHostKeyIsTrustedOnlyAtFirstContact(t *testing.T) {
	seed, node := Seed("seed"), machine.Machine{Name: "a", ID: 1}
	for name, c := range map[string]struct {
		presented      Key
		fresh, trusted bool
	}{
		"its own key":              {seed.HostKey(1), false, true},
		"its boot key, at first":   {seed.BootHostKey("a"), true, true},
		"its boot key, later":      {seed.BootHostKey("a"), false, false},
		"another node's boot key":  {seed.BootHostKey("b"), true, false},
		"its predecessor's key":    {seed.HostKey(2), true, false},
		"another cluster's equals": {Seed("other").HostKey(1), true, false},
	} {
		t.Run(name, func(t *testing.T) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			require.NoError(t, err)
			defer func() { _ = listener.Close() }()
			go func() {
				config := &ssh.ServerConfig{NoClientAuth: true}
				config.AddHostKey(c.presented.signer())
				if conn, err := listener.Accept(); err == nil {
					_, _, _, _ = ssh.NewServerConn(conn, config)
				}
			}()
			conn, err := net.Dial("tcp", listener.Addr().String())
			require.NoError(t, err)
			defer func() { _ = conn.Close() }()

			access := &Access{Seed: seed, BootKeyName: func(m machine.Machine) (string, bool) { return m.Name, c.fresh }}
			_, err = login(context.Background(), conn, []Seed{seed}, access.trust(node))
			assert.Equal(t, c.trusted, err == nil, err)
		})
	}
}

func TestAMachineIsHeardOnlyWhenItSendsSomething(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = listener.Close() }()
	address, heard := listener.Addr().(*net.TCPAddr).AddrPort(), false
	access := &Access{Heard: func() { heard = true }}
	for _, sent := range []string{"", "hello"} {
		conn, err := access.Dial(t.Context(), machine.Machine{PublicIP: address.Addr()}, int(address.Port()))
		require.NoError(t, err)
		other, err := listener.Accept()
		require.NoError(t, err)
		_, err = io.WriteString(other, sent)
		require.NoError(t, errors.Join(err, other.Close()))
		_, err = io.ReadAll(conn)
		require.NoError(t, errors.Join(err, conn.Close()))
		assert.Equal(t, sent != "", heard)
	}
}
