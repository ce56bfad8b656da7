// Package step runs Go code as part of a Pulumi update.
//
// A step is a Stash whose input is the desired state. Resource hooks do the work, so it runs only
// when the input differs from that of the last run that finished, and never in a preview.
package step

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"syscall"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// Step describes one step. T is its input as it is stored, through encoding/json: keep it readable
// and free of secrets, because the preview shows it.
type Step[T any] struct {
	// Want is the part of the input that is known when the program starts.
	Want T
	// Late are further fields of T, by their JSON names, that come from other resources.
	// Those that a preview does not know yet are zero in Check.
	Late pulumi.Map
	// Check refuses a change. It runs in a preview and again before Run, but never on destroy.
	Check func(context.Context, Change[T]) error
	// Run carries the change out. It may have been interrupted before, so it reads the live state.
	Run func(context.Context, Change[T]) error
	// OnDelete is a hook from DeleteHook.
	OnDelete *pulumi.ResourceHook
}

// Change is what a step's hooks are given.
type Change[T any] struct {
	// Old is the input of the last run that finished, or nil.
	Old *T
	New T
	Log Log
}

// New declares a step under parent.
func New[T any](ctx *pulumi.Context, parent pulumi.Resource, name string, s Step[T], opts ...pulumi.ResourceOption) (*pulumi.Stash, error) {
	input, err := encode(s.Want)
	if err != nil {
		return nil, err
	}
	maps.Copy(input, s.Late)

	var binding pulumi.ResourceHookBinding
	for _, phase := range []struct {
		name      string
		work      func(context.Context, Change[T]) error
		inPreview bool
	}{{"check", s.Check, true}, {"run", s.Run, false}} {
		if phase.work == nil {
			continue
		}
		hook, err := Hook(ctx, fmt.Sprintf("hk8s:%s:%s", name, phase.name), phase.inPreview, func(run context.Context, args *pulumi.ResourceHookArgs) error {
			change, err := changeOf[T](args)
			if err != nil {
				return err
			}
			change.Log = NewLog(ctx, parent)
			return phase.work(run, change)
		})
		if err != nil {
			return nil, err
		}
		binding.BeforeCreate = append(binding.BeforeCreate, hook)
		binding.BeforeUpdate = append(binding.BeforeUpdate, hook)
	}
	if s.OnDelete != nil {
		binding.BeforeDelete = []*pulumi.ResourceHook{s.OnDelete}
	}
	return pulumi.NewStash(ctx, name, &pulumi.StashArgs{Input: input},
		append(opts, pulumi.Parent(parent), pulumi.ResourceHooks(&binding))...)
}

// DeleteHook registers work that runs before a step is deleted, given the step's last input. State
// refers to the hook by name, so the name never changes and the hook is registered on every run.
func DeleteHook[T any](ctx *pulumi.Context, name string, inPreview bool, work func(context.Context, T) error) (*pulumi.ResourceHook, error) {
	return Hook(ctx, name, inPreview, func(run context.Context, args *pulumi.ResourceHookArgs) error {
		old, err := decode[T](args.OldInputs)
		if err != nil {
			return err
		}
		return work(run, *old)
	})
}

// Hook registers a resource hook whose context ends on Ctrl-C.
func Hook(ctx *pulumi.Context, name string, inPreview bool, work func(context.Context, *pulumi.ResourceHookArgs) error) (*pulumi.ResourceHook, error) {
	return ctx.RegisterResourceHook(name, func(args *pulumi.ResourceHookArgs) error {
		run, stop := signal.NotifyContext(ctx.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		return work(run, args)
	}, &pulumi.ResourceHookOptions{OnDryRun: inPreview})
}

func changeOf[T any](args *pulumi.ResourceHookArgs) (Change[T], error) {
	var change Change[T]
	current, err := decode[T](args.NewInputs)
	if err != nil {
		return change, err
	}
	change.New = *current
	if args.OldInputs.HasValue(inputKey) {
		change.Old, err = decode[T](args.OldInputs)
	}
	return change, err
}
