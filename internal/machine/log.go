package machine

// Log reports to the user.
type Log interface {
	Progress(format string, args ...any)
	Info(format string, args ...any)
	// Plan adds lines to what a preview says will happen. An update leaves them out.
	Plan(stage Stage, format string, args ...any)
	// Status says how the cluster is: ahead of the plan in a preview, and at once in an update.
	Status(format string, args ...any)
	Warn(format string, args ...any)
}

// Stage is a part of a run. A preview gives its plan in their order.
type Stage int

// The stages.
const (
	Ordering Stage = iota + 1
	Clearing
	Repairing
	Replacing
	Networking
	ControlPlanes
	Workers
	HandingOver
	Rotating
	Connecting
	Removing
)
