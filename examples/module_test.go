package examples_test

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

const modulePath = "github.com/hk8s/hk8s"

func run(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	command := exec.Command(name, args...)
	var stderr strings.Builder
	command.Dir, command.Env, command.Stderr = dir, append(os.Environ(), env...), &stderr
	output, err := command.Output()
	require.NoError(t, err, "%s %v: %s%s", name, args, output, &stderr)
	return strings.TrimSpace(string(output))
}

func write(t *testing.T, path, text string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

func TestGoModSuitsALibrary(t *testing.T) {
	file, err := modfile.Parse("go.mod", []byte(read(t, "../go.mod")), nil)
	require.NoError(t, err)
	assert.Equal(t, modulePath, file.Module.Mod.Path)
	assert.Empty(t, file.Replace, "an importer's build ignores these")
	assert.Empty(t, file.Exclude, "an importer's build ignores these")
	assert.Empty(t, file.Tool, "a tool's requirements become every importer's")
}

func TestTheProductLinksNoTestSupport(t *testing.T) {
	support := []string{"/sandbox", "/e2e", "/internal/helm/helmtest", "/internal/golden", "/internal/release", "/internal/schema"}
	isSupport := func(pkg string) bool {
		return slices.ContainsFunc(support, func(path string) bool { return strings.HasPrefix(pkg+"/", modulePath+path+"/") })
	}
	checked := 0
	for line := range strings.Lines(run(t, "..", nil, "go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...")) {
		packages := strings.Fields(line)
		if isSupport(packages[0]) {
			continue
		}
		checked++
		for _, pkg := range packages[1:] {
			assert.False(t, isSupport(pkg), "%s imports %s", packages[0], pkg)
			assert.NotContains(t, pkg, "pulumi-kubernetes/sdk/v4/go/kubernetes/core/", "%s would take minutes longer to compile", packages[0])
		}
	}
	assert.Greater(t, checked, 20)
}

// release commits the working tree to a new repository, and tags it with a version that follows from its content.
func release(t *testing.T) (repository, version string) {
	t.Helper()
	repository = t.TempDir()
	for name := range strings.SplitSeq(run(t, "..", nil, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"), "\x00") {
		if info, err := os.Lstat(filepath.Join("..", name)); err == nil && info.Mode().IsRegular() {
			write(t, filepath.Join(repository, name), read(t, "..", name))
		}
	}
	git := func(args ...string) string {
		return run(t, repository, []string{"GIT_CONFIG_GLOBAL=" + os.DevNull}, "git", append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
	}
	git("init")
	git("add", "--force", ".")
	git("commit", "--message=Release")
	version = "v0.0.0-tree" + git("rev-parse", "HEAD^{tree}")[:16]
	git("tag", version)
	return repository, version
}

// forget takes a version out of the module cache.
func forget(t *testing.T, cache, version string) {
	t.Helper()
	unpacked := filepath.Join(cache, modulePath+"@"+version)
	_ = filepath.WalkDir(unpacked, func(path string, _ fs.DirEntry, _ error) error { return os.Chmod(path, 0o700) })
	downloads := filepath.Join(cache, "cache", "download", modulePath, "@v")
	files, err := filepath.Glob(filepath.Join(downloads, version+".*"))
	assert.NoError(t, err)
	for _, path := range append(files, unpacked, filepath.Join(downloads, "list")) {
		assert.NoError(t, os.RemoveAll(path))
	}
}

// TestConsumerModule uses the package stack from another module, by way of the smallest example. It
// builds with the user's module cache, as another would compile every dependency again.
func TestConsumerModule(t *testing.T) {
	stack := example(t, "smallest", "")
	repository, version := release(t)
	cache, consumer := run(t, "..", nil, "go", "env", "GOMODCACHE"), t.TempDir()
	binary := filepath.Join(stack.Project, "consumer")
	write(t, filepath.Join(stack.Project, "Pulumi.yaml"), "name: consumer\nruntime: {name: go, options: {binary: ./consumer}}\n")
	write(t, filepath.Join(consumer, "main.go"), read(t, "smallest", "main.go"))
	offline := func(env ...string) []string {
		return append([]string{"GOWORK=off", "GOSUMDB=off", "GOPRIVATE=", "GONOPROXY=none", "GOPROXY=off", "GIT_ALLOW_PROTOCOL=file"}, env...)
	}

	// Each source gives the folder of a file proxy that has the release.
	for name, source := range map[string]func(t *testing.T) string{
		"git": func(t *testing.T) string {
			own := t.TempDir() // Keeps the clone out of the user's cache.
			run(t, own, offline("GOMODCACHE="+own, "GONOPROXY="+modulePath,
				"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+repository+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+modulePath,
			), "go", "mod", "download", "-modcacherw", modulePath+"@"+version)
			return filepath.Join(own, "cache", "download")
		},
		"zip": func(t *testing.T) string {
			proxy := t.TempDir()
			var archive bytes.Buffer
			require.NoError(t, zip.CreateFromDir(&archive, module.Version{Path: modulePath, Version: version}, repository))
			files := map[string]string{".zip": archive.String(), ".mod": read(t, repository, "go.mod"), ".info": `{"Version":"` + version + `"}`}
			for extension, text := range files {
				write(t, filepath.Join(proxy, modulePath, "@v", version+extension), text)
			}
			return proxy
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Cleanup(func() { forget(t, cache, version) })
			env := offline("GOPROXY=file://" + source(t))
			// It starts with the library's requirements, as `go get` would leave it, which takes a network to work out.
			own := strings.Replace(read(t, repository, "go.mod"), modulePath, "example.com/consumer", 1)
			write(t, filepath.Join(consumer, "go.mod"), own+"require "+modulePath+" "+version+"\n")
			write(t, filepath.Join(consumer, "go.sum"), read(t, repository, "go.sum"))
			run(t, consumer, env, "go", "build", "-mod=mod", "-ldflags=-s -w", "-o", binary)

			assert.Contains(t, run(t, consumer, env, "go", "version", "-m", binary), "dep\t"+modulePath+"\t"+version+"\th1:")
			assert.Subset(t, stack.For(t).Plans("Join: small-cp-1").Changes,
				[]string{"create Release small-cilium", "create Release small-traefik", "create Release small-cert-manager"})
		})
	}
}

func TestTheManualQuotesTheSmallestExample(t *testing.T) {
	program := read(t, "smallest", "main.go")
	assert.Contains(t, read(t, "../docs/library.md"), program[strings.Index(program, "func run("):])
}
