package plane

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/hk8s/hk8s/sandbox/nodes/child"
)

// startTimeout is generous because many sandboxes may share few cores.
const startTimeout = 3 * time.Minute

// find looks for the first of the programs in binDir, and then on PATH.
func find(binDir string, programs ...string) (string, error) {
	for _, dir := range append(filepath.SplitList(binDir), filepath.SplitList(os.Getenv("PATH"))...) {
		for _, program := range programs {
			path, err := filepath.Abs(filepath.Join(dir, program))
			if err != nil {
				continue
			}
			if _, err := exec.LookPath(path); err == nil {
				return path, nil
			}
		}
	}
	return "", fmt.Errorf("%s is not installed: run `make tools`", programs[0])
}

// processes are a control plane's programs. When one ends, they all do.
type processes struct {
	dir, binDir string
	ctx         context.Context
	cancel      context.CancelCauseFunc
	running     sync.WaitGroup
}

func (p *processes) command(args []string, programs ...string) (*exec.Cmd, error) {
	path, err := find(p.binDir, programs...)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(p.ctx, path, args...)
	cmd.Dir = p.dir
	// No inherited proxy or kubeconfig. Memory is traded for less garbage collection.
	cmd.Env = []string{"GOGC=400", "ETCDCTL_API=3"}
	return cmd, nil
}

func (p *processes) start(program string, args ...string) error {
	cmd, err := p.command(args, program)
	if err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(p.dir, program+".log"))
	if err != nil {
		return err
	}
	cmd.Stdout, cmd.Stderr = log, log
	p.running.Go(func() {
		err := errors.Join(child.Run(cmd), log.Close())
		output, _ := os.ReadFile(log.Name())
		p.cancel(errors.Join(fmt.Errorf("%s stopped: %s", program, lastLines(output)), err))
	})
	return nil
}

func lastLines(output []byte) string {
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	return strings.Join(lines[max(0, len(lines)-3):], "\n")
}

// await polls until ready succeeds, or a process ends.
func (p *processes) await(what string, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(p.ctx, startTimeout)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", what, errors.Join(context.Cause(ctx), err))
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// freeAddress picks a port on a random loopback address, where nobody else will take it meanwhile.
func freeAddress() (netip.AddrPort, error) {
	address := netip.AddrFrom4([4]byte{127, 0, byte(1 + rand.IntN(254)), byte(1 + rand.IntN(254))})
	listener, err := net.Listen("tcp4", netip.AddrPortFrom(address, 0).String())
	if err != nil {
		return netip.AddrPort{}, err
	}
	free, err := netip.ParseAddrPort(listener.Addr().String())
	return free, errors.Join(err, listener.Close())
}
