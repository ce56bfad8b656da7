package operate

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hk8s/hk8s/internal/config"
	"github.com/hk8s/hk8s/internal/plan"
	"github.com/hk8s/hk8s/internal/state"
)

func TestARestoreChecksAllThatItNeedsBeforeItWipes(t *testing.T) {
	errCutShort := errors.New("it is cut short")
	for name, c := range map[string]struct {
		edit func(*Cluster)
		err  string
	}{
		"the snapshot alone":           {edit: func(*Cluster) {}},
		"with the stack's own secrets": {edit: func(c *Cluster) { c.Inputs.RecoverySecrets = c.Inputs.Secrets }},
		"with another cluster's secrets": {
			edit: func(c *Cluster) { c.Inputs.RecoverySecrets = known("other") }, err: "cluster.restore.secrets: they are another cluster's",
		},
		"a broken snapshot": {
			edit: func(c *Cluster) { c.OpenSnapshot = func(context.Context) (*os.File, error) { return nil, errCutShort } },
			err:  "cluster.restore: it is cut short",
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, 3, 0, func(t *testing.T, s *scene) {
				s.takeSnapshot()
				s.kill(s.named("shop-cp-2"))
				s.kill(s.named("shop-cp-3"))
				s.replacing = []string{"shop-cp-2", "shop-cp-3"}
				operator, _ := s.logged(false)
				c.edit(operator)
				assertError(t, s.run(t.Context(), operator), c.err)
				if c.err == "" {
					assert.Equal(t, []string{"shop-cp-1 restored"}, s.events("restored", "bootstrapped"))
				} else {
					assert.Empty(t, s.events("deleted", "wiped", "restored"))
				}
			})
		})
	}
}

func TestARestoreWithoutReplacementsIsCheckedByItsStep(t *testing.T) {
	onBoth(t, 1, 0, func(t *testing.T, s *scene) {
		s.takeSnapshot()
		operator, _ := s.logged(true)
		operator.OpenSnapshot = func(context.Context) (*os.File, error) { return nil, os.ErrNotExist }
		_, err := s.controlPlane(t.Context(), operator)
		assert.ErrorIs(t, err, os.ErrNotExist)
	})
}

func TestTheSnapshotIsFetchedOnceInARun(t *testing.T) {
	path, fetches := filepath.Join(t.TempDir(), "snapshot"), 0
	require.NoError(t, os.WriteFile(path, []byte("database"), 0o600))
	operator := &Cluster{Config: Config{OpenSnapshot: func(context.Context) (*os.File, error) {
		fetches++
		return os.Open(path)
	}}}
	for range 2 {
		reader, err := operator.readSnapshot(t.Context())
		require.NoError(t, err)
		content, err := io.ReadAll(reader)
		require.NoError(t, errors.Join(err, reader.Close()))
		assert.Equal(t, "database", string(content))
	}
	assert.Equal(t, 1, fetches)
}

func TestAFinishedRestoreTurnsNoGuardOff(t *testing.T) {
	onBoth(t, 3, 0, func(t *testing.T, s *scene) {
		s.takeSnapshot()
		s.destroy(s.named("shop-cp-2"), "gone")
		s.destroy(s.named("shop-cp-3"), "gone")
		s.converges("")
		s.file.label = "x"
		s.converges("")
		assert.Len(t, s.events("restored"), 1)

		s.kill(s.named("shop-cp-2"))
		s.kill(s.named("shop-cp-3"))
		require.ErrorContains(t, s.up(s.file, "shop-cp-2 shop-cp-3"), "replace one in each run")
	})
}

func TestANewStackNeedsTheSecretsToRestore(t *testing.T) {
	operator := &Cluster{Config: Config{Plan: plan.Plan{Restore: "snapshot.db"}}}
	var fault *config.Fault
	require.ErrorAs(t, operator.CheckShape(t.Context(), state.Change[state.Cluster]{}), &fault)
	assert.Equal(t, "cluster.restore.secrets", fault.Path)
}

func TestNoEmptyClusterTakesThePlaceOfALostOne(t *testing.T) {
	for name, lose := range map[string]func(*scene){
		"its only control plane is deleted": func(*scene) {},
		"a destroy stopped halfway": func(s *scene) {
			operator, _ := s.logged(false)
			require.NoError(s.t, operator.PrepareDestroy(s.t.Context(), true))
			clear(s.steps)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, 1, 1, func(t *testing.T, s *scene) {
				lose(s)
				s.destroy(s.named("shop-cp-1"), "gone")
				require.ErrorIs(t, s.up(s.file, ""), errRefused)
				s.skipPreview = true
				s.fails("never starts a second, empty cluster")
				s.fails("never starts a second, empty cluster") // The new server is now in the state.
				assert.Empty(t, s.events("bootstrapped"))
			})
		})
	}
}
