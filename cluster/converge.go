package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"

	"github.com/hk8s/hk8s/internal/hetzner"
	"github.com/hk8s/hk8s/internal/rollout"
	"github.com/hk8s/hk8s/internal/step"
	"github.com/hk8s/hk8s/internal/talos"
	"github.com/hk8s/hk8s/internal/version"
)

// poolsState is the stored input of the control plane's step, and of each worker pool's.
type poolsState struct {
	Kubernetes version.Version      `json:"kubernetes"`
	Talos      version.Version      `json:"talos,omitempty"`
	Extensions []string             `json:"extensions,omitempty"`
	Pools      map[string]poolState `json:"pools"`
	// Restore names the snapshot that the cluster is restored from.
	Restore string `json:"restore,omitempty"`

	// Servers are the ids of the static nodes' servers, and Volumes of their volumes, by node name.
	Servers map[string]string `json:"servers,omitempty"`
	Volumes map[string]int64  `json:"volumes,omitempty"`
	// Settings are digests of the rest of each pool's configuration, by pool name.
	Settings      map[string]string `json:"settings,omitempty"`
	ControlPlanes []string          `json:"controlPlanes,omitempty"`
	APINames      []string          `json:"apiNames,omitempty"`
	FloatingIP    string            `json:"floatingIP,omitempty"`
	// Unfinished is the step's count in the ledger.
	Unfinished int `json:"unfinished,omitempty"`
}

type poolState struct {
	rollout.Metadata
	ServerType     string   `json:"serverType"`
	Nodes          []string `json:"nodes,omitempty"`
	NodeGroup      string   `json:"nodeGroup,omitempty"`
	MaxUnavailable int      `json:"maxUnavailable"`
}

func (p plan) wantedState(pools []pool) poolsState {
	state := poolsState{Kubernetes: p.kubernetes, Talos: p.talos, Pools: map[string]poolState{}, Restore: p.Restore.source()}
	if p.talos != "" {
		state.Extensions = p.talosImage().Schematic
	}
	for _, one := range pools {
		wanted := poolState{Metadata: p.metadata(one), ServerType: one.ServerType, Nodes: p.nodeNames(one), MaxUnavailable: one.maxUnavailable}
		if one.autoscale != nil {
			wanted.NodeGroup = p.nodeGroup(one.name)
		}
		state.Pools[one.name] = wanted
	}
	return state
}

// has reports whether a run had this very server. s may be nil.
func (s *poolsState) has(m rollout.Machine) bool {
	return s != nil && s.Servers[m.Name] == strconv.FormatInt(m.ID, 10)
}

// restores reports whether the change is the one that restores a snapshot.
func restores(change step.Change[poolsState]) bool {
	return change.New.Restore != "" && (change.Old == nil || change.Old.Restore != change.New.Restore)
}

// checkVersions judges by the last run that finished, so that an upgrade that failed can be taken back.
func checkVersions(old, now poolsState) error {
	var errs []error
	if err := version.CheckStep("Talos", old.Talos, now.Talos); err != nil {
		errs = append(errs, fmt.Errorf("cluster.talos.version: %w", err))
	}
	err := version.CheckStep("Kubernetes", old.Kubernetes, now.Kubernetes)
	if err == nil && old.Talos != "" && old.Kubernetes != now.Kubernetes {
		err = talos.CheckKubernetes(old.Talos, now.Kubernetes)
	}
	if err != nil {
		errs = append(errs, fmt.Errorf("cluster.kubernetesVersion: %w", err))
	}
	return errors.Join(errs...)
}

func (b *builder) checkWorkers(_ context.Context, change step.Change[poolsState]) error {
	if change.Old != nil {
		if err := checkVersions(*change.Old, change.New); err != nil {
			return err
		}
	}
	b.narrate(change, false)
	return nil
}

func (b *builder) checkControlPlane(ctx context.Context, change step.Change[poolsState]) error {
	if restores(change) {
		if err := b.checkRestoreReady(ctx); err != nil {
			return err
		}
	}
	if old := change.Old; old != nil {
		if err := checkVersions(*old, change.New); err != nil {
			return err
		}
		leaving := slices.ContainsFunc(slices.Collect(maps.Keys(old.Servers)), func(name string) bool {
			_, stays := change.New.Servers[name]
			return !stays
		})
		if leaving && change.New.Kubernetes.MinorsAfter(old.Kubernetes) > 0 {
			return errors.New("cluster.kubernetesVersion: the control planes that leave would stay a minor behind until the end; remove them first, and upgrade in the next run")
		}
		if !restores(change) {
			if err := b.checkSurvivor(ctx, change); err != nil {
				return err
			}
		}
	}
	b.narrate(change, true)
	return nil
}

// checkSurvivor refuses to go on when every server that held etcd is gone.
func (b *builder) checkSurvivor(ctx context.Context, change step.Change[poolsState]) error {
	for name, id := range change.Old.Servers {
		if change.New.Servers[name] == id {
			return nil
		}
	}
	return b.account.Check(ctx, func(client *hetzner.Client) error {
		servers, err := client.Servers(ctx, hetzner.Selector(hetzner.RoleLabels(b.Name, hetzner.ControlPlane)))
		for _, server := range servers {
			// After a run that did not finish, any of them may have joined.
			if change.Old.Unfinished != change.New.Unfinished || change.Old.has(rollout.Machine{Name: server.Name, ID: server.ID}) {
				return nil
			}
		}
		if err != nil {
			return err
		}
		return rollout.ErrNoData
	})
}

// open connects for a step, and pairs the machines of its pools with what they should become.
func (b *builder) open(ctx context.Context, change step.Change[poolsState], groups []string) (*live, inventory, []rollout.Target, error) {
	found, err := b.takeInventory(ctx, groups)
	if err != nil {
		return nil, found, nil, err
	}
	if attached, err := b.attachNew(ctx, found, change); err != nil {
		return nil, found, nil, err
	} else if attached {
		if found, err = b.takeInventory(ctx, groups); err != nil {
			return nil, found, nil, err
		}
	}
	var targets []rollout.Target
	for _, name := range slices.Sorted(maps.Keys(change.New.Pools)) {
		wanted := change.New.Pools[name]
		machines := slices.DeleteFunc(slices.Clone(found.nodes), func(m rollout.Machine) bool { return !m.Autoscaled || m.Pool != name })
		for _, node := range wanted.Nodes {
			m, err := found.find(node)
			if err != nil {
				return nil, found, nil, err
			}
			machines = append(machines, m)
		}
		for _, m := range machines {
			targets = append(targets, rollout.Target{
				Machine: m, WantType: wanted.ServerType, Metadata: wanted.Metadata,
				Former: valueOr(change.Old, poolsState{}).Pools[name].Metadata, Established: change.Old.has(m) || m.Autoscaled,
			})
		}
	}

	f := facts{apiNames: change.New.APINames, volumes: change.New.Volumes}
	f.floatingIP, _ = netip.ParseAddr(change.New.FloatingIP) // Empty without one.
	if f.token, err = step.Await[string](ctx, b.inClusterToken()); err != nil {
		return nil, found, nil, err
	}
	l, err := b.connect(ctx, found, f, func(m rollout.Machine) bool {
		return m.Pool != "" && !m.Autoscaled && !change.Old.has(m) // The gateway has no pool.
	})
	return l, found, targets, err
}

func (b *builder) convergeControlPlane(ctx context.Context, change step.Change[poolsState]) error {
	l, found, targets, err := b.open(ctx, change, b.nodeGroups())
	if err != nil {
		return err
	}
	defer l.close()
	desired := rollout.ControlPlane{Targets: targets, Machines: found.nodes, New: change.Old == nil}
	if restores(change) {
		desired.Snapshot = b.Restore.open
	}
	return l.ControlPlane(ctx, desired)
}

func (b *builder) convergeWorkers(ctx context.Context, one pool, change step.Change[poolsState]) error {
	var groups []string
	if one.autoscale != nil {
		groups = []string{b.nodeGroup(one.name)}
	}
	l, _, targets, err := b.open(ctx, change, groups)
	if err != nil {
		return err
	}
	defer l.close()
	return l.Workers(ctx, targets, b.nodeNames(b.controlPlanePools()...), one.maxUnavailable)
}
