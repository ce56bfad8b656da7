package plane

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/hk8s/hk8s/sandbox/nodes/child"
)

// ErrBadSnapshot is returned for a file that etcd will not restore.
var ErrBadSnapshot = errors.New("the snapshot cannot be restored")

// StartStore starts a plane's etcd in a new folder under dir: empty, or from a snapshot if that is not nil.
func StartStore(ctx context.Context, dir, binDir string, snapshot []byte) (*Plane, error) {
	dir, err := os.MkdirTemp(dir, "control-plane.")
	if err != nil {
		return nil, err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	p := &Plane{processes: processes{dir: dir, binDir: binDir}}
	p.ctx, p.cancel = context.WithCancelCause(ctx)
	if err := p.startEtcd(snapshot); err != nil {
		p.Stop()
		return nil, err
	}
	return p, nil
}

func (p *Plane) startEtcd(snapshot []byte) error {
	client, err := freeAddress()
	if err != nil {
		return err
	}
	peer, err := freeAddress()
	if err != nil {
		return err
	}
	p.etcdURL = "http://" + client.String()
	peerURL := "http://" + peer.String()
	identity := []string{"--name=store", "--data-dir=etcd", "--initial-cluster=store=" + peerURL, "--initial-advertise-peer-urls=" + peerURL}
	if snapshot != nil {
		if err := p.restore(snapshot, identity); err != nil {
			return err
		}
	}
	err = p.start("etcd", append(identity, "--listen-peer-urls="+peerURL, "--listen-client-urls="+p.etcdURL,
		"--advertise-client-urls="+p.etcdURL, "--unsafe-no-fsync", "--logger=zap", "--log-level=error",
		// The only member elects itself after one timeout.
		"--heartbeat-interval=40", "--election-timeout=200")...)
	if err != nil {
		return err
	}
	p.etcd, err = grpc.NewClient("passthrough:///"+client.String(), grpc.WithNoProxy(),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 25 * time.Millisecond, Multiplier: 1, MaxDelay: time.Second},
			MinConnectTimeout: startTimeout,
		}))
	if err != nil {
		return err
	}
	return p.await("etcd", func(ctx context.Context) error {
		_, err := p.Get(ctx, "health")
		return err
	})
}

func (p *Plane) restore(snapshot []byte, identity []string) error {
	if err := os.WriteFile(filepath.Join(p.dir, "snapshot.db"), snapshot, 0o600); err != nil {
		return err
	}
	cmd, err := p.command(append([]string{"snapshot", "restore", "snapshot.db"}, identity...), "etcdutl", "etcdctl")
	if err != nil {
		return err
	}
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	if child.Run(cmd) != nil {
		return fmt.Errorf("%w: %s", ErrBadSnapshot, lastLines(output.Bytes()))
	}
	return nil
}

// Get reads a key from etcd, and returns nil when there is none.
func (p *Plane) Get(ctx context.Context, key string) ([]byte, error) {
	reply, err := etcdserverpb.NewKVClient(p.etcd).Range(ctx, &etcdserverpb.RangeRequest{Key: []byte(key)})
	if err != nil || len(reply.GetKvs()) == 0 {
		return nil, err
	}
	return reply.GetKvs()[0].GetValue(), nil
}

// Put writes a key to etcd.
func (p *Plane) Put(ctx context.Context, key string, value []byte) error {
	_, err := etcdserverpb.NewKVClient(p.etcd).Put(ctx, &etcdserverpb.PutRequest{Key: []byte(key), Value: value})
	return err
}

// Replace writes a key and, in the same step, deletes oldKey if that is another.
func (p *Plane) Replace(ctx context.Context, oldKey, key string, value []byte) error {
	steps := []*etcdserverpb.RequestOp{{Request: &etcdserverpb.RequestOp_RequestPut{RequestPut: &etcdserverpb.PutRequest{Key: []byte(key), Value: value}}}}
	if oldKey != key {
		steps = append(steps, &etcdserverpb.RequestOp{Request: &etcdserverpb.RequestOp_RequestDeleteRange{
			RequestDeleteRange: &etcdserverpb.DeleteRangeRequest{Key: []byte(oldKey)},
		}})
	}
	_, err := etcdserverpb.NewKVClient(p.etcd).Txn(ctx, &etcdserverpb.TxnRequest{Success: steps})
	return err
}

// Snapshot returns etcd's database, followed by its checksum.
func (p *Plane) Snapshot(ctx context.Context) ([]byte, error) {
	stream, err := etcdserverpb.NewMaintenanceClient(p.etcd).Snapshot(ctx, &etcdserverpb.SnapshotRequest{})
	if err != nil {
		return nil, err
	}
	var snapshot []byte
	for {
		part, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return snapshot, nil
		}
		if err != nil {
			return nil, err
		}
		snapshot = append(snapshot, part.GetBlob()...)
	}
}
