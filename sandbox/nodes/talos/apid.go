package talos

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"path"
	"slices"
	"strings"

	cosi "github.com/cosi-project/runtime/api/v1alpha1"
	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/role"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/hk8s/hk8s/sandbox/nodes/guest"
	"github.com/hk8s/hk8s/sandbox/nodes/pki"
)

var (
	errNotAuthorized = status.Error(codes.PermissionDenied, "not authorized")
	errCut           = status.Error(codes.Unavailable, "connection reset by peer")
)

// call is the node that a handler runs on, and the caller's roles. Handlers run with the world's lock held.
type call struct {
	*Node
	roles role.Set
}

type callKey struct{}

func callOf(ctx context.Context) call { return ctx.Value(callKey{}).(call) }

// apid authenticates calls and hands them to the node that they are for.
type apid struct {
	*Node
	boot context.Context
}

func (n *Node) serveAPI() {
	a := apid{Node: n, boot: n.server.Context()}
	server := grpc.NewServer(
		grpc.Creds(credentials.NewTLS(&tls.Config{GetConfigForClient: a.tlsConfig})),
		grpc.UnaryInterceptor(a.unary), grpc.StreamInterceptor(a.stream), grpc.MaxRecvMsgSize(constants.GRPCMaxMessageSize),
	)
	machine.RegisterMachineServiceServer(server, machineService{})
	cosi.RegisterStateServer(server, resourceService{})
	listener := n.server.Listen(constants.ApidPort)
	n.world.Go(func() { _ = server.Serve(listener) })
}

func (a apid) tlsConfig(*tls.ClientHelloInfo) (*tls.Config, error) {
	a.world.Lock()
	active, issuer, accepted, names := a.active, a.identity.issuer, a.identity.accepted, append(a.names(), "localhost")
	a.world.Unlock()
	config := &tls.Config{MinVersion: tls.VersionTLS13}
	var err error
	if active.complete() {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, pki.Pool(accepted...)
		names = append(names, active.Machine().Security().CertSANs()...)
	} else if issuer, err = pki.NewAuthority("maintenance"); err != nil {
		return nil, err
	}
	certificate, err := issuer.ServerTLS(names...)
	if err != nil {
		return nil, err
	}
	config.Certificates = []tls.Certificate{*certificate}
	return config, nil
}

// admit identifies the caller and applies injected faults around serve.
func (a apid) admit(ctx context.Context, serve func(role.Set) error) error {
	a.world.Lock()
	defer a.world.Unlock()
	from, _ := peer.FromContext(ctx)
	cut := func() error { return errors.Join(errCut, from.Addr.(io.Closer).Close()) }
	chains := from.AuthInfo.(credentials.TLSInfo).State.VerifiedChains
	// A connection from maintenance mode does not survive the first config.
	if a.boot.Err() != nil || a.active.complete() && len(chains) == 0 {
		return cut()
	}
	roles := role.MakeSet(role.Reader)
	if len(chains) > 0 {
		roles, _ = role.Parse(chains[0][0].Subject.Organization)
	}
	switch a.world.Faults(a.server.Name).NextCall() {
	case guest.CutBefore:
		return cut()
	case guest.CutAfter:
		_ = serve(roles)
		return cut()
	case guest.NoCut:
	}
	return serve(roles)
}

// route returns the context for a call on the node at target, or on this one when that is empty.
func (a apid) route(ctx context.Context, method, target string, roles role.Set) (context.Context, error) {
	n, err := a.forward(target)
	if err != nil {
		return nil, err
	}
	name, resources := path.Base(method), strings.HasPrefix(method, "/cosi.")
	if !n.active.complete() && n.version.Minor < 13 && !resources && name != "ApplyConfiguration" {
		return nil, status.Error(codes.Unimplemented, "API is not implemented in maintenance mode")
	}
	allowed := []role.Role{role.Admin}
	switch name {
	case "EtcdMemberList", "EtcdStatus", "EtcdAlarmList":
		allowed = append(allowed, role.Operator, role.Reader, role.EtcdBackup)
	case "Version", "ServiceList", "List", "Get", "Watch", "Events":
		allowed = append(allowed, role.Operator, role.Reader)
	case "EtcdSnapshot":
		allowed = append(allowed, role.Operator, role.EtcdBackup)
	case "Reboot", "Shutdown", "ServiceRestart":
		allowed = append(allowed, role.Operator)
	case "ApplyConfiguration":
		if !n.active.complete() {
			allowed = append(allowed, role.Reader)
		}
	}
	if !roles.IncludesAny(role.MakeSet(allowed...)) {
		return nil, errNotAuthorized
	}
	return context.WithValue(ctx, callKey{}, call{Node: n, roles: roles}), nil
}

func (a apid) forward(target string) (*Node, error) {
	if host, _, err := net.SplitHostPort(target); err == nil {
		target = host
	}
	if target == "" || !a.active.complete() || slices.Contains(append(a.names(), "localhost", "127.0.0.1"), target) {
		return a.Node, nil
	}
	if !a.active.controlPlane() {
		return nil, status.Error(codes.PermissionDenied, "no request forwarding")
	}
	for server := range a.world.Servers() {
		n, ok := server.Running().(*Node)
		if ok && n.active.complete() && n.identity.accepts(a.identity) && a.identity.accepts(n.identity) && slices.Contains(n.names(), target) {
			return n, nil
		}
	}
	return nil, status.Errorf(codes.Unavailable, "connection error: dial tcp %s:%d: connect: no route to host", target, constants.ApidPort)
}

// targets returns the one node named by "node", or those named by "nodes" and true.
func targets(ctx context.Context, method string) (nodes []string, many bool, err error) {
	nodes = metadata.ValueFromIncomingContext(ctx, "nodes")
	single := metadata.ValueFromIncomingContext(ctx, "node")
	switch {
	case len(single) > 1:
		return nil, false, status.Error(codes.InvalidArgument, "node metadata must be single-valued")
	case len(single) == 1:
		return single, false, nil
	case len(nodes) == 0:
		return []string{""}, false, nil
	case strings.HasPrefix(method, "/cosi."):
		return nil, false, status.Errorf(codes.InvalidArgument, "one-2-many proxying is not supported for method %s", method)
	}
	return nodes, true, nil
}

func (a apid) unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
	nodes, many, err := targets(ctx, info.FullMethod)
	if err != nil {
		return nil, err
	}
	err = a.admit(ctx, func(roles role.Set) error {
		for _, target := range nodes {
			var part any
			routed, err := a.route(ctx, info.FullMethod, target, roles)
			if err == nil {
				part, err = handler(routed, request)
			}
			if !many {
				reply = part
				return err
			}
			reply = merge(reply, info.FullMethod, target, part, err)
		}
		return nil
	})
	return reply, err
}

// merge adds one node's answer, or its error, to the messages of a reply.
func merge(reply any, method, target string, part any, failure error) any {
	origin := &common.Metadata{Hostname: target}
	if failure != nil {
		origin.Error, origin.Status = failure.Error(), status.Convert(failure).Proto()
		part = emptyReply(method)
	}
	message := part.(proto.Message).ProtoReflect()
	messages := message.Mutable(message.Descriptor().Fields().ByName("messages")).List()
	if messages.Len() == 0 {
		messages.AppendMutable()
	}
	setOrigin(messages.Get(0).Message(), origin)
	if reply == nil {
		return part
	}
	proto.Merge(reply.(proto.Message), part.(proto.Message))
	return reply
}

func emptyReply(method string) proto.Message {
	methods := machine.File_machine_machine_proto.Services().ByName("MachineService").Methods()
	return dynamicpb.NewMessage(methods.ByName(protoreflect.Name(path.Base(method))).Output())
}

func setOrigin(message protoreflect.Message, origin *common.Metadata) {
	message.Set(message.Descriptor().Fields().ByName("metadata"), protoreflect.ValueOfMessage(origin.ProtoReflect()))
}

func (a apid) stream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	nodes, many, err := targets(stream.Context(), info.FullMethod)
	if err != nil {
		return err
	}
	if len(nodes) > 1 {
		return status.Error(codes.Unimplemented, "the sandbox streams from one node at a time")
	}
	return a.admit(stream.Context(), func(roles role.Set) error {
		ctx, err := a.route(stream.Context(), info.FullMethod, nodes[0], roles)
		if err != nil {
			return err
		}
		routed := routedStream{ServerStream: stream, ctx: ctx, world: a.world}
		if many && info.IsServerStream {
			routed.origin = &common.Metadata{Hostname: nodes[0]}
		}
		return handler(service, routed)
	})
}

// routedStream gives up the lock while it waits for its client.
type routedStream struct {
	grpc.ServerStream
	ctx    context.Context
	world  *guest.World
	origin *common.Metadata
}

func (s routedStream) Context() context.Context { return s.ctx }

func (s routedStream) SendMsg(message any) (err error) {
	if s.origin != nil {
		setOrigin(message.(proto.Message).ProtoReflect(), s.origin)
	}
	s.world.Unlocked(func() { err = s.ServerStream.SendMsg(message) })
	return err
}

func (s routedStream) RecvMsg(message any) (err error) {
	s.world.Unlocked(func() { err = s.ServerStream.RecvMsg(message) })
	return err
}
