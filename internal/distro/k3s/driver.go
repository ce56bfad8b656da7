package k3s

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/internal/plan"
	"github.com/hk8s/hk8s/internal/remote"
	"github.com/hk8s/hk8s/internal/version"
	"github.com/hk8s/hk8s/internal/wait"
)

const (
	// readTimeout bounds a session that only reads, and actTimeout one that may download.
	readTimeout = machine.CallTimeout
	actTimeout  = 30 * time.Minute
)

// Driver is the machine.Driver of k3s.
type Driver struct {
	Secrets *Secrets
	Access  *remote.Access
	// Pools are the configs of the declared pools, by name.
	Pools map[string]Config

	// rotation is nil unless one is under way, from the former secrets.
	rotation *plan.Rotation
	former   *Secrets
	// swapped is set once the key of Secrets has been changed through this driver.
	swapped atomic.Bool
}

// session is one connection to a node, with what the node reported at its start.
type session struct {
	*remote.Shell
	configured, retired, hasData bool
	service, bootID, hostDigest  string
	// digest and version are those with which k3s last started.
	digest  string
	version version.Version
	// edited are the files that differ from what hk8s last wrote, and certificates a text that has k3s's own.
	edited       []string
	certificates string
}

func (d *Driver) withSession(ctx context.Context, m machine.Machine, timeout time.Duration, work func(context.Context, session) error) error {
	shell, err := d.Access.Shell(ctx, m) // It bounds itself, as first contact waits for cloud-init.
	if err != nil {
		return fmt.Errorf("SSH: %w", err)
	}
	defer shell.Close()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	look, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	output, err := shell.Script(look, statusScript)
	if err != nil {
		return err
	}
	report := map[string]string{}
	for line := range strings.Lines(output) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		report[key] = value
	}
	switch service, whole := report["service"]; {
	case !whole:
		return errors.New("its report was cut short")
	case service == "deactivating":
		return errors.New("k3s is stopping")
	}
	digest, started, _ := strings.Cut(report["started"], " ")
	return work(ctx, session{
		Shell: shell, configured: report["configured"] != "", retired: report["retired"] != "", hasData: report["data"] != "",
		service: report["service"], bootID: report["boot"], hostDigest: report["host"], digest: digest, version: version.Version(started),
		edited: editedFiles(output), certificates: output,
	})
}

func (s session) run(ctx context.Context, script string) error {
	_, err := s.Script(ctx, script)
	return err
}

func (d *Driver) install(m machine.Machine, v version.Version) (installation, error) {
	config := d.Pools[m.Pool]
	if m.Autoscaled {
		m = machine.Machine{}
	}
	i, err := config.install(d.Secrets, m, v)
	if err != nil {
		return i, wait.Final(err)
	}
	return i, nil
}

// Observe implements machine.Driver.
func (d *Driver) Observe(ctx context.Context, m machine.Machine) (status machine.Status, err error) {
	err = d.withSession(ctx, m, readTimeout, func(ctx context.Context, s session) error {
		status = d.status(ctx, s)
		return nil
	})
	return status, err
}

func (d *Driver) status(ctx context.Context, s session) machine.Status {
	status := machine.Status{Configured: s.configured, Kubernetes: s.version, BootID: s.bootID, EtcdData: s.hasData, EtcdLeft: s.retired}
	if s.service != "active" {
		status.Problem = fmt.Sprintf("k3s is %s; see `journalctl -u k3s` on it", s.service)
	}
	status.EtcdServing = s.hasData && d.etcdServes(ctx, s)
	return status
}

// Pending implements machine.Driver.
func (d *Driver) Pending(ctx context.Context, m machine.Machine, v version.Version) (change machine.Change, err error) {
	i, err := d.install(m, v)
	if err != nil {
		return change, err
	}
	err = d.withSession(ctx, m, readTimeout, func(_ context.Context, s session) error {
		switch {
		case s.version != v:
			change = machine.Disruptive
		case s.digest != i.digest || slices.ContainsFunc(s.edited, isReadAtStart):
			change = machine.Restart
		case s.hostDigest != i.hostDigest || s.retired || len(s.edited) > 0:
			change = machine.InPlace
		}
		return nil
	})
	return change, err
}

// Apply implements machine.Driver.
func (d *Driver) Apply(ctx context.Context, m machine.Machine, v version.Version) error {
	i, err := d.install(m, v)
	if err != nil {
		return err
	}
	return d.withSession(ctx, m, actTimeout, func(ctx context.Context, s session) error { return s.run(ctx, i.join()) })
}

// AdvanceAPIServer implements machine.Driver. k3s is one program, so there is nothing to part.
func (d *Driver) AdvanceAPIServer(context.Context, machine.Machine, version.Version) error {
	return nil
}

// Register implements machine.Driver.
func (d *Driver) Register(ctx context.Context, m machine.Machine) error {
	return d.withSession(ctx, m, readTimeout, func(ctx context.Context, s session) error {
		return s.run(ctx, "systemctl --no-block restart k3s.service")
	})
}
