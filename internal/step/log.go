package step

import (
	"fmt"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// Log writes to Pulumi's display. A lost line never fails a step.
type Log struct {
	ctx *pulumi.Context
	on  pulumi.Resource
}

// NewLog logs against a component. It cannot be a step: that has no URN until its hooks return.
func NewLog(ctx *pulumi.Context, component pulumi.Resource) Log { return Log{ctx, component} }

// Progress shows what is happening now, and is replaced by the next line.
func (l Log) Progress(format string, args ...any) {
	_ = l.ctx.Log.Info(fmt.Sprintf(format, args...), &pulumi.LogArgs{Resource: l.on, Ephemeral: true})
}

// Info stays in the run's diagnostics.
func (l Log) Info(format string, args ...any) {
	_ = l.ctx.Log.Info(fmt.Sprintf(format, args...), &pulumi.LogArgs{Resource: l.on})
}

// Plan is Info in a preview, and nothing otherwise.
func (l Log) Plan(format string, args ...any) {
	if l.ctx.DryRun() {
		l.Info(format, args...)
	}
}

// Warn stays in the run's diagnostics, as a warning.
func (l Log) Warn(format string, args ...any) {
	_ = l.ctx.Log.Warn(fmt.Sprintf(format, args...), &pulumi.LogArgs{Resource: l.on})
}
