package step

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/hk8s/hk8s/internal/machine"
)

// Log writes to Pulumi's display. A lost line never fails a step.
//
// Without a terminal, Pulumi prints the first line of every message twice. So a plan is one message
// under a heading, which its scope sends once the engine has been through the scope's resources.
type Log struct {
	ctx *pulumi.Context
	on  pulumi.Resource

	mutex sync.Mutex
	// heading is empty in a log that is told no plan.
	heading    string
	paragraphs []paragraph
	sent       bool
	warned     map[string]bool
}

type paragraph struct {
	stage machine.Stage
	text  string
}

// NewLog logs against a component. It cannot be a step: that has no URN until its hooks return.
func NewLog(ctx *pulumi.Context, component pulumi.Resource) *Log {
	return &Log{ctx: ctx, on: component, warned: map[string]bool{}}
}

// NewLog gives the log of the scope's component, whose plan goes under the heading.
func (s *Scope) NewLog(component pulumi.Resource, heading string) *Log {
	s.log = NewLog(s.Context, component)
	s.log.heading = heading + ":\n"
	return s.log
}

// Progress shows what is happening now, and is replaced by the next line.
func (l *Log) Progress(format string, args ...any) {
	_ = l.ctx.Log.Info(fmt.Sprintf(format, args...), &pulumi.LogArgs{Resource: l.on, Ephemeral: true})
}

// Info stays in the run's diagnostics.
func (l *Log) Info(format string, args ...any) {
	_ = l.ctx.Log.Info(fmt.Sprintf(format, args...), &pulumi.LogArgs{Resource: l.on})
}

// Plan implements machine.Log.
func (l *Log) Plan(stage machine.Stage, format string, args ...any) {
	if l.ctx.DryRun() {
		l.say(paragraph{stage, fmt.Sprintf(format, args...)})
	}
}

// Status implements machine.Log.
func (l *Log) Status(format string, args ...any) {
	l.say(paragraph{text: fmt.Sprintf(format, args...)})
}

func (l *Log) say(p paragraph) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if slices.Contains(l.paragraphs, p) {
		return
	}
	l.paragraphs = append(l.paragraphs, p)
	if l.sent || !l.ctx.DryRun() { // Deletions come after the end of the program.
		heading := l.heading
		if len(l.paragraphs) > 1 {
			heading = strings.Replace(heading, ":\n", ", continued:\n", 1)
		}
		l.Info("%s%s", heading, p.text)
	}
}

// sendPlan sorts the plan, as the engine runs hooks side by side. l may be nil.
func (l *Log) sendPlan() {
	if l == nil || !l.ctx.DryRun() {
		return
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.sent = true
	slices.SortFunc(l.paragraphs, func(a, b paragraph) int { return cmp.Or(cmp.Compare(a.stage, b.stage), cmp.Compare(a.text, b.text)) })
	var texts []string
	for _, p := range l.paragraphs {
		texts = append(texts, p.text)
	}
	if len(texts) > 0 {
		l.Info("%s%s", l.heading, strings.Join(texts, "\n"))
	}
}

// Warn stays in the run's diagnostics, as a warning. The same text is given once.
func (l *Log) Warn(format string, args ...any) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if text := fmt.Sprintf(format, args...); !l.warned[text] {
		l.warned[text] = true
		_ = l.ctx.Log.Warn(text, &pulumi.LogArgs{Resource: l.on})
	}
}
