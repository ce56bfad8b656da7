package step

import (
	"errors"
	"fmt"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

var errExplained = errors.New("see the reason above")

// explain gives a hook's error a line of its own, since the engine puts its own words before whatever a hook
// returns. A reason that stops several resources is given for the first.
func explain(ctx *pulumi.Context, args *pulumi.ResourceHookArgs, reason error) error {
	if reason == nil {
		return nil
	}
	if ofRun := trackersOf(ctx); len(ofRun) > 0 {
		if first, again := ofRun[0].reasons.LoadOrStore(reason.Error(), args.Name); again {
			return fmt.Errorf("see the reason that is given for %s", first)
		}
	}
	if ctx.Log.Error(reason.Error(), &pulumi.LogArgs{Resource: &handle{urn: args.URN.ToURNOutput()}}) != nil {
		return reason
	}
	return errExplained
}
