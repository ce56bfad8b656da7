package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/internal/wait"
)

const (
	sshPort          = 22
	handshakeTimeout = machine.CallTimeout - 5*time.Second
	// keepAlive notices a machine that died in the middle of a long script.
	keepAlive = 15 * time.Second
)

// Shell is an SSH connection as root.
type Shell struct {
	client *ssh.Client
	// hostKey is the key that the server proved it holds.
	hostKey ssh.PublicKey
}

func login(ctx context.Context, conn net.Conn, seeds []Seed, trust func(ssh.PublicKey) error) (*Shell, error) {
	// A connection through the gateway has no deadlines, so it is closed instead.
	handshake, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	defer context.AfterFunc(handshake, func() { _ = conn.Close() })()

	var keys []ssh.Signer
	for _, seed := range seeds {
		keys = append(keys, seed.ClientKey().signer())
	}
	shell := &Shell{}
	sshConn, channels, requests, err := ssh.NewClientConn(conn, "", &ssh.ClientConfig{
		User:              "root",
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(keys...)},
		HostKeyAlgorithms: []string{ssh.KeyAlgoED25519},
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			shell.hostKey = key
			return trust(key)
		},
	})
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	shell.client = ssh.NewClient(sshConn, channels, requests)
	go func() {
		for shell.alive() {
			time.Sleep(keepAlive)
		}
	}()
	return shell, nil
}

// alive asks the server for a sign of life, and closes the connection when there is none.
func (s *Shell) alive() bool {
	defer time.AfterFunc(keepAlive, s.Close).Stop()
	_, _, err := s.client.SendRequest("keepalive@openssh.com", true, nil)
	return err == nil
}

// Close ends the connection.
func (s *Shell) Close() { _ = s.client.Close() }

// Dial connects to an address from the server.
func (s *Shell) Dial(ctx context.Context, address string) (net.Conn, error) {
	return s.client.DialContext(ctx, "tcp", address)
}

// Script runs a shell script and returns what it printed. The script travels on standard input, so
// that its secrets are in no command line; it is read whole before any of it runs.
func (s *Shell) Script(ctx context.Context, script string) (string, error) {
	return s.Run(ctx, "sh -s", strings.NewReader("{\n"+script+"\n} </dev/null\n"))
}

// exitTryAgain is the status (EX_TEMPFAIL) with which a script asks to be run again.
const exitTryAgain = 75

// Run runs a command. A failure is final, unless the connection broke or the command exits with 75.
func (s *Shell) Run(ctx context.Context, command string, input io.Reader) (string, error) {
	defer context.AfterFunc(ctx, s.Close)()
	session, err := s.client.NewSession()
	if err != nil {
		return "", err
	}
	defer func() { _ = session.Close() }()

	var stdout, stderr bytes.Buffer
	session.Stdin, session.Stdout, session.Stderr = input, &stdout, &stderr
	err = session.Run(command)
	var exit *ssh.ExitError
	if !errors.As(err, &exit) || exit.Signal() != "" {
		return stdout.String(), err
	}
	lines := strings.Split(strings.TrimSpace(stderr.String()), "\n")
	err = fmt.Errorf("its script exited with status %d: %s", exit.ExitStatus(), strings.Join(lines[max(0, len(lines)-8):], "\n"))
	if exit.ExitStatus() != exitTryAgain {
		err = wait.Final(err)
	}
	return "", err
}
