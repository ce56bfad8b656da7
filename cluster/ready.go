package cluster

import (
	"context"
	"maps"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/hk8s/hk8s/internal/step"
)

// readyState is the stored input of the step that waits for Ready.
type readyState struct {
	// Servers are the ids of the static nodes' servers, by node name.
	Servers map[string]string `json:"servers,omitempty"`
	Restore string            `json:"restore,omitempty"`
}

// WaitReady declares the step that waits until every static node is Ready, and returns it for
// workloads to depend on. networking are the CNI and the cloud controller manager.
func (c *Cluster) WaitReady(ctx *pulumi.Context, networking ...pulumi.Resource) (pulumi.Resource, error) {
	b := c.builder
	ids := pulumi.StringMap{}
	for _, s := range b.servers {
		ids[s.name] = s.ID().ToStringOutput()
	}
	return step.New(ctx, c, b.name+"-ready", step.Step[readyState]{
		Want: readyState{Restore: b.Restore.source()},
		Late: pulumi.Map{"servers": ids},
		Run: func(ctx context.Context, change step.Change[readyState]) error {
			found, err := b.takeInventory(ctx, nil)
			if err != nil {
				return err
			}
			l, err := b.connect(ctx, found, facts{}, never)
			if err != nil {
				return err
			}
			defer l.close()
			return l.Ready(ctx, slices.Sorted(maps.Keys(change.New.Servers)))
		},
	}, after(b.steps...), after(networking...))
}
