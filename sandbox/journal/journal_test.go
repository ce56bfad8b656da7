package journal_test

import (
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hk8s/hk8s/sandbox/journal"
)

func TestConcurrentEventsAreWholeAndInOrder(t *testing.T) {
	path := filepath.Join(t.TempDir(), "events")
	j, err := journal.Open(path)
	require.NoError(t, err)
	var writers sync.WaitGroup
	for range 50 {
		writers.Go(func() { j.Record("a-1", "up") })
	}
	writers.Wait()
	require.NoError(t, j.Close())

	events := journal.Read(path)
	assert.Len(t, events, 50)
	assert.True(t, slices.IsSortedFunc(events, func(a, b journal.Event) int { return a.Time.Compare(b.Time) }))
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Regexp(t, `^\{"time":"[-0-9]+T[:.0-9]+Z","node":"a-1","event":"up"\}\n`, string(text))
}
