package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hk8s/hk8s/internal/infra/hetzner"
	"github.com/hk8s/hk8s/internal/kube"
	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/internal/operate/survey"
	"github.com/hk8s/hk8s/internal/pki"
	"github.com/hk8s/hk8s/internal/plan"
	"github.com/hk8s/hk8s/internal/state"
)

// engine stands in for Pulumi's: it creates and deletes servers, stores the steps' inputs, and calls
// the hooks in the order of the cluster component's dependencies.
type engine struct {
	*world
	// steps has the inputs of the pools' steps that have finished once, by pool or controlPlaneStep.
	steps    map[string]*state.Pools
	handover *state.Handover
	ready    *state.Ready
	repairs  *state.Repairs
	rotation *state.Rotation
	guard    *state.Cluster
	// kept has the secrets, and the credentials of raised generations, by their Stashes' names.
	kept map[string]string
	// vanished are the servers that were deleted by hand, and that the state has until a refresh.
	vanished []*server
	// due names what the last preview would change.
	due []string
	// skipped names the steps that the next run leaves out, as --target does.
	skipped []string
	// skipPreview is the flag of that name, for the next run.
	skipPreview bool
}

const (
	controlPlaneStep             = "control plane"
	names            state.Names = "main"
)

var (
	errRefused = errors.New("refused at preview")
	// errIncomplete ends a run that left steps out, which removes nothing.
	errIncomplete = errors.New("the run left steps out")
)

func newEngine(f flavour, seed uint64) *engine {
	return &engine{world: newWorld(f, seed), steps: map[string]*state.Pools{}, kept: map[string]string{}}
}

func storedStep[T any](name string, input *T) []state.Resource {
	if input == nil {
		return nil
	}
	return []state.Resource{{Type: state.StashType, Name: name, Outputs: state.Outputs{Input: input}}}
}

// stack is the state.
func (e *engine) stack() state.Stack {
	resources := slices.Concat(storedStep(names.Handover(), e.handover), storedStep(names.Repairs(), e.repairs), storedStep(names.Rotation(), e.rotation))
	for name, value := range e.kept {
		resources = append(resources, state.Resource{Type: state.StashType, Name: name, Outputs: state.Outputs{Kept: value}})
	}
	for pool, input := range e.steps {
		name := names.WorkerPool(pool)
		if pool == controlPlaneStep {
			name = names.ControlPlane()
		}
		resources = append(resources, storedStep(name, input)...)
	}
	for _, s := range slices.Concat(e.servers, e.vanished) {
		stored := state.Resource{Type: state.ServerType, ParentType: state.WorkerPoolType, Name: names.Child(strings.TrimPrefix(s.Name, clusterName+"-"))}
		stored.Outputs.ID, stored.Outputs.Labels = strconv.FormatInt(s.ID, 10), hetzner.Labels(clusterName)
		if s.ControlPlane {
			stored.ParentType = state.ControlPlaneType
		}
		if !s.Autoscaled {
			resources = append(resources, stored)
		}
	}
	return state.NewStack(resources...)
}

func known[T any](value T) Input[T] { return func(context.Context) (T, error) { return value, nil } }

// operator starts a run of the program.
func (e *engine) operator(want stackFile, preview bool) *Cluster {
	d := driver{world: e.world}
	distribution := newDistribution(e.world)
	settings := Config{
		Plan: want.plan(distribution), Distribution: distribution, Names: names, Preview: preview, Log: d, Servers: provider{d},
		Catalogue: e.catalogue,
		Survey:    &survey.Survey{Log: d, Preview: preview},
		NewKubernetes: func(admin pki.Credentials, _ kube.Dial, _ []machine.Machine) Kubernetes {
			generation, _ := strconv.Atoi(admin.Cert)
			return driver{world: e.world, admin: generation}
		},
		OpenSnapshot: func(context.Context) (*os.File, error) { return os.Open(os.DevNull) },
	}
	secrets, _ := settings.Plan.NewSecrets()
	settings.Inputs = Inputs{Seed: known("seed"), Secrets: known(secrets), InClusterToken: known(""), NetworkID: known(1)}
	settings.Inputs.NextGeneration = func(context.Context) (string, error) { return settings.Plan.NewGeneration(secrets) }
	e.do(func() {
		settings.Stack, settings.Ledger = e.stack(), &Ledger{Store: d, AtStart: known(maps.Clone(e.ledger))}
	})
	return New(settings)
}

// inState finds a server that the state has.
func (e *engine) inState(name string) *server {
	if i := slices.IndexFunc(e.vanished, func(s *server) bool { return s.Name == name }); i >= 0 {
		return e.vanished[i]
	}
	return e.named(name)
}

// serverIDs is empty for a server that a preview does not know yet.
func (e *engine) serverIDs(c *Cluster, nodes []string) map[string]string {
	ids := map[string]string{}
	for _, name := range nodes {
		ids[name] = ""
		if s := e.inState(name); s != nil && (!c.Preview || !slices.Contains(e.replacing, name)) {
			ids[name] = strconv.FormatInt(s.ID, 10)
		}
	}
	return ids
}

// change gives that of a pool's step, and says whether the step is due.
func (e *engine) change(c *Cluster, step string, entry Entry, pools ...plan.Pool) (change state.Change[state.Pools], due bool) {
	input := c.Plan.PoolsInput(pools...)
	atStart, _ := c.Ledger.AtStart(context.Background())
	input.Unfinished, input.Settings = entry.Count(atStart), map[string]string{}
	if step == controlPlaneStep {
		input.Mends = c.Mends(names.ControlPlane(), pools...)
	} else {
		input.Mends = c.Mends(names.WorkerPool(step), pools...)
	}
	e.do(func() {
		input.Servers = e.serverIDs(c, plan.NodeNames(pools...))
		for _, pool := range pools {
			input.Settings[pool.Name] = fmt.Sprint(e.want.config("", 0))
		}
		for _, name := range c.Plan.ControlPlanes() {
			input.ControlPlanes = append(input.ControlPlanes, cmp.Or(e.inState(name), &server{}).PrivateIP.String())
		}
		change = state.Change[state.Pools]{Old: e.steps[step], New: input}
	})
	return change, isDue(e, step, change)
}

// isDue reports whether a step's input has changed, and notes that.
func isDue[T any](e *engine, step string, change state.Change[T]) bool {
	if reflect.DeepEqual(change.Old, &change.New) {
		return false
	}
	e.do(func() { e.due = append(e.due, step) })
	return true
}

// controlPlane is the hooks of the control plane's step. leftOut is for the workers' checks.
func (e *engine) controlPlane(ctx context.Context, c *Cluster) (leftOut *state.Pools, err error) {
	change, due := e.change(c, controlPlaneStep, ControlPlaneEntry, c.Plan.ControlPlanePools()...)
	switch {
	case !due:
		return nil, nil
	case slices.Contains(e.skipped, controlPlaneStep):
		return new(change.Before()), nil
	}
	if err := c.CheckControlPlane(ctx, change); err != nil || c.Preview {
		return nil, err
	}
	return nil, e.store(controlPlaneStep, change, c.ConvergeControlPlane(ctx, change))
}

// workers is the hooks of a worker pool's step.
func (e *engine) workers(ctx context.Context, c *Cluster, pool plan.Pool, leftOut *state.Pools) error {
	change, due := e.change(c, pool.Name, WorkersEntry(pool.Name), pool)
	if !due || slices.Contains(e.skipped, pool.Name) {
		return nil
	}
	if err := c.CheckWorkers(ctx, change, leftOut); err != nil || c.Preview {
		return err
	}
	return e.store(pool.Name, change, c.ConvergeWorkers(ctx, pool, change))
}

// store keeps the old input of a step that has failed.
func (e *engine) store(step string, change state.Change[state.Pools], err error) error {
	if err == nil {
		e.do(func() { e.steps[step] = &change.New })
	}
	return err
}

// preview runs the hooks that a preview does. replace names the servers to replace.
func (e *engine) preview(want stackFile, replace []string) error {
	e.do(func() { e.want, e.replacing, e.due, e.readOnly = want, replace, nil, true })
	defer e.do(func() { e.readOnly = false })
	c, ctx := e.operator(want, true), context.Background()
	if _, err := e.begin(ctx, c); err != nil {
		return err
	}
	leftOut, err := e.controlPlane(ctx, c)
	for _, pool := range c.Plan.WorkerPools() {
		err = cmp.Or(err, e.workers(ctx, c, pool, leftOut))
	}
	if err != nil || len(e.skipped) > 0 {
		return err
	}
	return e.rotate(ctx, c)
}

// up runs the stack file, and replaces the servers that replace names, with spaces between them.
func (e *engine) up(want stackFile, replace string) (err error) {
	e.pass(shutdownTime + time.Second)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var interruptIn int
	e.do(func() {
		e.record("up", fmt.Sprintf("%v replacing %q skipping %q, preview %t", want, replace, e.skipped, !e.skipPreview))
		interruptIn, e.interruptIn = e.interruptIn, 0
	})
	if !e.skipPreview {
		if err = e.preview(want, strings.Fields(replace)); err != nil {
			err = errors.Join(errRefused, err)
		}
	}
	if err == nil {
		e.do(func() {
			e.want, e.replacing, e.interrupt, e.interruptIn = want, strings.Fields(replace), cancel, interruptIn
			e.registered = slices.Collect(maps.Keys(e.nodes))
		})
		err = e.run(ctx, e.operator(want, false))
	}
	e.do(func() {
		e.interruptIn, e.replacing, e.skipped, e.skipPreview = 0, nil, nil, false
		e.record("result", fmt.Sprint(err))
	})
	return err
}

func (e *engine) replace(ctx context.Context, c *Cluster) error {
	for _, name := range e.replacing {
		e.do(func() {
			s := e.inState(name)
			e.replacedServing = s == e.named(name) && e.serves(s) && e.flakiness == 0 && e.reached(s.startedAt.Add(time.Minute))
			e.due = append(e.due, name)
		})
		if err := e.delete(ctx, c, state.Replacing, name); err != nil {
			return err
		}
	}
	return nil
}

func (e *engine) run(ctx context.Context, c *Cluster) error {
	toOrder, err := e.begin(ctx, c)
	if err != nil {
		return err
	}
	e.do(func() {
		for _, name := range plan.NodeNames(c.Plan.Pools...) {
			if e.inState(name) == nil && err == nil {
				err = e.order(name, cmp.Or(toOrder[poolOf(name)], e.want.serverType))
			}
		}
	})
	if err != nil {
		return err
	}
	leftOut, err := e.controlPlane(ctx, c)
	if err != nil {
		return err
	}

	pools := c.Plan.WorkerPools()
	errs := make([]error, len(pools)+1)
	var group sync.WaitGroup
	for i, pool := range pools {
		group.Go(func() { errs[i] = e.workers(ctx, c, pool, leftOut) })
	}
	if len(e.skipped) == 0 {
		errs[len(pools)] = c.forgetDead(ctx)
	}
	group.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	if len(e.skipped) > 0 {
		return errIncomplete
	}
	if err := e.finish(ctx, c); err != nil {
		return err
	}
	return e.removeUndeclared(ctx, c)
}

// finish is the steps that follow those of the pools.
func (e *engine) finish(ctx context.Context, c *Cluster) error {
	if handover := c.Plan.HandoverInput(); !reflect.DeepEqual(e.handover, &handover) {
		if err := c.HandOver(ctx, *e.steps[controlPlaneStep]); err != nil {
			return err
		}
		e.handover = &handover
	}
	if err := e.rotate(ctx, c); err != nil {
		return err
	}
	atStart, _ := c.Ledger.AtStart(ctx)
	ready := state.Ready{Restore: c.Plan.Restore, Unfinished: ReadyEntry.Count(atStart)}
	e.do(func() { e.networked, ready.Servers = true, e.serverIDs(c, plan.NodeNames(c.Plan.Pools...)) })
	if reflect.DeepEqual(e.ready, &ready) {
		return nil
	}
	err := c.AwaitReady(ctx, state.Change[state.Ready]{Old: e.ready, New: ready}, nil)
	if err == nil {
		e.ready = &ready
	}
	return err
}

func (e *engine) removeUndeclared(ctx context.Context, c *Cluster) (err error) {
	var leaving []string
	e.do(func() {
		maps.DeleteFunc(e.steps, func(name string, _ *state.Pools) bool {
			_, declared := c.Plan.Pool(name)
			return name != controlPlaneStep && !declared
		})
		for _, s := range slices.Concat(e.servers, e.vanished) {
			if !e.want.declares(s.Name) && !s.Autoscaled {
				leaving = append(leaving, s.Name)
			}
		}
		e.random.Shuffle(len(leaving), func(i, j int) { leaving[i], leaving[j] = leaving[j], leaving[i] })
	})
	// The delete hooks all start together and queue, so one that fails does not stop the others.
	for _, name := range leaving {
		err = errors.Join(err, e.delete(ctx, c, state.Removing, name))
	}
	return err
}

// order creates a server. Only a pool with a fallback type minds the stock, as others are not tried against it.
func (e *engine) order(name, serverType string) error {
	if fallback := e.want.fallback; fallback != "" && fallback != e.want.serverType {
		if (serverType == fallback) != (e.unlisted == e.want.serverType) {
			e.violate("%s is ordered as a %s while %q is sold out", name, serverType, e.unlisted)
		}
		if serverType == e.soldOut {
			e.unlisted = e.soldOut
			return errors.New("resource_unavailable")
		}
	}
	e.create(name)
	e.named(name).ServerType = serverType
	return nil
}

// create gives a server the lowest free address, as Hetzner does.
func (e *engine) create(name string) {
	address := netip.MustParseAddr("10.0.0.1")
	for e.find(func(s *server) bool { return s.PrivateIP == address }) != nil {
		address = address.Next()
	}
	e.lastID++
	s := &server{Machine: machine.Machine{
		Name: name, Pool: poolOf(name), ServerType: e.want.serverType, ID: e.lastID,
		ControlPlane: slices.Contains(e.want.controlPlanes, name), PrivateIP: address,
	}}
	e.servers = append(e.servers, s)
	e.boot(s)
	e.record(name, "created")
}

// delete is a server's delete hook, and then its deletion.
func (e *engine) delete(ctx context.Context, c *Cluster, reason state.Reason, name string) error {
	m := machine.Machine{Name: name}
	e.do(func() { m.ID = e.inState(name).ID })
	if err := c.RetireNode(ctx, reason, m); err != nil || c.Preview {
		return err
	}
	if err := c.Servers.Delete(ctx, m); err != nil {
		return err
	}
	e.do(func() { e.vanished = slices.DeleteFunc(e.vanished, func(s *server) bool { return s.ID == m.ID }) })
	return nil
}
