package operate

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// memoryStore is a LabelStore. Its labels are nil when the key is gone.
type memoryStore struct {
	labels   map[string]string
	writeErr error
}

func (m *memoryStore) Read(context.Context) (map[string]string, bool, error) {
	return maps.Clone(m.labels), m.labels != nil, nil
}

func (m *memoryStore) Write(_ context.Context, labels map[string]string) error {
	if m.writeErr == nil {
		m.labels = maps.Clone(labels)
	}
	return m.writeErr
}

func (m *memoryStore) open() *Ledger { return &Ledger{Store: m, AtStart: known(maps.Clone(m.labels))} }

func TestTheLedgerCountsRunsThatDidNotFinish(t *testing.T) {
	type labels = map[string]string
	const entry = string(ControlPlaneEntry)
	errWork, errWrite := errors.New("the work failed"), errors.New("the write failed")
	for name, c := range map[string]struct {
		store         memoryStore
		first         bool
		work          error
		during, after labels
		err           error
	}{
		"a run that finishes leaves no trace": {store: memoryStore{labels: labels{"other": "x"}}, during: labels{"other": "x", entry: "1"}, after: labels{"other": "x"}},
		"one that fails changes the count":    {store: memoryStore{labels: labels{}}, work: errWork, during: labels{entry: "1"}, after: labels{entry: "1"}, err: errWork},
		"and so does the next that fails":     {store: memoryStore{labels: labels{entry: "1"}}, work: errWork, during: labels{entry: "2"}, after: labels{entry: "2"}, err: errWork},
		"the count that a step stored stays":  {store: memoryStore{labels: labels{entry: "2"}}, during: labels{entry: "3"}, after: labels{entry: "2"}},
		"a step's first run needs no count":   {first: true, work: errWork, during: labels{}, err: errWork},
		"no work starts without the key":      {err: errNoLedger},
		"nor when the count cannot be raised": {store: memoryStore{labels: labels{}, writeErr: errWrite}, after: labels{}, err: errWrite},
	} {
		t.Run(name, func(t *testing.T) {
			var during labels
			err := c.store.open().track(t.Context(), ControlPlaneEntry, !c.first, func() error {
				during = labels{}
				maps.Copy(during, c.store.labels)
				return c.work
			})
			assert.ErrorIs(t, err, c.err)
			assert.Equal(t, c.during, during)
			assert.Equal(t, c.after, c.store.labels)
		})
	}
}

func TestStepsThatRunAtOnceKeepEachOthersCounts(t *testing.T) {
	store, want := &memoryStore{labels: map[string]string{}}, map[string]string{}
	ledger := store.open()
	var steps sync.WaitGroup
	for i := range 20 {
		entry, result := WorkersEntry(strconv.Itoa(i)), error(nil)
		if i%2 == 0 {
			want[string(entry)], result = "1", errors.New("it failed")
		}
		steps.Go(func() { _ = ledger.track(t.Context(), entry, true, func() error { return result }) })
	}
	steps.Wait()
	assert.Equal(t, want, store.labels)
}

func TestAMarkIsSeenInItsOwnRunAndInLaterOnes(t *testing.T) {
	store := &memoryStore{labels: map[string]string{}}
	ledger := store.open()
	for _, value := range []string{"true", ""} {
		require.NoError(t, ledger.set(t.Context(), map[string]string{handoverMark: value}))
		for _, run := range []*Ledger{ledger, store.open()} {
			set, err := run.has(t.Context(), handoverMark)
			require.NoError(t, err)
			assert.Equal(t, value != "", set)
		}
	}
}

func TestAnEditThatIsTakenBackIsUndoneWhereItLanded(t *testing.T) {
	onBoth(t, 1, 2, func(t *testing.T, s *scene) {
		s.file.serverType, s.named("shop-web-2").blocked = "large", true
		s.fails("shop-web-2 to drain")
		require.Equal(t, "large", s.named("shop-web-1").ServerType)
		s.file.serverType, s.named("shop-web-2").blocked = "small", false
		s.converges("")
	})
}
