package step

import (
	"context"
	"errors"
	"slices"
	"sync"
	"weak"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/hk8s/hk8s/internal/operate/survey"
	"github.com/hk8s/hk8s/internal/state"
)

// Tracker follows what the engine does with the resources of one cluster during one run. A hook is
// told neither the command nor its flags, so the tracker works out from this what is going on.
type Tracker struct {
	Stack state.Stack
	// Survey is asked before any resource is created. It is empty until TakeSurvey.
	Survey *survey.Survey
	// Account is the network's. It is nil in a cluster that hk8s does not declare.
	Account *Account

	ctx   *pulumi.Context
	hooks pulumi.ResourceHookBinding
	// stackErr says why the Stack could not be read.
	stackErr error
	cluster  *Cluster
	// surveyed resolves when the survey is done.
	surveyed pulumi.Output
	// reasons are the errors that hooks have given, each with the name of the first resource that it stopped.
	reasons sync.Map

	mutex  sync.Mutex
	keys   []any
	scopes []*Scope
	steps  []*trackedStep
	fixed  map[identity]Irreplaceable
	// published is what its components tell those that are declared later.
	published []any
	// refusal, once set, fails every change to the cluster.
	refusal error
	// children are what has been declared under each component.
	children map[pulumi.Resource][]pulumi.Resource
	// begun and ended are the resources whose creation or update has; deleted have been let go.
	begun, ended, deleted map[pulumi.URN]bool
	deletions
}

// trackers lets the components of a cluster, which share no object of hk8s's, find its tracker.
var trackers struct {
	sync.Mutex
	all []weak.Pointer[Tracker]
}

func liveTrackers() []*Tracker {
	trackers.Lock()
	defer trackers.Unlock()
	trackers.all = slices.DeleteFunc(trackers.all, func(p weak.Pointer[Tracker]) bool { return p.Value() == nil })
	var live []*Tracker
	for _, pointer := range trackers.all {
		if t := pointer.Value(); t != nil {
			live = append(live, t)
		}
	}
	return live
}

// trackersOf lists those of ctx's run. A run can have several contexts, which share its log.
func trackersOf(ctx *pulumi.Context) []*Tracker {
	return slices.DeleteFunc(liveTrackers(), func(t *Tracker) bool { return t.ctx.Log != ctx.Log })
}

// find gives the tracker that is known by the earliest of the keys, or nil.
func find(ctx *pulumi.Context, keys ...any) *Tracker {
	ofRun := trackersOf(ctx)
	for _, key := range keys {
		for _, t := range ofRun {
			if t.knownAs(key) {
				return t
			}
		}
	}
	return nil
}

// track gives the tracker that is known by one of the keys, or starts one under the given name.
func track(ctx *pulumi.Context, name string, keys ...any) (*Tracker, error) {
	if t := find(ctx, keys...); t != nil {
		return t, nil
	}

	t := &Tracker{ctx: ctx, fixed: map[identity]Irreplaceable{}, begun: map[pulumi.URN]bool{}, ended: map[pulumi.URN]bool{}, deleted: map[pulumi.URN]bool{}}
	t.children = map[pulumi.Resource][]pulumi.Resource{}
	t.Stack, t.stackErr = readStack(ctx)
	log := NewLog(ctx, nil)
	log.heading, log.sent = "Leftovers:\n", true // No one scope has them all.
	t.Survey, t.surveyed = &survey.Survey{Stack: t.Stack, Log: log, Preview: ctx.DryRun()}, pulumi.ToOutput(nil)
	creating, createErr := Hook(ctx, "hk8s:"+name+":creating", true, t.beforeCreate)
	updating, updateErr := Hook(ctx, "hk8s:"+name+":updating", true, t.begin)
	done, doneErr := Hook(ctx, "hk8s:"+name+":done", true, func(_ context.Context, args *pulumi.ResourceHookArgs) error {
		t.mark(t.ended, args.URN)
		return nil
	})
	t.hooks = pulumi.ResourceHookBinding{
		BeforeCreate: []*pulumi.ResourceHook{creating}, AfterCreate: []*pulumi.ResourceHook{done},
		BeforeUpdate: []*pulumi.ResourceHook{updating}, AfterUpdate: []*pulumi.ResourceHook{done},
	}
	trackers.Lock()
	defer trackers.Unlock()
	trackers.all = append(trackers.all, weak.Make(t))
	return t, errors.Join(createErr, updateErr, doneErr)
}

// StackErr says why the Stack could not be read, if it could not.
func (t *Tracker) StackErr() error { return t.stackErr }

// KnowAs lets Open find the tracker by further keys, which have to be comparable.
func (t *Tracker) KnowAs(keys ...any) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.keys = append(t.keys, keys...)
}

func (t *Tracker) knownAs(key any) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return slices.Contains(t.keys, key)
}

func (t *Tracker) mark(set map[pulumi.URN]bool, urn pulumi.URN) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	set[urn] = true
}

func (t *Tracker) has(set map[pulumi.URN]bool, urn pulumi.URN) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return set[urn]
}

// replaces reports, in a hook before its creation, whether the stack still holds the resource.
func (t *Tracker) replaces(urn pulumi.URN) bool {
	_, held := t.Stack.ByURN(string(urn))
	return held && !t.has(t.deleted, urn)
}

func (t *Tracker) begin(ctx context.Context, args *pulumi.ResourceHookArgs) error {
	t.mark(t.begun, args.URN)
	return t.allowChange(ctx)
}

func (t *Tracker) beforeCreate(ctx context.Context, args *pulumi.ResourceHookArgs) error {
	if err := t.begin(ctx, args); err != nil {
		return err
	}
	if t.replaces(args.URN) {
		if err := t.refuseIrreplaceable(ctx, args); err != nil {
			return err
		}
	}
	return t.Survey.Admit(ctx, survey.Creation{
		URN: string(args.URN), Type: string(args.Type), Name: args.Name, Replaces: t.replaces(args.URN),
		Inputs: texts(plain(resource.NewProperty(args.NewInputs))),
	})
}

// Irreplaceable describes a resource that a replacement would lose for good.
//
// Declare it without DeleteBeforeReplace: the engine then asks before it has deleted anything.
type Irreplaceable struct {
	// Loss says what would be lost.
	Loss string
	// Gone, when set, reports whether there is nothing left to lose, as a refresh may have found.
	Gone func(context.Context) bool
}

type identity struct{ token, name string }

func (t *Tracker) refuseIrreplaceable(ctx context.Context, args *pulumi.ResourceHookArgs) error {
	t.mutex.Lock()
	rule, fixed := t.fixed[identity{string(args.Type), args.Name}]
	t.mutex.Unlock()
	if !fixed || rule.Gone != nil && rule.Gone(ctx) {
		return nil
	}
	return state.ReplacementError(args.Name, rule.Loss)
}
