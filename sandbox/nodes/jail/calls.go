package jail

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
)

// Call is one run of a stub.
type Call struct {
	Name string
	Args []string
	// Unit is the Command.Unit of the command that called the stub.
	Unit string
	// K3sToken is the caller's K3S_TOKEN, the one variable that stubs pass on.
	K3sToken string
	// Input is standard input, for a call with the arguments "-f -".
	Input string
	// Output goes to standard output.
	Output bytes.Buffer

	dir string
}

// Path makes a path among the arguments absolute.
func (c *Call) Path(name string) string {
	if path.IsAbs(name) {
		return name
	}
	return path.Join(c.dir, name)
}

// Exit is a stub's failure with a status other than 1. Its message may be empty.
type Exit struct {
	Status  int
	Message string
}

func (e Exit) Error() string { return e.Message }

// Serve answers stubs until ctx ends. It starts each of its goroutines with spawn.
func (j *Jail) Serve(ctx context.Context, spawn func(func()), handle func(*Call) error) error {
	if err := errors.Join(j.Remove("/.calls"), j.Mkdir("/.calls"), syscall.Mkfifo(filepath.Join(j.Dir, ".calls", "requests"), 0o600)); err != nil {
		return err
	}
	requests, err := j.root.OpenFile(".calls/requests", os.O_RDWR, 0)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = requests.Close() })
	spawn(func() {
		for lines := bufio.NewScanner(requests); lines.Scan(); {
			file := "/.calls/" + lines.Text()
			spawn(func() { j.answer(file, handle) })
		}
	})
	return nil
}

func (j *Jail) answer(file string, handle func(*Call) error) {
	fields := strings.Split(j.Read(file+".args"), "\x00")
	reply, err := j.root.OpenFile(relativeToRoot(file), os.O_WRONLY|syscall.O_NONBLOCK, 0)
	input := j.Read(file + ".input")
	// The pipe goes last, because it reserves the name.
	_, _, _ = j.Remove(file+".args"), j.Remove(file+".input"), j.Remove(file)
	if err != nil {
		return // The stub has been killed.
	}
	defer func() { _ = reply.Close() }()
	if len(fields) < 5 {
		_, _ = fmt.Fprintln(reply, "126 false")
		return
	}
	call := &Call{dir: fields[0], Unit: fields[1], K3sToken: fields[2], Name: fields[3], Args: fields[4 : len(fields)-1], Input: input}
	var exit Exit
	if err := handle(call); err != nil && !errors.As(err, &exit) {
		exit = Exit{Status: 1, Message: err.Error()}
	}
	if exit.Message != "" {
		exit.Message = call.Name + ": " + strings.ReplaceAll(exit.Message, "\n", "; ")
	}
	_, _ = fmt.Fprintf(reply, "%d %t %s\n%s", exit.Status, call.Output.Len() > 0, exit.Message, call.Output.Bytes())
}

// Options splits the arguments into options and operands. Known lists the options, separated by spaces;
// those that take a value end in "=". Short ones may be run together, and one without a value is "true".
func (c *Call) Options(known string) (options map[string]string, operands []string, err error) {
	options = map[string]string{}
	has := func(option string) bool { return strings.Contains(" "+known+" ", " "+option+" ") }
	for args := c.Args; len(args) > 0; {
		arg := args[0]
		args = args[1:]
		name, value, inline := strings.Cut(arg, "=")
		switch {
		case arg == "--":
			return options, append(operands, args...), nil
		case arg == "-" || !strings.HasPrefix(arg, "-"):
			operands = append(operands, arg)
		case inline && (has(name) || has(name+"=")):
			options[name] = value
		case has(arg):
			options[arg] = "true"
		case has(arg+"=") && len(args) > 0:
			options[arg], args = args[0], args[1:]
		case len(arg) > 2 && has(arg[:2]):
			options[arg[:2]], args = "true", append([]string{"-" + arg[2:]}, args...)
		default:
			return nil, nil, Exit{Status: 2, Message: "the sandbox does not know the option " + name}
		}
	}
	return options, operands, nil
}
