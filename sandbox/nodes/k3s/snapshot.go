package k3s

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"time"

	"github.com/hk8s/hk8s/sandbox/nodes/jail"
	"github.com/hk8s/hk8s/sandbox/nodes/plane"
)

// saveSnapshot is `k3s etcd-snapshot save`. Scheduled snapshots are not taken.
func (i *Installation) saveSnapshot(ctx context.Context, call *jail.Call) error {
	options, operands, err := call.Options("--name= --dir=")
	if err != nil || len(operands) != 1 || operands[0] != "save" {
		return cmp.Or(err, errors.New("the sandbox simulates only `etcd-snapshot save`"))
	}
	p := i.running
	if p == nil || !i.member.Serving() || i.dataPath != walFolder {
		return errors.New("no server with etcd answers on this node")
	}
	from := i.member.Cluster
	snapshot, err := from.Snapshot(ctx)
	if err != nil {
		return err
	}
	name := fmt.Sprintf("%s-%s-%d", cmp.Or(options["--name"], "on-demand"), p.node.Name, time.Now().Unix())
	folder := cmp.Or(options["--dir"], p.config.get("etcd-snapshot-dir"), "/var/lib/rancher/k3s/server/db/snapshots")
	if err := i.host.Files().Write(path.Join(folder, name), string(snapshot), 0o600); err != nil {
		return err
	}
	fmt.Fprintf(&call.Output, "Snapshot %s saved.\n", name)
	if !p.config.on("etcd-s3") {
		return nil
	}
	// The Secret counts only while no other S3 flag is set.
	s3 := map[string]string{}
	for _, flag := range []string{"endpoint", "bucket", "folder", "region", "access-key", "secret-key", "retention"} {
		if value := p.config.get("etcd-s3-" + flag); value != "" {
			s3["etcd-s3-"+flag] = value
		}
	}
	if secret := p.config.get("etcd-s3-config-secret"); secret != "" && len(s3) == 0 {
		s3, err = from.SystemSecret(ctx, secret)
	}
	if err = cmp.Or(err, i.host.Internet()); err == nil {
		i.world.Unlocked(func() { err = i.upload(ctx, s3, name, snapshot) })
	}
	return err
}

// upload puts a snapshot in S3. It sends the access key but no signature, which the sandbox's storage does not check.
func (i *Installation) upload(ctx context.Context, s3 map[string]string, name string, snapshot []byte) error {
	address := "https://" + cmp.Or(s3["etcd-s3-endpoint"], "s3.amazonaws.com") + path.Join("/", s3["etcd-s3-bucket"], s3["etcd-s3-folder"], name)
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, address, bytes.NewReader(snapshot))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", fmt.Sprintf("AWS4-HMAC-SHA256 Credential=%s/%s/%s/s3/aws4_request",
		s3["etcd-s3-access-key"], time.Now().UTC().Format("20060102"), s3["etcd-s3-region"]))
	response, err := i.world.Web.RoundTrip(request)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("uploading to %s: %s", address, response.Status)
	}
	return errors.Join(err, response.Body.Close())
}

// reset is `k3s server --cluster-reset`: it makes this server the only member of a cluster with its own data, or a snapshot's.
func (p *Process) reset(ctx context.Context, call *jail.Call) error {
	if p.config.get("server") != "" {
		return errors.New("cannot perform cluster-reset while server URL is set - remove server from configuration before resetting")
	}
	snapshot, err := p.snapshotToRestore(ctx, call)
	if err != nil {
		return err
	}
	p.password = cmp.Or(p.token.password, p.storedToken().password)
	var restored *plane.Plane
	var stored []byte
	p.world.Unlocked(func() {
		if restored, err = p.clusters.Restore(snapshot); err == nil {
			stored, err = restored.Get(ctx, bootstrapKey(p.password))
		}
	})
	if err == nil && json.Unmarshal(stored, &p.secrets) != nil {
		err = errDifferentToken
	}
	if err = cmp.Or(err, ctx.Err()); err == nil {
		err = errors.Join(p.writeSecrets(p.secrets), p.writeToken(tokenFile, serverUser, p.password))
	}
	if err != nil {
		if restored != nil {
			p.world.Go(restored.Stop)
		}
		return err
	}
	p.Erase()
	fmt.Fprintln(&call.Output, "Managed etcd cluster membership has been reset, restart without --cluster-reset flag now.")
	return errors.Join(p.host.Files().Remove(etcdFolder), p.nameMember(), p.bootstrap(restored))
}

func (p *Process) snapshotToRestore(ctx context.Context, call *jail.Call) ([]byte, error) {
	p.CheckDisk()
	switch file := p.config.get("cluster-reset-restore-path"); {
	case file == "" && p.member == nil:
		return nil, errors.New("there is no etcd data to reset")
	case file == "":
		return p.member.Cluster.Snapshot(ctx)
	case p.config.on("etcd-s3"):
		return nil, errors.New("the snapshot is looked for in S3, which the sandbox does not restore from; pass --etcd-s3=false for a local file")
	case !p.host.Files().Exists(call.Path(file)):
		return nil, fmt.Errorf("etcd: snapshot path does not exist: %s", file)
	default:
		return []byte(p.host.Files().Read(call.Path(file))), nil
	}
}
