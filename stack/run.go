package stack

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/constant"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Run is pulumi.Run with plainer errors: the program's own is given as it is, and one that only says
// that the engine has stopped is left out.
func Run(program pulumi.RunFunc) {
	logged := false
	err := pulumi.RunErr(func(ctx *pulumi.Context) error {
		err := program(ctx)
		logged = err != nil && (engineStopped(err) || ctx.Log.Error(reason(err), nil) == nil)
		return err
	})
	switch {
	case err == nil:
		return
	case errors.Is(err, pulumi.ErrPlugins): // A language host only asks which plugins are needed.
		pulumi.Run(program)
	case !logged && !engineStopped(err):
		fmt.Fprintln(os.Stderr, "error:", reason(err))
	}
	os.Exit(constant.ExitStatusLoggedError)
}

// sdkWrapping is what Pulumi's SDK puts before the error of an Output, on its way through the resources that wait for it.
var sdkWrapping = regexp.MustCompile(`^(1 error occurred:\n\t\* |` +
	`(waiting for RPCs|error waiting for \w+ URN to resolve|marshaling \w+|resolving options|awaiting input property "[^"]*"): )+`)

func reason(err error) string {
	return strings.TrimSpace(sdkWrapping.ReplaceAllString(err.Error(), ""))
}

// engineStopped is true of the error with which the engine ends a program once a step has failed.
func engineStopped(err error) bool {
	return status.Code(err) == codes.Unavailable && strings.Contains(err.Error(), "resource monitor shut down")
}
