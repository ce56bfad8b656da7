// Package jail runs shell commands in a scratch root. They have no network, see no process but their
// own and no file of this machine but a read-only /usr, and cannot undo any of that.
package jail

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/hk8s/hk8s/sandbox/nodes/child"
)

// Stub is the program that hands a call to Serve. A link to it is a stub of the link's name.
const Stub = "/sandbox/stub"

// enterScript runs in fresh namespaces. It keeps only the capabilities that let root ignore file modes.
const enterScript = `mount -n -a -T "$1" && exec chroot "$2" /usr/bin/setpriv --no-new-privs --inh-caps=-all ` +
	`--bounding-set=-all,+dac_override,+fowner /bin/sh -c "cd; $3"`

// Jail is one file system. Its methods take paths as a process inside sees them, never follow a link
// that leads out, and are safe for concurrent use.
type Jail struct {
	// Dir is the root, as seen from outside.
	Dir   string
	root  *os.Root
	fstab string
}

// New makes an almost empty file system in dir.
func (t *Tools) New(dir string) (*Jail, error) {
	if err := t.ready(); err != nil {
		return nil, err
	}
	return t.build(dir)
}

func (t *Tools) build(dir string) (*Jail, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	j := &Jail{Dir: dir, fstab: dir + ".fstab"}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	if j.root, err = os.OpenRoot(dir); err != nil {
		return nil, err
	}
	for _, folder := range strings.Fields("sandbox dev etc home opt proc root run tmp usr/local/bin usr/local/sbin usr/sbin usr/share var/lib var/log") {
		err = errors.Join(err, j.Mkdir(folder))
	}
	for link, target := range map[string]string{
		"bin": "usr/bin", "sbin": "usr/sbin", "lib": "usr/lib", "lib64": "usr/lib64", "var/run": "../run",
		"usr/bin": "/sandbox/bin", "usr/lib": "/sandbox/usr/lib", "usr/lib64": "/sandbox/usr/lib64", "proc/self": "/sandbox/proc/self",
		"dev/fd": "/proc/self/fd", "dev/stdin": "fd/0", "dev/stdout": "fd/1", "dev/stderr": "fd/2",
	} {
		err = errors.Join(err, j.Link(target, link))
	}
	var fstab strings.Builder
	escape := strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`).Replace
	mount := func(source, target, kind, options string) {
		fmt.Fprintln(&fstab, escape(source), escape(dir+target), kind, options)
	}
	mount(t.dir, "/sandbox", "none", "bind,ro")
	mount("/usr", "/sandbox/usr", "none", "bind,ro")
	mount("proc", "/sandbox/proc", "proc", "ro,nosuid,nodev,noexec,subset=pid")
	for _, device := range []string{"/dev/null", "/dev/zero", "/dev/urandom"} {
		err = errors.Join(err, j.Write(device, "", 0o666))
		mount(device, device, "none", "bind,ro")
	}
	return j, errors.Join(err, os.WriteFile(j.fstab, []byte(fstab.String()), 0o600))
}

// Close releases the jail, and leaves its files.
func (j *Jail) Close() { _ = j.root.Close() }

// Command is a line for sh.
type Command struct {
	Line string
	// Unit is passed on to the stubs that the command calls.
	Unit           string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Run runs a command as root. Whatever that starts ends with it.
func (j *Jail) Run(ctx context.Context, command Command) error {
	// Go could make the namespaces itself, but only with a full fork of this large process.
	cmd := exec.CommandContext(ctx, "/usr/bin/unshare", "--map-root-user", "--mount", "--net", "--pid", "--uts", "--ipc", "--kill-child",
		"/bin/sh", "-c", enterScript, "sh", j.fstab, j.Dir, "PATH=/usr/local/sbin:/usr/local/bin:$PATH; "+command.Line)
	cmd.Dir, cmd.Env = "/", []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root", "USER=root", "SANDBOX_UNIT=" + command.Unit}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = command.Stdout, command.Stderr, 30*time.Second
	if command.Stdin != nil {
		// Not cmd.Stdin, which would make Run wait for the end of an input that the command never reads.
		input, err := cmd.StdinPipe()
		if err != nil {
			return err
		}
		go func() {
			_, _ = io.Copy(input, command.Stdin)
			_ = input.Close()
		}()
	}
	return child.Run(cmd)
}

func relativeToRoot(name string) string { return "." + path.Join("/", name) }

// Read returns a file's content, and nothing when it cannot be read.
func (j *Jail) Read(name string) string {
	content, _ := j.root.ReadFile(relativeToRoot(name))
	return string(content)
}

// Exists reports whether there is anything at a path.
func (j *Jail) Exists(name string) bool {
	_, err := j.root.Lstat(relativeToRoot(name))
	return err == nil
}

// Modified returns when a file was last written, and the zero time when it is not there.
func (j *Jail) Modified(name string) time.Time {
	info, err := j.root.Stat(relativeToRoot(name))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// SetModified changes that time.
func (j *Jail) SetModified(name string, to time.Time) error {
	return j.root.Chtimes(relativeToRoot(name), to, to)
}

// Glob returns the matching paths in order.
func (j *Jail) Glob(pattern string) []string {
	names, _ := fs.Glob(j.root.FS(), path.Clean(relativeToRoot(pattern)))
	return names
}

// Mkdir makes a folder and its parents.
func (j *Jail) Mkdir(name string) error { return j.root.MkdirAll(relativeToRoot(name), 0o755) }

// Write writes a file, and makes its folder.
func (j *Jail) Write(name, content string, mode fs.FileMode) error {
	if err := j.Mkdir(path.Dir(name)); err != nil {
		return err
	}
	return j.root.WriteFile(relativeToRoot(name), []byte(content), mode)
}

// Link makes a symbolic link.
func (j *Jail) Link(target, name string) error { return j.root.Symlink(target, relativeToRoot(name)) }

// Remove deletes a file or folder, if it is there.
func (j *Jail) Remove(name string) error { return j.root.RemoveAll(relativeToRoot(name)) }
