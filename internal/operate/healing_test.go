package operate

import (
	"context"

	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/spec"
)

func (d driver) Inspect(ctx context.Context, m machine.Machine, _ int) (machine.Report, error) {
	status, err := d.Observe(ctx, m)
	return machine.Report{Status: status}, err
}

func (d driver) Reset(ctx context.Context, m machine.Machine) error {
	return d.call(ctx, "", m.Name, func() error {
		if s := d.serverOf(m); s != nil {
			d.boot(s)
		}
		return nil
	})
}

func (driver) PreparePass(context.Context, []machine.Machine) error { return nil }

func (driver) Backup(context.Context, *spec.SnapshotNeeds) (*machine.Backup, error) { return nil, nil }

func (driver) Replicas(context.Context) ([]machine.Replica, error) { return nil, nil }

func (driver) RestartAPIClients(context.Context, string) ([]string, error) { return nil, nil }

func (driver) Restarting(context.Context, string) ([]string, error) { return nil, nil }
