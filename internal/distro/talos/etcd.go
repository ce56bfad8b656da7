package talos

import (
	"context"
	"errors"

	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/internal/version"
)

var errStarting = errors.New("it is starting with its new configuration")

// Bootstrap implements machine.Driver.
func (d *Driver) Bootstrap(ctx context.Context, m machine.Machine, kubernetes version.Version, snapshot machine.Snapshot) error {
	return d.withSession(ctx, m, actTimeout, func(ctx context.Context, s *session) error {
		state, err := s.status(ctx, true)
		if err != nil {
			return err
		}
		_, recovering := d.recovering.Load(m.ID)
		if state.EtcdData && (snapshot == nil || recovering) {
			return nil
		}
		p, err := d.planUpdate(ctx, s, m, kubernetes)
		switch {
		case err != nil:
			return err
		case state.EtcdData || state.EtcdLeft:
			return errors.Join(errStarting, s.wipe(ctx, p.config))
		case p.change != machine.NoChange && !p.upgrade: // An upgrade needs etcd, so it comes later.
			return errors.Join(errStarting, d.carryOut(ctx, s, m, p))
		}

		if snapshot != nil {
			file, err := snapshot(ctx)
			if err != nil {
				return err
			}
			defer func() { _ = file.Close() }()
			if _, err := s.EtcdRecover(ctx, file); err != nil {
				return err
			}
			d.recovering.Store(m.ID, true)
		}
		err = s.Bootstrap(ctx, &machineapi.BootstrapRequest{RecoverEtcd: snapshot != nil})
		if status.Code(err) == codes.AlreadyExists {
			return nil
		}
		return err
	})
}

// wipe reboots into the config without etcd's data. Talos has no way to erase less than its partition.
func (s *session) wipe(ctx context.Context, config []byte) error {
	if err := s.set(ctx, config, machineapi.ApplyConfigurationRequest_STAGED); err != nil {
		return err
	}
	return s.ResetGeneric(ctx, &machineapi.ResetRequest{
		Reboot:                 true,
		SystemPartitionsToWipe: []*machineapi.ResetPartitionSpec{{Label: constants.EphemeralPartitionLabel, Wipe: true}},
	})
}

// Rejoin implements machine.Driver.
func (d *Driver) Rejoin(ctx context.Context, m machine.Machine, kubernetes version.Version) error {
	return d.withSession(ctx, m, actTimeout, func(ctx context.Context, s *session) error {
		state, err := s.status(ctx, true)
		if err != nil || state.EtcdServing || !state.EtcdData && !state.EtcdLeft {
			return err
		}
		config, err := d.render(m, kubernetes)
		if err != nil {
			return err
		}
		if state.EtcdData {
			return s.wipe(ctx, config)
		}
		if err := s.set(ctx, config, machineapi.ApplyConfigurationRequest_STAGED); err != nil {
			return err
		}
		return s.Reboot(ctx)
	})
}

// Members implements machine.Driver.
func (d *Driver) Members(ctx context.Context, via machine.Machine) (members []machine.Member, err error) {
	err = d.withSession(ctx, via, readTimeout, func(ctx context.Context, s *session) error {
		members, err = s.members(ctx)
		return err
	})
	return members, err
}

func (s *session) members(ctx context.Context) (members []machine.Member, _ error) {
	reply, err := s.EtcdMemberList(ctx, &machineapi.EtcdMemberListRequest{QueryLocal: true})
	for _, message := range reply.GetMessages() {
		for _, m := range message.GetMembers() {
			members = append(members, machine.NewMember(m.GetId(), m.GetHostname(), m.GetPeerUrls(), m.GetIsLearner()))
		}
	}
	return members, err
}

// Leave implements machine.Driver.
func (d *Driver) Leave(ctx context.Context, leaving machine.Machine, _ machine.Member, _ machine.Machine) error {
	return d.withSession(ctx, leaving, leaveTimeout, func(ctx context.Context, s *session) error {
		if _, err := s.EtcdForfeitLeadership(ctx, &machineapi.EtcdForfeitLeadershipRequest{}); err != nil {
			return err
		}
		return s.EtcdLeaveCluster(ctx, &machineapi.EtcdLeaveClusterRequest{})
	})
}

// RemoveMember implements machine.Driver.
func (d *Driver) RemoveMember(ctx context.Context, member machine.Member, via machine.Machine) error {
	return d.withSession(ctx, via, readTimeout, func(ctx context.Context, s *session) error {
		return s.EtcdRemoveMemberByID(ctx, &machineapi.EtcdRemoveMemberByIDRequest{MemberId: member.ID})
	})
}
