package operate

import (
	"context"
	"slices"

	"github.com/hk8s/hk8s/internal/plan"
)

// drift is something that an operator does behind hk8s's back.
func (u *user) drift() {
	if len(u.servers) == 0 {
		return
	}
	switch s := pick(u, u.servers...); u.dice.IntN(6) {
	case 0, 1:
		u.switchOff(s)
	case 2:
		u.strip(s)
	case 3:
		u.cordon(s)
	case 4:
		u.tamper(s, func(c *nodeConfig) { c.options = -1 })
	case 5:
		u.tamper(s, func(c *nodeConfig) {
			if c.system = -1; !s.ControlPlane && u.oneIn(2) {
				c.flaw = breaksKubelet
			}
		})
	}
}

// convergeAroundRotation does what the refusals of a rotation advise: one that has begun is finished before
// nodes leave, and any other comes after that.
func (u *user) convergeAroundRotation() {
	c := u.operator(u.file, true)
	reached, begun, _ := c.progress(context.Background())
	wanted := u.file
	if reached = max(reached, plan.FirstGeneration(c.Stack, names), 1); begun != nil {
		reached = begun.generation
	}
	wanted.rotations, u.file.rotations = max(wanted.rotations, reached-1), reached-1
	if begun != nil || u.rotation == nil && raised(u.operator(u.file, true)) || u.rotation != nil && u.rotation.Generation < reached {
		u.do(u.declareLiving)
		u.pass(graceTime)
	}
	u.takeBackRefusedVersion()
	u.mustConverge()
	if wanted.rotations > u.file.rotations && len(u.violations) == 0 {
		u.file.rotations = wanted.rotations
		u.mustConverge()
	}
}

func (u *user) declareLiving() {
	f := &u.file
	for _, s := range u.servers {
		switch {
		case f.declares(s.Name) || s.dead:
		case s.ControlPlane:
			f.controlPlanes = append(slices.Clone(f.controlPlanes), s.Name)
		default:
			f.workers = append(slices.Clone(f.workers), s.Name)
		}
	}
	if len(f.controlPlanes) == 2 {
		f.controlPlanes = append(slices.Clone(f.controlPlanes), plan.NodeName(clusterName, "cp", 98))
	}
}

// mustKeepServers judges runs that have no reason for a new server.
func (u *user) mustKeepServers(runs func()) {
	before := slices.Clone(u.servers)
	runs()
	u.do(func() {
		if !slices.Equal(before, u.servers) {
			u.violate("a server is replaced")
		}
	})
}

// mendDrift has one run undo what operators did, but for their cordons.
func (u *user) mendDrift() {
	u.do(func() {
		for range 1 + u.dice.IntN(3) {
			u.drift()
		}
	})
	u.pass(pick(u, 0, graceTime+healAfter))
	u.mustKeepServers(u.mustConverge)
}

// healDead lets servers die. Where the rules allow it, each is back after two runs, and a control plane may wait for another's.
func (u *user) healDead() {
	var victims []*server
	curable, runs := true, 0
	u.do(func() {
		u.file.heal = true
		for range pick(u, 1, 1, 2, 3) {
			if s := pick(u, u.servers...); !s.dead && len(u.servers) > 1 {
				victims = append(victims, s)
				pick(u, u.kill, u.hang, u.freeze, u.freeze, u.vanish)(s)
				s.lastReplica = slices.Contains(u.servers, s) && u.oneIn(10)
				curable = curable && !s.lastReplica
				runs += 2
			}
		}
		nodes := len(u.file.controlPlanes) + len(u.file.workers)
		curable = curable && u.quorate() && (len(victims) == 1 || 3*len(victims) <= nodes)
	})
	u.pass(pick(u, graceTime, graceTime+healAfter))
	_ = u.upOrInterrupt()
	u.pass(healAfter)
	u.flakiness = 0 // A member that seems not to serve puts healing off by a run.
	for ; runs > 1 && slices.ContainsFunc(victims, func(s *server) bool { return s.dead && u.inState(s.Name) == s }); runs-- {
		_ = u.upAsItStands() // A step that is due fails while another node is still dead.
	}
	if curable {
		u.mustConverge()
	}
}

// upOrInterrupt is a run that may be interrupted.
func (u *user) upOrInterrupt() error {
	if u.oneIn(2) {
		u.interruptIn = 1 + u.dice.IntN(pick(u, 30, 150, 600))
	}
	return u.upAsItStands()
}

// vanish deletes a server at Hetzner, with no refresh after that.
func (u *user) vanish(s *server) {
	s.dead, u.vanished = true, append(u.vanished, s)
	u.destroy(s, "deleted by hand")
}

// rotateInFits interrupts a rotation, which the next run has to finish.
func (u *user) rotateInFits() {
	u.file.rotations++
	u.mustKeepServers(func() {
		for range u.dice.IntN(4) {
			u.interruptIn = 1 + u.dice.IntN(150*len(u.servers))
			if u.oneIn(3) {
				u.file.label += "x"
				u.skipped = pick(u, nil, []string{controlPlaneStep}, []string{"web"})
			}
			_ = u.upAsItStands()
		}
		u.mustConverge()
	})
}

// outlastShortage adds a worker while its type sells out, and keeps it after the restock.
func (u *user) outlastShortage() {
	f := &u.file
	if f.fallback == "" || f.fallback == f.serverType {
		f.fallback = map[string]string{"small": "medium", "medium": "large", "large": "small"}[f.serverType]
	}
	f.workers = append(slices.Clone(f.workers), plan.NodeName(clusterName, "web", 97))
	if u.soldOut = f.serverType; u.oneIn(2) {
		u.unlisted = u.soldOut
	} else {
		_ = u.upAsItStands()
	}
	u.mustConverge()
	u.soldOut, u.unlisted = "", ""
	u.mustBeQuiet()
	f.label += "x"
	u.mustKeepServers(u.mustConverge)
}
