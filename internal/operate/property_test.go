package operate

import (
	"errors"
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hk8s/hk8s/internal/config"
	"github.com/hk8s/hk8s/internal/plan"
	"github.com/hk8s/hk8s/internal/version"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of TestRandomSequences")
	sequences = flag.Uint64("sequences", 0, "how many seeds TestRandomSequences tries, instead of its usual number")
)

// TestRandomSequences lets a user edit, interrupt, skip steps, replace, rotate and take back while servers
// die, hang or drift, and then put things right. After that, runs have to see to some faults unaided.
// A seed fixes what the user does; goroutines and the jitter of retries still vary the details.
func TestRandomSequences(t *testing.T) {
	count := uint64(1500)
	if testing.Short() {
		count = 200
	}
	if *sequences > 0 {
		count = *sequences
	}
	failures := 0
	for seed := *firstSeed; seed < *firstSeed+count && failures < 3; seed++ {
		var e *engine
		synctest.Test(t, func(*testing.T) {
			e = newEngine([]flavour{talos, k3s}[seed%2], seed)
			(&user{engine: e, dice: rand.New(rand.NewPCG(seed, 2))}).live()
		})
		if len(e.violations) > 0 {
			failures++
			t.Errorf("-seed=%d -sequences=1 (%s): %q\n%s", seed, e.flavour, e.violations[0], e.story())
		}
	}
}

type user struct {
	*engine
	dice *rand.Rand
	// file is the stack file, and good is what it was at the last run that succeeded.
	file, good stackFile
	// replace is given to every run until those servers are gone.
	replace []*server
}

func pick[T any](u *user, choices ...T) T { return choices[u.dice.IntN(len(choices))] }

func (u *user) oneIn(n int) bool { return u.dice.IntN(n) == 0 }

func (u *user) live() {
	u.file = newStack(pick(u, 1, 3), u.dice.IntN(4))
	u.file.workers = slices.Concat(u.file.workers, numbered("db", pick(u, 0, 1, 2)), numbered("job", pick(u, 0, 0, 1)))
	u.file.maxUnavailable, u.file.maxOverall, u.flakiness = pick(u, 1, 2), pick(u, 0, 0, 1, 3), pick(u, 0, 0, 0.03)
	u.file.heal, u.file.fallback = u.oneIn(2), pick(u, "", "", "large")
	u.good = u.file
	if !u.oneIn(5) {
		u.mustConverge()
	}
	for range 1 + u.dice.IntN(4) {
		before, replacing := u.file, u.replace
		for range 1 + u.dice.IntN(2) {
			u.do(u.edit)
		}
		u.do(u.mishap)
		if u.oneIn(3) {
			u.do(u.drift)
		}
		if u.oneIn(3) {
			u.pass(graceTime + healAfter)
		}
		if err := u.tryUp(); errors.Is(err, errRefused) {
			u.file, u.replace = before, replacing
		} else if err != nil && u.oneIn(3) {
			u.file = u.good
		}
	}
	u.do(u.putRight)
	if u.find(func(s *server) bool { return s.cycled && !s.dead }) != nil { // A run would still take it for dead.
		u.pass(bootTime + startTime + time.Second)
	}
	u.convergeAroundRotation()
	if len(u.violations) == 0 && u.oneIn(3) {
		pick(u, u.mendDrift, u.healDead, u.healDead, u.rotateInFits, u.outlastShortage)()
	}
}

func (u *user) edit() {
	f := &u.file
	switch u.dice.IntN(16) {
	case 0, 1:
		f.controlPlanes = numbered(poolOf(f.controlPlanes[0]), pick(u, 1, 1, 2, 3, 3, 3, 5))
	case 2:
		f.controlPlanes = numbered(pick(u, "cp", "new"), len(f.controlPlanes))
	case 3:
		f.workers = slices.Concat(numbered("web", u.dice.IntN(4)), numbered("db", pick(u, 0, 0, 2)))
	case 4:
		u.omit(pick(u, slices.Concat(f.controlPlanes, f.workers)...))
	case 5, 6:
		if u.find(func(s *server) bool { return s.configured && f.kubernetes.MinorsAfter(s.config.kubelet) > 0 }) == nil && f.kubernetes.MinorsAfter(u.good.kubernetes) == 0 {
			f.kubernetes = version.Version(f.kubernetes.NextMinor() + ".1")
		}
	case 7:
		f.kubernetes = version.Version(f.kubernetes.Minor() + pick(u, ".1", ".2"))
	case 8:
		f.options++
	case 9:
		f.system++
	case 10:
		f.serverType = pick(u, "small", "medium", "large")
	case 11:
		f.label += "x"
	case 12:
		f.flaw = pick(u, breaksKubelet, breaksAll)
	case 15:
		f.rotations++
	case 13, 14:
		for range pick(u, 1, 1, 2, 3) {
			if s := u.named(pick(u, slices.Concat(f.controlPlanes, f.workers)...)); s != nil && !slices.Contains(u.replace, s) {
				u.replace = append(slices.Clone(u.replace), s)
			}
		}
	}
}

// omit drops a node from its pool, which takes the next free number instead.
func (u *user) omit(name string) {
	names := &u.file.workers
	if slices.Contains(u.file.controlPlanes, name) {
		names = &u.file.controlPlanes
	}
	u.lastID++
	if i := slices.Index(*names, name); i >= 0 {
		*names = slices.Clone(*names)
		(*names)[i] = plan.NodeName(clusterName, poolOf(name), 100+int(u.lastID))
	}
}

func (u *user) mishap() {
	if len(u.servers) == 0 {
		return
	}
	s := pick(u, u.servers...)
	voters, running := u.census()
	switch roll := u.dice.IntN(12); {
	case s.dead:
		u.revive(s)
	case roll < 2:
		pick(u, u.kill, u.hang, u.freeze)(s)
	case roll == 2:
		u.record(s.Name, "gets a pod that its budget holds")
		s.blocked = true
	case roll == 3:
		u.soldOut, u.unlisted = u.file.serverType, ""
	// Two losses never reach the rollout, so they are not tried: that of a control plane which the last
	// finished step did not have, and that of the only one it had, which the preview takes for the cluster's.
	case roll == 4 && (!s.ControlPlane || running-1 > voters/2 && u.isRecorded(s) && u.find(func(o *server) bool { return o != s && u.isRecorded(o) }) != nil):
		u.destroy(s, "deleted by hand")
	}
}

func (u *user) isRecorded(s *server) bool {
	return u.steps[controlPlaneStep].Has(s.Machine)
}

func (u *user) tryUp() error {
	u.skipPreview = u.oneIn(4)
	if u.oneIn(5) && u.steps[controlPlaneStep] != nil {
		u.skipped = pick(u, []string{controlPlaneStep}, []string{"web"}, []string{controlPlaneStep, "web", "db", "job"})
	}
	if victim, strike := u.dice.IntN(100), pick(u, u.kill, u.hang, u.freeze); u.oneIn(5) {
		defer time.AfterFunc(time.Duration(u.dice.IntN(60_000))*time.Millisecond, func() {
			u.do(func() {
				if len(u.servers) > 0 {
					strike(u.servers[victim%len(u.servers)])
				}
			})
		}).Stop()
	}
	return u.upOrInterrupt()
}

func (u *user) upAsItStands() error {
	var replace []string
	u.do(func() {
		u.replace = slices.DeleteFunc(slices.Clone(u.replace), func(s *server) bool { return !slices.Contains(u.servers, s) })
		for _, s := range u.replace {
			if u.file.declares(s.Name) {
				replace = append(replace, s.Name)
			}
		}
	})
	err := u.up(u.file, strings.Join(replace, " "))
	if err == nil {
		u.good = u.file
	}
	return err
}

// putRight does what the error messages advise.
func (u *user) putRight() {
	f := &u.file
	u.record("user", "puts things right")
	f.flaw, u.soldOut, u.unlisted = sound, "", ""
	if len(f.controlPlanes) == 2 {
		u.lastID++
		f.controlPlanes = append(slices.Clone(f.controlPlanes), plan.NodeName(clusterName, "cp", 100+int(u.lastID)))
	}
	for _, s := range u.replace { // It comes before the steps, so it cannot wait for them to mend the cluster.
		if u.oneIn(2) {
			u.omit(s.Name)
		}
	}
	u.replace = nil
	working := u.quorate() && u.apiUp()
	for _, s := range u.servers {
		if s.blocked && u.oneIn(2) {
			f.forceDrain = append(f.forceDrain, s.Name)
		} else {
			s.blocked = false
		}
		if s.Off && !working && !f.declares(s.Name) {
			s.Off = false
			u.boot(s)
		}
		switch {
		case !s.dead:
		case !working || u.oneIn(3):
			u.revive(s)
		case u.replace == nil && len(f.controlPlanes) > 1 && f.declares(s.Name) && u.oneIn(2):
			u.replace = []*server{s}
		default:
			u.omit(s.Name)
		}
	}
	for _, s := range u.servers { // Only a declared machine can be mended or switched on.
		if !working && u.votes(s) && !f.declares(s.Name) {
			f.controlPlanes = append(slices.Clone(f.controlPlanes), s.Name)
		}
	}
	if len(f.controlPlanes) == 2 {
		f.controlPlanes = append(slices.Clone(f.controlPlanes), "shop-cp-99")
	}
}

func (u *user) takeBackRefusedVersion() {
	var fault *config.Fault
	if !errors.As(u.preview(u.file, nil), &fault) || fault.Path != "cluster.kubernetesVersion" {
		return
	}
	u.file.kubernetes = ""
	for _, step := range u.steps { // A run that left the control plane's step out can have finished others.
		u.file.kubernetes = max(u.file.kubernetes, step.Kubernetes)
	}
}

func (u *user) mustConverge() {
	// The delete hooks run in any order, and a live member rightly stays until a dead one has gone.
	deadLeaver := u.find(func(s *server) bool {
		return s.ControlPlane && !u.file.declares(s.Name) && u.votes(s) && !u.etcdRuns(s)
	})
	retires := len(u.replace) > 0 || u.find(func(s *server) bool { return !u.file.declares(s.Name) }) != nil
	retypes := slices.ContainsFunc(u.replace, func(s *server) bool { return s.ServerType == u.file.fallback })
	err := u.upAsItStands()
	if err != nil && deadLeaver != nil && strings.Contains(err.Error(), "leaves: etcd member "+deadLeaver.Name) {
		err = u.upAsItStands()
	}
	// No run mends what it could not see. One that retires a node may leave its pool's step due, in case that is taken back.
	// And none knows of a --replace when it settles the types, so the next one records the new server's.
	if u.seen[0].hidesDrift || err == nil && (retypes || retires && u.hasUnfinished()) {
		err = u.upAsItStands()
	}
	u.pass(bootTime + startTime)
	u.do(func() {
		if err != nil {
			u.violate("up fails: %v", err)
		}
	})
	if len(u.nodes) > len(u.servers) {
		u.pass(reapTime)
	}
	if err == nil {
		u.do(u.checkConverged)
		u.mustBeQuiet()
	}
}

func (u *user) hasUnfinished() bool {
	for step, input := range u.steps {
		entry := WorkersEntry(step)
		if step == controlPlaneStep {
			entry = ControlPlaneEntry
		}
		if entry.Count(u.ledger) != input.Unfinished {
			return true
		}
	}
	return false
}

func (u *user) mustBeQuiet() {
	if err := u.preview(u.file, nil); err != nil || len(u.due) > 0 {
		u.do(func() { u.violate("the next preview has %q due, and the error %v", u.due, err) })
	}
}
