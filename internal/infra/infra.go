// Package infra joins the providers of a cluster's servers. Each has a package of its own below it.
package infra

import (
	"context"
	"maps"
	"net/netip"
	"slices"

	"github.com/hk8s/hk8s/internal/machine"
)

// Providers is one machine.Provider for servers of every kind.
type Providers map[machine.Kind]machine.Provider

// List implements machine.Provider. It fails when any provider does, as a missing server would look deleted.
func (p Providers) List(ctx context.Context, networkID int64, nodeGroups []string) ([]machine.Machine, error) {
	var all []machine.Machine
	for _, kind := range slices.Sorted(maps.Keys(p)) {
		machines, err := p[kind].List(ctx, networkID, nodeGroups)
		if err != nil {
			return nil, err
		}
		for _, m := range machines {
			m.Kind = kind
			all = append(all, m)
		}
	}
	return all, nil
}

// Relabelled implements machine.Provider.
func (p Providers) Relabelled(ctx context.Context, m machine.Machine) (bool, error) {
	return p[m.Kind].Relabelled(ctx, m)
}

// Attach implements machine.Provider.
func (p Providers) Attach(ctx context.Context, m machine.Machine, networkID int64, subnet netip.Prefix) error {
	return p[m.Kind].Attach(ctx, m, networkID, subnet)
}

// Delete implements machine.Provider.
func (p Providers) Delete(ctx context.Context, m machine.Machine) error {
	return p[m.Kind].Delete(ctx, m)
}

// Shutdown implements machine.Power.
func (p Providers) Shutdown(ctx context.Context, m machine.Machine) error {
	return p[m.Kind].Shutdown(ctx, m)
}

// Rescale implements machine.Power.
func (p Providers) Rescale(ctx context.Context, m machine.Machine, serverType string) error {
	return p[m.Kind].Rescale(ctx, m, serverType)
}

// PowerOn implements machine.Power.
func (p Providers) PowerOn(ctx context.Context, m machine.Machine) error {
	return p[m.Kind].PowerOn(ctx, m)
}

// Reset implements machine.Power.
func (p Providers) Reset(ctx context.Context, m machine.Machine) error {
	return p[m.Kind].Reset(ctx, m)
}

// Exists implements machine.Power.
func (p Providers) Exists(ctx context.Context, m machine.Machine) (bool, error) {
	return p[m.Kind].Exists(ctx, m)
}
