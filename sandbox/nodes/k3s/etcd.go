package k3s

import (
	"context"
	"crypto/tls"
	"slices"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"github.com/hk8s/hk8s/sandbox/nodes/cluster"
	"github.com/hk8s/hk8s/sandbox/nodes/pki"
)

const etcdPort = 2379

// etcdAPI is the part of etcd's API that is about membership and health. Its methods run with the lock held.
type etcdAPI struct {
	etcdserverpb.UnimplementedClusterServer
	etcdserverpb.UnimplementedMaintenanceServer
	etcdserverpb.UnimplementedKVServer
	member *cluster.Member
}

func (p *Process) serveEtcd() error {
	authority := p.secrets.authority("etcd/server-ca")
	certificate, err := authority.ServerTLS("127.0.0.1", "localhost", p.node.Name, p.node.Address.String())
	if err != nil {
		return err
	}
	api := &etcdAPI{member: p.member}
	server := grpc.NewServer(
		grpc.Creds(credentials.NewTLS(&tls.Config{
			Certificates: []tls.Certificate{*certificate}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: pki.Pool(authority.Cert),
		})),
		grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
			p.world.Lock()
			defer p.world.Unlock()
			if p.running != p || !api.member.Running {
				return nil, rpctypes.ErrGRPCStopped
			}
			return handler(ctx, request)
		}))
	etcdserverpb.RegisterClusterServer(server, api)
	etcdserverpb.RegisterMaintenanceServer(server, api)
	etcdserverpb.RegisterKVServer(server, api)
	listener := p.server.ListenLocal(etcdPort)
	p.etcd = listener
	p.world.Go(func() { _ = server.Serve(listener) })
	return nil
}

func (a *etcdAPI) header() *etcdserverpb.ResponseHeader {
	members := a.member.Cluster.Etcd
	return &etcdserverpb.ResponseHeader{ClusterId: members.ID, MemberId: a.member.ID, RaftTerm: members.Term}
}

// check fails at once where etcd would only time out.
func (a *etcdAPI) check(needsQuorum bool) error {
	if a.member.Learner {
		return rpctypes.ErrGRPCNotSupportedForLearner
	}
	if needsQuorum && !a.member.Healthy() {
		return rpctypes.ErrGRPCTimeout
	}
	return nil
}

func (a *etcdAPI) members() (members []*etcdserverpb.Member) {
	for _, m := range a.member.Cluster.Etcd.Members {
		members = append(members, &etcdserverpb.Member{
			ID: m.ID, Name: m.Name, IsLearner: m.Learner, PeerURLs: []string{m.URL(2380)}, ClientURLs: []string{m.URL(etcdPort)},
		})
	}
	return members
}

func (a *etcdAPI) MemberList(_ context.Context, request *etcdserverpb.MemberListRequest) (*etcdserverpb.MemberListResponse, error) {
	return &etcdserverpb.MemberListResponse{Header: a.header(), Members: a.members()}, a.check(request.GetLinearizable())
}

func (a *etcdAPI) MemberRemove(_ context.Context, request *etcdserverpb.MemberRemoveRequest) (*etcdserverpb.MemberRemoveResponse, error) {
	err := a.check(true)
	if err == nil {
		err = a.member.Cluster.Remove(request.GetID())
	}
	return &etcdserverpb.MemberRemoveResponse{Header: a.header(), Members: a.members()}, err
}

func (a *etcdAPI) Status(context.Context, *etcdserverpb.StatusRequest) (*etcdserverpb.StatusResponse, error) {
	reply := &etcdserverpb.StatusResponse{Header: a.header(), Version: "3.6.0", IsLearner: a.member.Learner}
	if leader := a.member.Cluster.Etcd.Leader(); leader != nil {
		reply.Leader = leader.ID
	} else {
		reply.Errors = []string{rpctypes.ErrNoLeader.Error()}
	}
	return reply, nil
}

func (a *etcdAPI) MoveLeader(_ context.Context, request *etcdserverpb.MoveLeaderRequest) (*etcdserverpb.MoveLeaderResponse, error) {
	return &etcdserverpb.MoveLeaderResponse{Header: a.header()}, a.member.Cluster.Etcd.MoveLeader(a.member.Member, request.GetTargetID())
}

// Range serves the read of an absent key that stands for a health check.
func (a *etcdAPI) Range(_ context.Context, request *etcdserverpb.RangeRequest) (*etcdserverpb.RangeResponse, error) {
	if slices.Contains(request.GetKey(), '/') || len(request.GetRangeEnd()) > 0 {
		return nil, status.Error(codes.Unimplemented, "the sandbox does not serve etcd's data")
	}
	if request.GetSerializable() {
		return &etcdserverpb.RangeResponse{Header: a.header()}, nil
	}
	return &etcdserverpb.RangeResponse{Header: a.header()}, a.check(true)
}
