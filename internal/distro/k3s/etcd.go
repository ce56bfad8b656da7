package k3s

import (
	"context"
	"net"
	"regexp"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/internal/version"
)

const (
	etcdHost     = "127.0.0.1"
	etcdTimeout  = 5 * time.Second
	snapshotFile = "/var/lib/hk8s/snapshot"
)

// withEtcd connects to a server's own etcd, which listens on its loopback address.
func (d *Driver) withEtcd(ctx context.Context, s session, work func(context.Context, *grpc.ClientConn) error) error {
	ctx, cancel := context.WithTimeout(ctx, etcdTimeout)
	defer cancel()
	client, err := d.Secrets.EtcdServerCA.Issue("etcd-client", "hk8s", d.Secrets.EtcdServerCA.Cert, time.Now())
	if err != nil {
		return err
	}
	tlsConfig, err := client.TLS(etcdHost)
	if err != nil {
		return err
	}
	conn, err := grpc.NewClient("passthrough:///"+net.JoinHostPort(etcdHost, "2379"),
		grpc.WithTransportCredentials(credentials.NewTLS(tlsConfig)), grpc.WithContextDialer(s.Dial))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	return work(ctx, conn)
}

// etcdServes makes a linearizable read, which only a voting member with a quorum answers.
func (d *Driver) etcdServes(ctx context.Context, s session) bool {
	return d.withEtcd(ctx, s, func(ctx context.Context, conn *grpc.ClientConn) error {
		_, err := etcdserverpb.NewKVClient(conn).Range(ctx, &etcdserverpb.RangeRequest{Key: []byte("health")})
		return err
	}) == nil
}

func (d *Driver) withCluster(ctx context.Context, via machine.Machine, work func(context.Context, etcdserverpb.ClusterClient) error) error {
	return d.withSession(ctx, via, readTimeout, func(ctx context.Context, s session) error {
		return d.withEtcd(ctx, s, func(ctx context.Context, conn *grpc.ClientConn) error {
			return work(ctx, etcdserverpb.NewClusterClient(conn))
		})
	})
}

// memberSuffix is what k3s adds to a node's name to name its member.
var memberSuffix = regexp.MustCompile(`-[0-9a-f]{8}$`)

// Members implements machine.Driver.
func (d *Driver) Members(ctx context.Context, via machine.Machine) (listed []machine.Member, err error) {
	err = d.withCluster(ctx, via, func(ctx context.Context, cluster etcdserverpb.ClusterClient) error {
		listed, err = members(ctx, cluster)
		return err
	})
	return listed, err
}

func members(ctx context.Context, cluster etcdserverpb.ClusterClient) (listed []machine.Member, _ error) {
	reply, err := cluster.MemberList(ctx, &etcdserverpb.MemberListRequest{Linearizable: true})
	for _, m := range reply.GetMembers() {
		listed = append(listed, machine.NewMember(m.GetID(), memberSuffix.ReplaceAllString(m.GetName(), ""), m.GetPeerURLs(), m.GetIsLearner()))
	}
	return listed, err
}

// RemoveMember implements machine.Driver.
func (d *Driver) RemoveMember(ctx context.Context, member machine.Member, via machine.Machine) error {
	return d.withCluster(ctx, via, func(ctx context.Context, cluster etcdserverpb.ClusterClient) error {
		_, err := cluster.MemberRemove(ctx, &etcdserverpb.MemberRemoveRequest{ID: member.ID})
		return err
	})
}

// Leave implements machine.Driver. k3s cannot be stopped first, as one of two members would
// take the quorum with it; and once removed it exits, restarts and joins again unless it is marked.
func (d *Driver) Leave(ctx context.Context, leaving machine.Machine, member machine.Member, via machine.Machine) error {
	return d.withSession(ctx, leaving, 3*readTimeout, func(ctx context.Context, s session) error {
		if err := s.run(ctx, "touch /etc/hk8s/retired"); err != nil {
			return err
		}
		if err := d.RemoveMember(ctx, member, via); err != nil {
			return err
		}
		return s.run(ctx, "systemctl --no-block stop k3s.service")
	})
}

func (i installation) setEtcdAside() {
	i.Include(etcdFunctions)
	i.Run("set_etcd_aside")
}

// Rejoin implements machine.Driver.
func (d *Driver) Rejoin(ctx context.Context, m machine.Machine, v version.Version) error {
	i, err := d.install(m, v)
	if err != nil {
		return err
	}
	return d.withSession(ctx, m, actTimeout, func(ctx context.Context, s session) error {
		if s.hasData && d.etcdServes(ctx, s) {
			return nil
		}
		i.setEtcdAside()
		return s.run(ctx, i.join())
	})
}

// Bootstrap implements machine.Driver.
func (d *Driver) Bootstrap(ctx context.Context, m machine.Machine, v version.Version, snapshot machine.Snapshot) error {
	i, err := d.install(m, v)
	if err != nil {
		return err
	}
	return d.withSession(ctx, m, actTimeout, func(ctx context.Context, s session) error {
		if snapshot == nil {
			if err := d.Secrets.putAuthorities(i.Script); err != nil {
				return err
			}
			return s.run(ctx, i.start("initialise"))
		}
		if s.hasData && d.etcdServes(ctx, s) {
			return nil
		}
		file, err := snapshot(ctx)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		if _, err := s.Run(ctx, "umask 077 && mkdir -p /var/lib/hk8s && cat >"+snapshotFile, file); err != nil {
			return err
		}
		i.setEtcdAside()
		i.Run("want", i.digest)
		return s.run(ctx, i.start("restore", snapshotFile))
	})
}
