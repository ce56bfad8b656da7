package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hk8s/hk8s/sandbox/stacktest"
)

func TestTheLiveScriptStatesItsCostAsksAndCleansUp(t *testing.T) {
	t.Parallel()
	s := stacktest.New(t, "")
	run := func(answer string) (string, error) {
		command := s.Command(t.Context(), filepath.Join(stacktest.Root(), "tools/live.sh"))
		command.Dir, command.Stdin = s.Project, strings.NewReader(answer)
		output, err := command.CombinedOutput()
		return string(output), err
	}

	output, err := run("\n")
	require.Error(t, err)
	require.Contains(t, output, "Cost: 107.44 EUR a month")
	assert.Empty(t, s.Journal())

	output, err = run("yes\n")
	require.NoError(t, err, output[max(0, len(output)-3000):])
	assert.Contains(t, output, "built, changed and upgraded")
	assert.Empty(t, s.Cloud.Inventory().Servers)
	assert.Empty(t, s.Cloud.Inventory().Networks)
}
