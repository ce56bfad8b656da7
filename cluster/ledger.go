package cluster

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"sync"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/hk8s/hk8s/internal/account"
	"github.com/hk8s/hk8s/internal/hetzner"
)

// ledger counts each step's runs that did not finish.
//
// A step that fails keeps its old input, so taking the edit back would make it look done while some
// nodes have the edit. The count is part of the input to prevent that: a step raises it when it starts
// and lowers it again when it finishes. It has to outlive a killed process, so it is kept at Hetzner,
// in the labels of the cluster's SSH key.
type ledger struct {
	account *account.Account
	keyName string
	// counts are the labels as they were when the program started.
	counts pulumi.StringMapOutput
	mutex  sync.Mutex
	key    *hcloud.SSHKey
}

// The ledger's entries. A worker pool's is its name after poolEntry.
const (
	controlPlaneEntry = "hk8s/unfinished-control-plane"
	gatewayEntry      = "hk8s/unfinished-gateway"
	poolEntry         = "unfinished.hk8s/"
)

func newLedger(ctx *pulumi.Context, project *account.Account, keyName string) *ledger {
	l := &ledger{account: project, keyName: keyName}
	l.counts = account.Read(ctx, project, func(ctx context.Context, client *hetzner.Client) (map[string]string, error) {
		key, err := l.find(ctx, client)
		if key == nil {
			return map[string]string{}, err
		}
		return key.Labels, nil
	}).(pulumi.StringMapOutput)
	return l
}

func (l *ledger) find(ctx context.Context, client *hetzner.Client) (*hcloud.SSHKey, error) {
	return hetzner.Ask(ctx, "find the cluster's SSH key", func(ctx context.Context) (*hcloud.SSHKey, error) {
		key, _, err := client.SSHKey.GetByName(ctx, l.keyName)
		return key, err
	})
}

func (l *ledger) count(entry string) pulumi.IntOutput {
	return l.counts.ApplyT(func(labels map[string]string) int {
		count, _ := strconv.Atoi(labels[entry]) // A missing label is zero.
		return count
	}).(pulumi.IntOutput)
}

// track runs the work of a step whose input holds count. One that has never finished runs again anyway.
func (l *ledger) track(ctx context.Context, entry string, count int, finishedBefore bool, work func() error) error {
	if !finishedBefore {
		return work()
	}
	if err := l.write(ctx, entry, count+1); err != nil {
		return err
	}
	if err := work(); err != nil {
		return err
	}
	return l.write(ctx, entry, count)
}

func (l *ledger) write(ctx context.Context, entry string, count int) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	client, err := l.account.Client(ctx)
	if err != nil {
		return err
	}
	if l.key == nil {
		if l.key, err = l.find(ctx, client); err != nil {
			return err
		}
	}
	if l.key == nil {
		return errors.New("the SSH key " + l.keyName + " is gone from the Hetzner project; run `pulumi refresh`")
	}
	labels := map[string]string{entry: strconv.Itoa(count)}
	delete(l.key.Labels, entry)
	if count == 0 {
		clear(labels)
	}
	maps.Copy(labels, l.key.Labels)
	l.key.Labels = labels
	_, err = hetzner.Ask(ctx, "label the cluster's SSH key", func(ctx context.Context) (*hcloud.SSHKey, error) {
		key, _, err := client.SSHKey.Update(ctx, l.key, hcloud.SSHKeyUpdateOpts{Labels: labels})
		return key, err
	})
	return err
}
