package k3s

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"github.com/hk8s/hk8s/internal/distro/ubuntu"
	"github.com/hk8s/hk8s/internal/kube"
	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/internal/pki"
	"github.com/hk8s/hk8s/internal/plan"
	"github.com/hk8s/hk8s/internal/wait"
)

const (
	serverFolder = "/var/lib/rancher/k3s/server/"
	passwdFile   = serverFolder + "cred/passwd"
	// regenerateFile has a server that starts get a new certificate for port 6443, which all servers share.
	regenerateFile = serverFolder + "tls/dynamic-cert-regenerate"
	stagingFolder  = "/var/lib/hk8s/rotation"
)

// PreparePass implements machine.Driver. It changes the datastore through one server.
func (d *Driver) PreparePass(ctx context.Context, machines []machine.Machine) error {
	servers := slices.DeleteFunc(slices.Clone(machines), func(m machine.Machine) bool { return !m.ControlPlane })
	switch d.rotation.Name {
	case passwordsPass:
		return d.savePasswords(ctx, servers)
	case addKeyPass, useKeyPass, dropKeyPass, swapKeyPass:
		return d.advanceSecretsKey(ctx, servers)
	case revokePass:
		if err := d.checkNewCertificate(ctx, servers); err != nil {
			return err
		}
	}
	return d.onServing(ctx, servers, d.saveAuthorities)
}

// onServing does work on the first server whose etcd serves.
func (d *Driver) onServing(ctx context.Context, servers []machine.Machine, work func(context.Context, machine.Machine, session) error) error {
	errs := []error{errNoneServes}
	for _, m := range servers {
		serves := false
		err := d.withSession(ctx, m, actTimeout, func(ctx context.Context, s session) error {
			if serves = d.status(ctx, s).EtcdServing; !serves {
				return errors.New("its etcd does not serve")
			}
			return work(ctx, m, s)
		})
		if serves {
			return err
		}
		errs = append(errs, fmt.Errorf("%s: %s", m.Name, err.Error())) // None of them is final.
	}
	return errors.Join(errs...)
}

var errNoneServes = errors.New("no control plane serves")

// saveAuthorities writes the files anew each time, as the datastore keeps their age and a server dies of newer ones on its disk.
func (d *Driver) saveAuthorities(ctx context.Context, _ machine.Machine, s session) error {
	onDisk, err := s.Script(ctx, "cat "+serverFolder+"tls/service.key")
	if err != nil {
		return err
	}
	script, folder := ubuntu.NewScript(), stagingFolder+"/tls/"
	script.Include("trap 'rm -rf " + stagingFolder + "' EXIT")
	for _, ca := range d.Secrets.authorities() {
		script.Put(folder+ca.file+".crt", 0o600, ca.Cert)
		script.Put(folder+ca.file+".key", 0o600, ca.Key)
	}
	keys, err := serviceKeys(onDisk, ownSecrets(d.rotation.Secrets).ServiceKey, d.rotation.Name)
	if err != nil {
		return wait.Final(err)
	}
	script.Put(folder+"service.key", 0o600, keys)
	command := "/usr/local/bin/k3s certificate rotate-ca --path=" + stagingFolder
	if d.rotation.Name == revokePass { // k3s refuses a file of one certificate. The same ones have passed its checks in the pass before.
		command += " --force"
	}
	script.Include(orTryAgain(command))
	return s.run(ctx, script.String())
}

// orTryAgain is for a command that fails while its server is still starting.
func orTryAgain(command string) string { return command + " >&2 || exit 75" }

// serviceKeys orders the keys for a pass. The first signs, and all are accepted.
func serviceKeys(onDisk, next string, pass plan.PassName) (string, error) {
	old, err := pki.KeysWithout(onDisk, next)
	switch {
	case pass == revokePass:
		return next, nil
	case err != nil:
		return "", fmt.Errorf("its service.key: %w", err)
	case pass == trustPass:
		return old + next, nil
	}
	return next + old, nil
}

// checkNewCertificate keeps the old CA from being dropped while a server still presents a certificate from it.
func (d *Driver) checkNewCertificate(ctx context.Context, servers []machine.Machine) error {
	errs := []error{errNoneServes}
	for _, m := range servers {
		_, err := d.supervisor(ctx, m, http.MethodGet, "/ping", "", nil)
		if err == nil {
			return nil
		}
		errs = append(errs, fmt.Errorf("%s: %w", m.Name, err))
	}
	return fmt.Errorf("%w\nIf its certificate is from the old CA, run `k3s certificate rotate --service k3s-server` on a control plane, and restart k3s there", errors.Join(errs...))
}

// supervisor makes a request as the server's user, and trusts only the new CA.
func (d *Driver) supervisor(ctx context.Context, m machine.Machine, method, path, password string, body []byte) (status int, _ error) {
	tlsConfig, err := pki.Trust(ownSecrets(d.rotation.Secrets).ServerCA.Cert, kube.APIName)
	if err != nil {
		return 0, err
	}
	client := http.Client{Timeout: readTimeout, Transport: &http.Transport{
		TLSClientConfig: tlsConfig, DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return d.Access.Dial(ctx, m, kube.APIPort) },
	}}
	request, err := http.NewRequestWithContext(ctx, method, kube.URL(kube.APIName)+path, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	if password != "" {
		request.SetBasicAuth("server", password)
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}

// savePasswords changes both passwords. k3s has a command only for the server's, which saves the agents' from the disk
// with it, and takes the new one on its command line; this is the request that the command makes.
func (d *Driver) savePasswords(ctx context.Context, servers []machine.Machine) error {
	err := d.onServing(ctx, servers, func(ctx context.Context, m machine.Machine, s session) error {
		if saved, err := d.hasPassword(ctx, s); saved || err != nil {
			return err
		}
		// The file keeps its age, or a server that restarts just now would die of it.
		script := ubuntu.NewScript()
		script.Put(passwdFile+".next", 0o600, ubuntu.Lines(d.former.ServerPassword+",server,server,k3s:server", d.Secrets.AgentPassword+",node,node,k3s:agent"))
		script.Run("touch", "-r", passwdFile, passwdFile+".next")
		script.Run("mv", "-f", passwdFile+".next", passwdFile)
		if err := s.run(ctx, script.String()); err != nil {
			return err
		}
		body, err := json.Marshal(map[string]string{"newToken": d.Secrets.ServerPassword})
		if err != nil {
			return err
		}
		status, err := d.supervisor(ctx, m, http.MethodPut, "/v1-k3s/token", d.former.ServerPassword, body)
		if err == nil && status != http.StatusOK {
			err = fmt.Errorf("%s answers %d to the new token; see `journalctl -u k3s` on it", m.Name, status)
		}
		return err
	})
	// Once the password is saved, a server that restarts with the old one dies, and may take the quorum with it.
	if errors.Is(err, errNoneServes) && slices.ContainsFunc(servers, func(m machine.Machine) bool { return d.tookPassword(ctx, m) }) {
		return nil
	}
	return err
}

func (d *Driver) hasPassword(ctx context.Context, s session) (saved bool, err error) {
	err = d.withEtcd(ctx, s, func(ctx context.Context, conn *grpc.ClientConn) error {
		reply, err := etcdserverpb.NewKVClient(conn).Range(ctx, &etcdserverpb.RangeRequest{Key: []byte(d.Secrets.bootstrapKey())})
		saved = len(reply.GetKvs()) > 0
		return err
	})
	return saved, err
}

func (d *Driver) tookPassword(ctx context.Context, m machine.Machine) (took bool) {
	_ = d.withSession(ctx, m, readTimeout, func(ctx context.Context, s session) error {
		token, err := s.Script(ctx, "cat "+serverFolder+"token")
		took = strings.Contains(token, d.Secrets.ServerPassword)
		return err
	})
	return took
}

// encryptionStatus is what `k3s secrets-encrypt status` says of one server.
type encryptionStatus struct {
	Stage string
	// HashMatch is set while all servers have the same keys and stage.
	HashMatch bool
}

// advanceSecretsKey runs a pass's command, unless a server shows that it has run.
func (d *Driver) advanceSecretsKey(ctx context.Context, servers []machine.Machine) error {
	const finished, tool = "reencrypt_finished", "/usr/local/bin/k3s secrets-encrypt "
	step := map[plan.PassName]struct{ command, stage string }{
		addKeyPass: {"prepare", "prepare"}, useKeyPass: {"rotate", "rotate"}, dropKeyPass: {"reencrypt", finished}, swapKeyPass: {"rotate-keys", finished},
	}[d.rotation.Name]
	done := func() (bool, error) {
		for _, m := range servers {
			var status encryptionStatus
			err := d.withSession(ctx, m, readTimeout, func(ctx context.Context, s session) error {
				output, err := s.Script(ctx, tool+"status --output json")
				return errors.Join(err, json.Unmarshal([]byte(output), &status))
			})
			switch {
			case err != nil: // If it has run the command, k3s refuses to run that again.
			case strings.HasPrefix(status.Stage, "reencrypt_") && status.Stage != finished:
				return false, fmt.Errorf("%s is encrypting the Secrets anew, about five a second", m.Name)
			// Before a swap the stage may be the same, from an earlier rotation. A lone server just swaps again.
			case status.Stage == step.stage && (d.rotation.Name != swapKeyPass || !status.HashMatch || d.swapped.Load()):
				return true, nil
			}
		}
		return false, nil
	}
	if already, err := done(); already || err != nil {
		return err
	}
	err := d.onServing(ctx, servers, func(ctx context.Context, _ machine.Machine, s session) error {
		return s.run(ctx, orTryAgain(tool+step.command))
	})
	if err != nil {
		return err
	}
	d.swapped.Store(true)
	if now, err := done(); now || err != nil {
		return err
	}
	return errors.New("no control plane has reached the stage " + step.stage)
}
