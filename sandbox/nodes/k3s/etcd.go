package k3s

import (
	"context"
	"crypto/tls"
	"fmt"
	"strings"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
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
	store  *datastore
}

func (p *Process) serveEtcd() error {
	ca := p.secrets.authority(etcdServerCA)
	certificate, err := ca.ServerTLS("127.0.0.1", "localhost", p.node.Name, p.node.Address.String())
	if err != nil {
		return err
	}
	api := &etcdAPI{member: p.member, store: p.store}
	server := grpc.NewServer(
		grpc.Creds(credentials.NewTLS(&tls.Config{
			Certificates: []tls.Certificate{*certificate}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: pki.Pool(ca.Cert),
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
	for _, alarm := range a.alarms() {
		reply.Errors = append(reply.Errors, fmt.Sprintf("memberID:%d alarm:NOSPACE ", alarm.GetMemberID()))
	}
	reply.DbSize = a.member.Cluster.Etcd.Size
	return reply, nil
}

func (a *etcdAPI) alarms() []*etcdserverpb.AlarmMember {
	members := a.member.Cluster.Etcd
	if !members.NoSpace {
		return nil
	}
	return []*etcdserverpb.AlarmMember{{MemberID: members.Members[0].ID, Alarm: etcdserverpb.AlarmType_NOSPACE}}
}

func (a *etcdAPI) Alarm(_ context.Context, request *etcdserverpb.AlarmRequest) (*etcdserverpb.AlarmResponse, error) {
	if request.GetAction() == etcdserverpb.AlarmRequest_ACTIVATE {
		return nil, status.Error(codes.Unimplemented, "the sandbox raises no alarm on request")
	}
	reply, err := &etcdserverpb.AlarmResponse{Header: a.header(), Alarms: a.alarms()}, a.check(true)
	if err == nil && request.GetAction() == etcdserverpb.AlarmRequest_DEACTIVATE {
		a.member.Cluster.Etcd.CheckQuota()
	}
	return reply, err
}

func (a *etcdAPI) MoveLeader(_ context.Context, request *etcdserverpb.MoveLeaderRequest) (*etcdserverpb.MoveLeaderResponse, error) {
	return &etcdserverpb.MoveLeaderResponse{Header: a.header()}, a.member.Cluster.Etcd.MoveLeader(a.member.Member, request.GetTargetID())
}

// Range serves the key of the secrets, and the read of an absent key that stands for a health check.
func (a *etcdAPI) Range(_ context.Context, request *etcdserverpb.RangeRequest) (*etcdserverpb.RangeResponse, error) {
	key, end := string(request.GetKey()), string(request.GetRangeEnd())
	if !strings.HasPrefix(key+"/", bootstrapPrefix) && (strings.Contains(key, "/") || end != "") {
		return nil, status.Error(codes.Unimplemented, "the sandbox does not serve etcd's data")
	}
	reply := &etcdserverpb.RangeResponse{Header: a.header()}
	if stored := a.store.key; stored == key || key < stored && stored < end {
		found := &mvccpb.KeyValue{Key: []byte(stored)}
		if !request.GetKeysOnly() {
			found.Value = []byte("encrypted")
		}
		if reply.Count = 1; !request.GetCountOnly() {
			reply.Kvs = append(reply.Kvs, found)
		}
	}
	if request.GetSerializable() {
		return reply, nil
	}
	return reply, a.check(true)
}
