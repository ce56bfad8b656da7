// Package step runs Go code as part of a Pulumi update.
//
// A step is a Stash whose input is the desired state. Resource hooks do the work, so it runs only
// when the input differs from that of the last run that finished, and never in a preview.
//
// A Tracker follows the steps and all other resources of a cluster through a run, and so knows why
// one is being deleted.
package step

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"reflect"
	"sync"
	"syscall"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/hk8s/hk8s/internal/state"
)

// Step describes one step. T is its input as it is stored, through encoding/json: keep it readable
// and free of secrets, because the preview shows it.
type Step[T any] struct {
	// Want is the part of the input that is known when the program starts.
	Want T
	// Late are further fields of T, by their JSON names, that come from other resources.
	// Those that a preview does not know yet are zero in Check.
	Late pulumi.Map
	// Check refuses a change. It runs in a preview and again before Run, but never on destroy. A step
	// without Run is a guard, whose Check runs even when --target or --exclude leaves it out.
	Check func(context.Context, state.Change[T]) error
	// Run carries the change out. It may have been interrupted before, so it reads the live state.
	Run func(context.Context, state.Change[T]) error
	// OnDelete is a hook from DeleteHook.
	OnDelete *pulumi.ResourceHook
}

// New declares a step under parent.
func New[T any](scope *Scope, parent pulumi.Resource, name string, s Step[T], opts ...pulumi.ResourceOption) (*pulumi.Stash, error) {
	fields, err := state.Encode(s.Want)
	if err != nil {
		return nil, err
	}
	input := pulumi.ToMap(fields)
	maps.Copy(input, s.Late)

	var binding pulumi.ResourceHookBinding
	for _, phase := range []struct {
		name      string
		work      func(context.Context, state.Change[T]) error
		inPreview bool
	}{{"check", s.Check, true}, {"run", s.Run, false}} {
		if phase.work == nil {
			continue
		}
		hook, err := Hook(scope.Context, fmt.Sprintf("hk8s:%s:%s", name, phase.name), phase.inPreview, func(ctx context.Context, args *pulumi.ResourceHookArgs) error {
			change, err := changeOf[T](args, scope.Stack)
			if err != nil {
				return err
			}
			return phase.work(ctx, change)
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
	stash, err := Declare(scope, pulumi.NewStash, name, &pulumi.StashArgs{Input: input},
		append(opts, pulumi.Parent(parent), pulumi.ResourceHooks(&binding))...)
	if err == nil {
		s.track(scope, stash, input.ToMapOutput())
	}
	return stash, err
}

func (s Step[T]) track(scope *Scope, stash *pulumi.Stash, input pulumi.Output) {
	due := func(ctx context.Context) (state.Change[T], error) {
		stored, storedErr := Input[T](ctx, stash)
		wanted, wantedErr := awaitAs[T](ctx, input)
		return state.Change[T]{Old: &stored, New: wanted}, cmp.Or(storedErr, wantedErr)
	}
	t := &trackedStep{stash: stash, differs: func(ctx context.Context) bool {
		change, err := due(ctx)
		return err != nil || !reflect.DeepEqual(*change.Old, change.New)
	}}
	if s.Check != nil && s.Run == nil {
		t.check = sync.OnceValue(func() error {
			change, err := due(Detached(scope.Context))
			if err != nil {
				return state.IgnoreUnknown(err)
			}
			return s.Check(Detached(scope.Context), change)
		})
	}
	scope.mutex.Lock()
	defer scope.mutex.Unlock()
	scope.steps = append(scope.steps, t)
}

// Input is a step's input as the engine has stored it, for the hooks of those that depend on it.
func Input[T any](ctx context.Context, stash *pulumi.Stash) (T, error) {
	return awaitAs[T](ctx, stash.Input)
}

// DeleteHook registers work that runs before a step is deleted, given the step's last input. State
// refers to the hook by name, so the name never changes and the hook is registered on every run.
func DeleteHook[T any](scope *Scope, name string, inPreview bool, work func(context.Context, state.Reason, T) error) (*pulumi.ResourceHook, error) {
	return Hook(scope.Context, name, inPreview, func(ctx context.Context, args *pulumi.ResourceHookArgs) error {
		reason, err := scope.Why(ctx, args)
		if err != nil {
			return err
		}
		old, err := decode[T](args.OldInputs)
		if err != nil {
			return err
		}
		return work(ctx, reason, *old)
	})
}

// Detached is the context for work that a hook may start or wait for. In a component provider, ctx's
// own ends when the call that constructs the component returns, which is before any delete hook runs.
func Detached(ctx *pulumi.Context) context.Context { return context.WithoutCancel(ctx.Context()) }

// Hook registers a resource hook whose context ends only on Ctrl-C.
func Hook(ctx *pulumi.Context, name string, inPreview bool, work func(context.Context, *pulumi.ResourceHookArgs) error) (*pulumi.ResourceHook, error) {
	return ctx.RegisterResourceHook(name, func(args *pulumi.ResourceHookArgs) error {
		run, stop := signal.NotifyContext(Detached(ctx), os.Interrupt, syscall.SIGTERM)
		defer stop()
		return explain(ctx, args, work(run, args))
	}, &pulumi.ResourceHookOptions{OnDryRun: inPreview})
}

func changeOf[T any](args *pulumi.ResourceHookArgs, stack state.Stack) (state.Change[T], error) {
	var change state.Change[T]
	current, err := decode[T](args.NewInputs)
	if err != nil {
		return change, err
	}
	change.New = *current
	if args.OldInputs.HasValue(inputKey) {
		change.Old, err = decode[T](args.OldInputs)
	} else if stored, replaced := stack.ByURN(string(args.URN)); replaced { // The engine presents a replacement as new.
		change.Old, err = state.Decode[T](stored.Outputs.Input)
	}
	return change, err
}
