package examples_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/hk8s/hk8s/sandbox/stacktest"
)

func TestWorkflows(t *testing.T) {
	linter, err := exec.LookPath("actionlint")
	if err != nil {
		linter, err = exec.LookPath(filepath.Join(stacktest.Root(), "bin", "conda", "bin", "actionlint"))
	}
	if err != nil {
		t.Skip("actionlint is not installed; `make lint` installs it")
	}
	files, err := filepath.Glob("github-actions/*.yml")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	assert.Empty(t, run(t, ".", nil, linter, files...))
}

// fakePulumi prints $OUTPUT, and like Pulumi fails on changes only when it is told to expect none.
const fakePulumi = `#!/bin/sh
printf '%s\n' "$OUTPUT"
case "$CHANGES $*" in "yes preview "*--expect-no-changes*) exit 1 ;; esac
`

func TestTheNightlyCheck(t *testing.T) {
	type step struct{ Name, Run string }
	var workflow struct {
		Jobs map[string]struct{ Steps []step }
	}
	require.NoError(t, yaml.Unmarshal([]byte(read(t, "github-actions", "nightly.yml")), &workflow))
	steps := workflow.Jobs["check"].Steps
	check := slices.IndexFunc(steps, func(s step) bool { return s.Name == "Check" })
	require.NotEqual(t, -1, check)
	tools := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(tools, "pulumi"), []byte(fakePulumi), 0o700))

	const (
		ok         = "    Cluster blue:\n    Health: ok, with 3 of 3 nodes Ready and as the last run left them.\n"
		finding    = "    warning: The cluster green needs attention:\n    Health: green-web-1 is cordoned, which hk8s leaves as it is.\n"
		notChecked = "    Cluster green:\n    Health: not checked, as the cluster cannot be reached; if it is up, network.allow has to admit this machine.\n"
	)
	for name, c := range map[string]struct {
		output, changes string
		passes          bool
	}{
		"ok":                              {output: ok, passes: true},
		"two clusters that are ok":        {output: ok + ok, passes: true},
		"a finding":                       {output: finding},
		"a finding in one of two":         {output: ok + finding},
		"not checked":                     {output: notChecked},
		"one of two is not checked":       {output: notChecked + ok},
		"no health line":                  {output: "Resources:\n    40 unchanged"},
		"changes in a cluster that is ok": {output: ok, changes: "yes"},
	} {
		t.Run(name, func(t *testing.T) {
			command := exec.Command("bash", "-e", "-c", steps[check].Run)
			command.Env = []string{
				"PATH=" + tools + string(os.PathListSeparator) + os.Getenv("PATH"), "RUNNER_TEMP=" + t.TempDir(),
				"STACK=dev", "OUTPUT=" + c.output, "CHANGES=" + c.changes,
			}
			log, err := command.CombinedOutput()
			assert.Equal(t, c.passes, err == nil, "%v: %s", err, log)
			assert.Contains(t, string(log), c.output)
		})
	}
}
