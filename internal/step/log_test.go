package step

import (
	"errors"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hk8s/hk8s/internal/machine"
)

// display keeps what a run logs.
type display struct {
	pulumi.Log
	messages []string
	err      error
}

func (d *display) add(message string) error {
	d.messages = append(d.messages, message)
	return d.err
}

func (d *display) Info(text string, _ *pulumi.LogArgs) error  { return d.add(text) }
func (d *display) Warn(text string, _ *pulumi.LogArgs) error  { return d.add("warning: " + text) }
func (d *display) Error(text string, _ *pulumi.LogArgs) error { return d.add("error: " + text) }

func inRun(t *testing.T, preview bool, work func(*Scope, *display)) {
	t.Helper()
	ctx, err := pulumi.NewContext(t.Context(), pulumi.RunInfo{Project: "hk8s", Stack: "test", Mocks: echoMocks{}, DryRun: preview})
	require.NoError(t, err)
	shown := &display{Log: ctx.Log}
	ctx.Log = shown
	require.NoError(t, pulumi.RunWithContext(ctx, func(ctx *pulumi.Context) error {
		scope, err := Open(ctx, "demo", "test")
		require.NoError(t, err)
		work(scope, shown)
		return nil
	}))
}

func TestEachLineIsGivenOnce(t *testing.T) {
	for preview, want := range map[bool][]string{
		true:  {"warning: careful", "Plan:\nHealth: well.\nJoin: cp.\nJoin: a.\nJoin: b.", "Plan, continued:\nRemove: c."},
		false: {"Plan:\nHealth: well.", "warning: careful"},
	} {
		inRun(t, preview, func(scope *Scope, shown *display) {
			log := scope.NewLog(nil, "Plan")
			for range 2 {
				log.Plan(machine.Workers, "Join: %s.", "b")
				log.Plan(machine.Workers, "Join: a.")
				log.Plan(machine.ControlPlanes, "Join: cp.")
				log.Status("Health: well.")
				log.Warn("careful")
			}
			log.sendPlan()
			for range 2 {
				log.Plan(machine.Workers, "Join: a.")
				log.Plan(machine.Removing, "Remove: c.")
			}
			assert.Equal(t, want, shown.messages, "preview: %t", preview)
		})
	}
}

func TestAnEmptyPlanHasNoHeading(t *testing.T) {
	inRun(t, true, func(scope *Scope, shown *display) {
		scope.NewLog(nil, "Plan").sendPlan()
		assert.Empty(t, shown.messages)
	})
}

func TestAReasonHasALineOfItsOwnOnce(t *testing.T) {
	inRun(t, true, func(scope *Scope, shown *display) {
		stop := func(name string, reason error) error {
			return explain(scope.Context, &pulumi.ResourceHookArgs{Name: name}, reason)
		}
		assert.NoError(t, stop("a", nil))
		assert.EqualError(t, stop("a", errors.New("sold out")), "see the reason above")
		assert.EqualError(t, stop("b", errors.New("sold out")), "see the reason that is given for a")
		assert.EqualError(t, stop("b", errors.New("too dear")), "see the reason above")
		assert.Equal(t, []string{"error: sold out", "error: too dear"}, shown.messages)

		shown.err = errors.New("the engine has gone")
		assert.EqualError(t, stop("c", errors.New("no quorum")), "no quorum", "a reason that cannot be shown is not lost")
	})
}
