package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/hk8s/hk8s/sandbox/language"
	"github.com/hk8s/hk8s/sandbox/provider"
)

// kubernetesVersion is that of the SDK in go.mod: the engine looks for a plugin of exactly that version.
const kubernetesVersion = "4.32.0"

// tools are the programs that a sandbox runs. The user's own come first.
type tools struct {
	dir, pulumi, goCommand string
}

func isProgram(path string) bool {
	_, err := exec.LookPath(path)
	return err == nil
}

func findTools(dir string) (tools, error) {
	if dir == "" {
		dir = filepath.Dir(findUpwards(".", filepath.Join("bin", "sandbox")))
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return tools{}, err
	}
	t := tools{dir: dir}
	// In a sandbox within a sandbox, PATH leads to the outer one's wrappers.
	t.pulumi, t.goCommand = cmp.Or(os.Getenv(envPulumi), t.find("pulumi")), cmp.Or(os.Getenv(envGo), t.find("go"))
	if !isProgram(filepath.Join(dir, "sandbox")) || t.pulumi == "" {
		return t, errors.New("the sandbox's tools are missing: run `make tools`")
	}
	return t, nil
}

// findUpwards returns the path of a file in dir or the nearest folder above it, or nothing.
func findUpwards(dir, name string) string {
	dir, _ = filepath.Abs(dir)
	for {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return filepath.Join(dir, name)
		}
		if dir == filepath.Dir(dir) {
			return ""
		}
		dir = filepath.Dir(dir)
	}
}

func (t tools) searchPath() string {
	return strings.Join([]string{os.Getenv("PATH"), t.dir, filepath.Join(t.dir, "conda", "bin")}, string(os.PathListSeparator))
}

func (t tools) find(name string) string {
	for _, dir := range filepath.SplitList(t.searchPath()) {
		if path := filepath.Join(dir, name); filepath.IsAbs(path) && isProgram(path) {
			return path
		}
	}
	return ""
}

// installTools fills the sandbox's PATH and plugin cache with links.
func (s *Sandbox) installTools(t tools, realPlugins bool) error {
	self := filepath.Join(t.dir, "sandbox")
	links := map[string]string{"bin/sandbox": self, "bin/pulumi": self}
	if t.goCommand != "" {
		links["bin/go"] = self
	}
	for _, name := range []string{"kubectl", "talosctl", "helm"} {
		links["bin/"+name] = t.find(name)
	}
	// The engine prefers a language host that is beside it to this one.
	links["pulumi/plugins/language-go-v"+language.Version+"/pulumi-language-go"] = self
	if realPlugins {
		home, err := os.UserHomeDir()
		if err != nil {
			return err
		}
		home = cmp.Or(os.Getenv("PULUMI_HOME"), filepath.Join(home, ".pulumi"))
		installed, _ := filepath.Glob(filepath.Join(home, "plugins", "resource-*", "*"))
		for _, path := range installed {
			links["pulumi"+strings.TrimPrefix(path, filepath.Clean(home))] = path
		}
	} else {
		links["pulumi/plugins/resource-hcloud-v"+provider.Version+"/pulumi-resource-hcloud"] = self
		links["pulumi/plugins/resource-kubernetes-v"+kubernetesVersion+"/pulumi-resource-kubernetes"] = filepath.Join(t.dir, "pulumi-resource-kubernetes")
	}
	for name, target := range links {
		if target == "" {
			continue
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(s.path(name)), 0o700), os.Symlink(target, s.path(name))); err != nil {
			return fmt.Errorf("installing the sandbox's tools: %w", err)
		}
	}
	return nil
}
