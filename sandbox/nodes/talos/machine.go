package talos

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"slices"

	"github.com/blang/semver/v4"
	"github.com/google/uuid"
	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hk8s/hk8s/sandbox/cloud"
	"github.com/hk8s/hk8s/sandbox/nodes/cluster"
)

// machineService finds its node in each call's context.
type machineService struct {
	machine.UnimplementedMachineServiceServer
}

func (n *Node) arch() string {
	if n.server.Disk.Architecture == "arm" {
		return "arm64"
	}
	return "amd64"
}

func (machineService) Version(ctx context.Context, _ *emptypb.Empty) (*machine.VersionResponse, error) {
	n := callOf(ctx)
	version := &machine.Version{
		Version:  &machine.VersionInfo{Tag: n.tag(), Os: "linux", Arch: n.arch()},
		Platform: &machine.PlatformInfo{Name: n.platform, Mode: "cloud"},
	}
	if n.platform != cloudPlatform {
		version.Platform.Mode = n.platform
	}
	if n.active.complete() {
		version.Features = &machine.FeaturesInfo{Rbac: true}
	}
	return &machine.VersionResponse{Messages: []*machine.Version{version}}, nil
}

func (machineService) ApplyConfiguration(ctx context.Context, request *machine.ApplyConfigurationRequest) (*machine.ApplyConfigurationResponse, error) {
	n := callOf(ctx)
	boot, version := n.server.Context(), n.version
	var config *machineConfig
	var err error
	n.world.Unlocked(func() { config, err = loadConfig(request.GetData(), version) })
	switch {
	case boot.Err() != nil:
		return nil, errCut
	case n.applyRebooted:
		return nil, status.Error(codes.FailedPrecondition, "configuration was already applied and node is rebooting, cannot apply more configuration changes until next reboot")
	case err != nil:
		return nil, status.Error(codes.InvalidArgument, err.Error())
	case n.active.complete() && !config.complete():
		return nil, status.Error(codes.InvalidArgument, "the applied machine configuration doesn't contain v1alpha1 config, did you mean to patch the machine config instead?")
	}
	mode, err := n.applyMode(request.GetMode(), config)
	if err != nil {
		return nil, err
	}
	reply := &machine.ApplyConfiguration{Mode: mode, Warnings: config.warnings, ModeDetails: "Applied configuration without a reboot"}
	if mode == machine.ApplyConfigurationRequest_REBOOT {
		reply.ModeDetails = "Applied configuration with a reboot"
	}
	if mode == machine.ApplyConfigurationRequest_STAGED {
		reply.ModeDetails = "Staged configuration to be applied after the next reboot"
	}
	if request.GetDryRun() {
		diff := "(the sandbox shows no diff)"
		if n.active != nil && n.active.text == config.text {
			diff = "No changes."
		}
		reply.Warnings, reply.ModeDetails = nil, fmt.Sprintf("Dry run summary:\n%s (skipped in dry-run).\nConfig diff:\n\n%s", reply.ModeDetails, diff)
	} else {
		n.apply(mode, config)
	}
	return &machine.ApplyConfigurationResponse{Messages: []*machine.ApplyConfiguration{reply}}, nil
}

func (n *Node) apply(mode machine.ApplyConfigurationRequest_Mode, config *machineConfig) {
	n.store(config)
	if mode == machine.ApplyConfigurationRequest_REBOOT {
		n.applyRebooted = true
		n.sequence(runtime.MachineStageRebooting, nil, n.server.Reboot)
	} else if mode == machine.ApplyConfigurationRequest_NO_REBOOT {
		n.activate(config)
		// What the config breaks is broken by the time that the caller looks.
		_ = n.reconcile()
	}
}

// applyMode returns REBOOT, NO_REBOOT or STAGED.
func (n *Node) applyMode(mode machine.ApplyConfigurationRequest_Mode, config *machineConfig) (machine.ApplyConfigurationRequest_Mode, error) {
	const (
		reboot   = machine.ApplyConfigurationRequest_REBOOT
		noReboot = machine.ApplyConfigurationRequest_NO_REBOOT
		staged   = machine.ApplyConfigurationRequest_STAGED
	)
	maintenance, minor := !n.active.complete(), n.version.Minor
	switch {
	case mode == machine.ApplyConfigurationRequest_TRY:
		return mode, status.Error(codes.Unimplemented, "the sandbox has no try mode")
	case maintenance && minor < 13 && (mode == noReboot || mode == staged):
		return mode, status.Errorf(codes.Unimplemented, "apply configuration --mode='%s' is not supported in maintenance mode", mode)
	case mode == staged:
		return staged, nil
	case maintenance:
		return noReboot, nil
	case minor >= 14 && mode == reboot:
		return mode, status.Error(codes.Unimplemented, "the reboot mode is no longer supported")
	case mode == reboot:
		return reboot, nil
	case minor >= 14 || !n.active.needsReboot(config):
		return noReboot, nil
	case mode == noReboot:
		return mode, status.Error(codes.InvalidArgument, "this config change can't be applied in immediate mode")
	}
	return reboot, nil
}

func (machineService) Reboot(ctx context.Context, _ *machine.RebootRequest) (*machine.RebootResponse, error) {
	n := callOf(ctx)
	n.sequence(runtime.MachineStageRebooting, nil, n.server.Reboot)
	return &machine.RebootResponse{Messages: []*machine.Reboot{{ActorId: uuid.NewString()}}}, nil
}

var installerImage = regexp.MustCompile(`^(?:factory\.talos\.dev/(?:(\w+)-)?installer/([0-9a-f]{64})|ghcr\.io/siderolabs/installer):v(.+)$`)

// installer is what an upgrade writes to the disk.
type installer struct {
	platform, schematic string
	version             semver.Version
}

func (n *Node) pullInstaller(ctx context.Context, image string) (result installer, err error) {
	match := installerImage.FindStringSubmatch(image)
	if match == nil || cluster.Unpullable(image) {
		return result, errors.New("not found")
	}
	result = installer{platform: "metal", schematic: match[2]}
	if match[1] != "" {
		result.platform = match[1]
	}
	if result.version, err = semver.Parse(match[3]); err != nil || result.schematic == "" && result.version.Minor >= 14 {
		return result, errors.New("not found")
	}
	if err := n.internet(); err != nil || result.schematic == "" {
		return result, err
	}
	// The factory has an installer for whatever it has a disk image for.
	request, err := http.NewRequestWithContext(ctx, http.MethodGet,
		fmt.Sprintf("https://factory.talos.dev/image/%s/v%s/hcloud-%s.raw.xz", result.schematic, result.version, n.arch()), nil)
	if err != nil {
		return result, err
	}
	var response *http.Response
	n.world.Unlocked(func() { response, err = n.world.Web.RoundTrip(request) })
	if err != nil {
		return result, err
	}
	if response.StatusCode != http.StatusOK {
		err = errors.New(response.Status)
	}
	return result, errors.Join(err, response.Body.Close())
}

func (machineService) Upgrade(ctx context.Context, request *machine.UpgradeRequest) (*machine.UpgradeResponse, error) {
	n := callOf(ctx)
	boot := n.server.Context()
	next, err := n.pullInstaller(ctx, request.GetImage())
	if boot.Err() != nil {
		return nil, errCut
	}
	if err != nil {
		return nil, fmt.Errorf("error validating installer image %q: %w", request.GetImage(), err)
	}
	if n.active.controlPlane() && !request.GetForce() && !request.GetPreserve() {
		if err := n.checkEtcdForUpgrade(); err != nil {
			return nil, fmt.Errorf("error validating etcd for upgrade: %w", err)
		}
	}
	n.sequence(runtime.MachineStageUpgrading, func(ctx context.Context) error {
		n.kubelet.Drain(ctx)
		if next.version.Minor > n.version.Minor+2 || next.version.Minor+1 < n.version.Minor {
			return fmt.Errorf("Talos %s cannot be installed from %s", next.version, n.version) //nolint:staticcheck // a name
		}
		return nil
	}, func() {
		disk := &n.server.Disk
		if !n.version.Equals(next.version) || disk.Schematic != next.schematic {
			n.server.Record("upgraded")
		}
		n.version, n.platform = next.version, next.platform
		disk.TalosVersion, disk.Schematic = n.tag(), next.schematic
		n.server.Reboot()
	})
	return &machine.UpgradeResponse{Messages: []*machine.Upgrade{{Ack: "Upgrade request received", ActorId: uuid.NewString()}}}, nil
}

func (machineService) Reset(ctx context.Context, request *machine.ResetRequest) (*machine.ResetResponse, error) {
	n := callOf(ctx)
	var wiped []string
	for _, partition := range request.GetSystemPartitionsToWipe() {
		label := partition.GetLabel()
		if !slices.Contains([]string{constants.StatePartitionLabel, constants.EphemeralPartitionLabel, constants.MetaPartitionLabel}, label) {
			return nil, fmt.Errorf("failed to get volume status with label %q", label)
		}
		if request.GetMode() == machine.ResetRequest_USER_DISKS {
			return nil, errors.New("reset failed: invalid input, wipe mode USER_DISKS doesn't support SystemPartitionsToWipe parameter")
		}
		if partition.GetWipe() {
			wiped = append(wiped, label)
		}
	}
	var prepare func(context.Context) error
	if request.GetGraceful() {
		prepare = func(ctx context.Context) error {
			if n.kubelet.Drain(ctx); ctx.Err() != nil || !n.active.controlPlane() {
				return nil
			}
			return n.leaveEtcd()
		}
	}
	n.sequence(runtime.MachineStageResetting, prepare, func() {
		n.server.Record("reset")
		n.server.PowerOff()
		if len(wiped) == 0 && request.GetMode() != machine.ResetRequest_USER_DISKS {
			n.server.Install(cloud.Disk{Architecture: n.server.Disk.Architecture}, nil)
		}
		if slices.Contains(wiped, constants.EphemeralPartitionLabel) {
			n.Erase()
		}
		if slices.Contains(wiped, constants.StatePartitionLabel) {
			n.stored = nil
		}
		if request.GetReboot() {
			n.server.PowerOn()
		}
	})
	return &machine.ResetResponse{Messages: []*machine.Reset{{ActorId: uuid.NewString()}}}, nil
}

func (machineService) ServiceList(ctx context.Context, _ *emptypb.Empty) (*machine.ServiceListResponse, error) {
	n := callOf(ctx)
	services := []*machine.ServiceInfo{service("apid", true, nil), service("containerd", true, nil), service("machined", true, nil)}
	if n.active.controlPlane() {
		etcd := service("etcd", n.member != nil && n.member.Running, n.etcdProblem)
		if etcd.Health.Healthy = n.member.Healthy(); errors.Is(n.etcdHeld, errLeft) {
			etcd.State = "Finished"
		}
		services = append(services, etcd, service("trustd", true, nil))
	}
	if n.active.complete() {
		services = append(services, service("cri", true, nil), service("kubelet", n.kubelet != nil, n.kubeletProblem))
	}
	return &machine.ServiceListResponse{Messages: []*machine.ServiceList{{Services: services}}}, nil
}

func service(id string, running bool, problem error) *machine.ServiceInfo {
	state, message := "Preparing", "Running pre state"
	if running {
		state, message = "Running", "Health check successful"
	}
	if problem != nil {
		message = problem.Error()
	}
	return &machine.ServiceInfo{
		Id: id, State: state,
		Health: &machine.ServiceHealth{Unknown: !running, Healthy: running, LastMessage: message, LastChange: timestamppb.Now()},
		Events: &machine.ServiceEvents{Events: []*machine.ServiceEvent{{Msg: message, State: state, Ts: timestamppb.Now()}}},
	}
}

func (machineService) ServiceRestart(ctx context.Context, request *machine.ServiceRestartRequest) (*machine.ServiceRestartResponse, error) {
	n := callOf(ctx)
	if request.GetId() != "kubelet" {
		return nil, fmt.Errorf("service %q doesn't support restart operation via API", request.GetId())
	}
	n.stopKubelet()
	n.world.Changed.Notify()
	return &machine.ServiceRestartResponse{Messages: []*machine.ServiceRestart{{Resp: `Service "kubelet" restarted`}}}, nil
}

func (machineService) List(request *machine.ListRequest, stream machine.MachineService_ListServer) error {
	n, root := callOf(stream.Context()), path.Join("/", request.GetRoot())
	var entries []string
	switch {
	case root == constants.EtcdDataPath && n.member != nil:
		entries = []string{".", "member"}
	case root == constants.EtcdDataPath && n.active.controlPlane() && !errors.Is(n.etcdHeld, errLeft) && !errors.Is(n.etcdProblem, errStarting):
		entries = []string{"."}
	default:
		return fmt.Errorf("lstat %s: no such file or directory", root)
	}
	for _, entry := range entries {
		if err := stream.Send(&machine.FileInfo{Name: path.Join(root, entry), RelativeName: entry, IsDir: true}); err != nil {
			return err
		}
	}
	return nil
}

func (machineService) Read(request *machine.ReadRequest, stream machine.MachineService_ReadServer) error {
	if request.GetPath() != "/proc/sys/kernel/random/boot_id" {
		return fmt.Errorf("stat %s: no such file or directory", request.GetPath())
	}
	return stream.Send(&common.Data{Bytes: []byte(callOf(stream.Context()).server.BootID + "\n")})
}
