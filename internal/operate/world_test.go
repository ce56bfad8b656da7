package operate

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/internal/version"
)

// How long things take. They are shorter than in life, which saves polls, but keep their order.
const (
	startTime    = 2 * time.Second
	shutdownTime = 3 * time.Second
	learnTime    = 2 * time.Second
	bootTime     = 5 * time.Second
	// graceTime is how long a Node stays Ready without its kubelet, and reapTime how long the cloud
	// controller manager takes to delete one that has no server.
	graceTime = 9 * time.Second
	reapTime  = 40 * time.Second
	// healAfter is cluster.heal.after.
	healAfter = 20 * time.Second
)

type flavour string

const (
	talos flavour = "talos"
	k3s   flavour = "k3s"
)

// flaw is what a bad configuration breaks. On k3s, which is one program, each breaks everything.
type flaw int

const (
	sound flaw = iota
	breaksKubelet
	breaksAll
)

type nodeConfig struct {
	kubelet, apiServer version.Version
	// options are taken in place by Talos and restart k3s; system reboots Talos and is in place for k3s.
	options, system int
	flaw            flaw
	// hosts stands for the map of the API's name to the control planes.
	hosts int64
	// edited is set when it is no longer what hk8s wrote.
	edited      bool
	credentials credentials
}

type server struct {
	machine.Machine
	config                    nodeConfig
	configured, dead, blocked bool
	volumeBound               bool
	// unlabelled is set when someone has taken the cluster's label off the server.
	unlabelled bool
	// hung is set on a dead server that takes connections and never answers.
	hung                       bool
	boots                      int
	bootedAt, startedAt, offAt time.Time
	kubeletAt, apiAt           time.Time
	// registered is set once this run of the kubelet has made its Node, which it does only once.
	registered, pods bool
	// data is the id of the member whose database is on disk, and zero without one.
	data uint64
	// left is Talos's finished etcd service, or k3s's marker; halted is a k3s that does not start.
	left, halted, initialise bool
	// ours is set from when the rollout disturbs the server until it works again.
	ours bool
	// served is set once it has been part of a quorum.
	served bool
	// rescaledFor is the type for which it was last shut down.
	rescaledFor string
	// frozen is set on a dead server that a power cycle brings back.
	frozen bool
	// workedAt is when its kubelet last ran, and cycled is set when a run has cut its power since then.
	workedAt time.Time
	cycled   bool
	// lastReplica is set when it has the only copy of a Longhorn volume.
	lastReplica bool
	// passedOver is set when a rotation has gone on while it was not declared.
	passedOver bool
}

type member struct {
	machine.Member
	added time.Time
}

type kubeNode struct {
	machine.Node
	heartbeat time.Time
	// byOperator is set when it has an operator's cordon, and stripped while it lacks hk8s's metadata.
	byOperator, stripped bool
}

func (n *kubeNode) setReady(ready bool, now time.Time) {
	if ready != n.Ready || n.Since.IsZero() {
		n.Ready, n.Since = ready, now.Truncate(time.Second)
	}
}

type event struct {
	at         time.Duration
	name, what string
}

// world is Hetzner, the machines, etcd and the Kubernetes API. It moves on whenever it is called.
type world struct {
	sync.Mutex
	flavour    flavour
	random     *rand.Rand
	began, now time.Time
	lastID     int64

	servers []*server
	members []*member
	nodes   map[string]*kubeNode
	// networked is set once the CNI and the cloud controller manager are installed.
	networked bool
	// soldOut is the type that Hetzner cannot give, and unlisted the one that its catalogue admits that of.
	soldOut, unlisted string
	bootstraps        int
	// snapshot holds the Nodes that a restore brings back.
	snapshot map[string]kubeNode
	// want is the stack file of the current run.
	want stackFile
	// ledger is the labels of the cluster's SSH key, and nil when that is gone.
	ledger map[string]string
	// replacing names the servers that this run replaces, and registered the Nodes that it found.
	replacing, registered []string
	// replacedServing is set when this run found the control plane that it replaces serving.
	replacedServing bool
	// readOnly is set during a preview, and while an update looks at the cluster.
	readOnly bool
	// seen is the truth at both ends of this run's look, and healed names the control planes that it has healed.
	seen   [2]truth
	healed []string
	// prepared is the last pass of a rotation for which the cluster was prepared.
	prepared credentials

	// flakiness is the share of calls that fail, and interruptIn counts the calls until Ctrl-C.
	flakiness   float64
	flaked      map[[2]string]bool
	interruptIn int
	interrupt   context.CancelFunc
	// interruptIf, when set, brings Ctrl-C as soon as a call has made it hold.
	interruptIf func() bool
	// upsetAt is when a server last died or came back, which the rollout cannot know at once.
	upsetAt time.Time

	history    []event
	violations []string
}

func newWorld(f flavour, seed uint64) *world {
	return &world{
		flavour: f, random: rand.New(rand.NewPCG(seed, 1)), began: time.Now(), now: time.Now(),
		nodes: map[string]*kubeNode{}, flaked: map[[2]string]bool{}, ledger: map[string]string{},
	}
}

func (w *world) record(name, what string) {
	w.history = append(w.history, event{w.now.Sub(w.began), name, what})
}

func (w *world) story() string {
	var text strings.Builder
	for _, e := range w.history {
		fmt.Fprintf(&text, "%7.1fs %s %s\n", e.at.Seconds(), e.name, e.what)
	}
	return text.String()
}

// do changes or reads the world as it is now.
func (w *world) do(work func()) {
	w.Lock()
	defer w.Unlock()
	w.tick()
	work()
}

// pass lets time go by.
func (w *world) pass(d time.Duration) {
	for ; d > 0; d -= time.Second {
		time.Sleep(time.Second)
		w.do(func() {})
	}
}

var (
	errDropped = errors.New("the connection was lost")
	errSilent  = errors.New("it does not answer")
)

// flakes never picks the same call twice in a row.
func (w *world) flakes(method, name string) bool {
	key := [2]string{method, name}
	if w.flaked[key] {
		delete(w.flaked, key)
		return false
	}
	if w.flakiness == 0 || w.random.Float64() >= w.flakiness {
		return false
	}
	w.flaked[key] = true
	return true
}

var (
	// retried are the methods whose client retries by itself, and reading those that change nothing.
	retried = strings.Fields("List Relabelled Attach DeleteServer Read Write Shutdown Rescale PowerOn Reset Exists")
	reading = strings.Fields("List Relabelled Read Exists Observe Inspect Pending Members Nodes Node Serves Replicas")
)

// call is one call by the rollout. It may be interrupted or dropped, before or after it takes effect.
func (w *world) call(ctx context.Context, method, name string, work func() error) (err error) {
	w.do(func() {
		if err = ctx.Err(); err != nil {
			return
		}
		if w.readOnly && !slices.Contains(reading, method) {
			w.violate("a preview or a look calls %s on %s", method, name)
		}
		if w.interruptIn--; w.interruptIn == 0 {
			w.record("user", "interrupts "+method+" "+name)
			w.interrupt()
			err = context.Canceled
		} else if !slices.Contains(retried, method) && w.flakes(method, name) {
			err = errDropped
		}
		if err == nil {
			err = work()
		} else if w.random.IntN(2) == 0 {
			_ = work()
		}
		if w.interruptIf != nil && w.interruptIf() {
			w.record("user", "interrupts after "+method+" "+name)
			w.interruptIf = nil
			w.interrupt()
		}
	})
	return err
}

func (w *world) find(match func(*server) bool) *server {
	if i := slices.IndexFunc(w.servers, match); i >= 0 {
		return w.servers[i]
	}
	return nil
}

func (w *world) named(name string) *server {
	return w.find(func(s *server) bool { return s.Name == name })
}

func (w *world) memberOf(s *server) *member {
	for _, m := range w.members {
		if m.ID == s.data {
			return m
		}
	}
	return nil
}

func (w *world) reached(t time.Time) bool { return !w.now.Before(t) }

func (w *world) answers(s *server) bool {
	return s != nil && !s.dead && !s.Off && s.offAt.IsZero() && w.reached(s.bootedAt)
}

func (w *world) started(s *server) bool {
	return w.answers(s) && s.configured && w.reached(s.startedAt) && !s.halted &&
		s.config.flaw != breaksAll && (w.flavour == talos || s.config.flaw == sound)
}

func (w *world) votes(s *server) bool {
	m := w.memberOf(s)
	return m != nil && !m.Learner
}

func (w *world) etcdRuns(s *server) bool { return w.votes(s) && w.started(s) }

// census counts the voting members, and those of them that run.
func (w *world) census() (voters, running int) {
	for _, m := range w.members {
		if !m.Learner {
			voters++
		}
	}
	for _, s := range w.servers {
		if s.ControlPlane && w.etcdRuns(s) {
			running++
		}
	}
	return voters, running
}

func (w *world) quorate() bool {
	voters, running := w.census()
	return running > voters/2
}

func (w *world) serves(s *server) bool { return w.etcdRuns(s) && w.quorate() }

// kubeletRuns knows that a k3s server starts its kubelet only once it has a datastore.
func (w *world) kubeletRuns(s *server) bool {
	return w.started(s) && s.config.flaw == sound && w.reached(s.kubeletAt) && (w.flavour == talos || !s.ControlPlane || w.serves(s))
}

func (w *world) apiRuns(s *server) bool {
	return s.ControlPlane && s.config.flaw == sound && w.reached(s.apiAt) && w.serves(s)
}

func (w *world) apiUp() bool { return slices.ContainsFunc(w.servers, w.apiRuns) }

func (w *world) tick() {
	now := time.Now()
	if now.Equal(w.now) {
		return
	}
	w.now = now
	for _, s := range w.servers {
		if !s.offAt.IsZero() && w.reached(s.offAt) {
			s.Off, s.offAt = true, time.Time{}
		}
		if s.ControlPlane && w.started(s) && !w.votes(s) {
			w.tickEtcd(s)
		}
		s.served = s.served || w.serves(s)
		if w.kubeletRuns(s) {
			s.workedAt, s.cycled = now, false
		}
	}
	if !w.apiUp() {
		return
	}
	for _, s := range w.servers {
		if w.kubeletRuns(s) {
			w.tickKubelet(s)
		}
	}
	for name, n := range w.nodes {
		silence := now.Sub(n.heartbeat)
		n.setReady(n.Ready && silence < graceTime, now)
		if w.networked && silence > reapTime && w.find(func(s *server) bool { return s.ID == n.ServerID || n.ServerID == 0 && s.Name == name }) == nil {
			w.dropNode(name, "node-reaped")
		}
	}
}

func (w *world) found(s *server) {
	w.lastID++
	s.data, s.initialise = uint64(w.lastID), false
	w.members = []*member{{Member: machine.Member{ID: s.data, Name: s.Name, IP: s.PrivateIP}}}
}

func (w *world) bootstrap(s *server) {
	w.record(s.Name, "bootstrapped")
	if w.bootstraps++; w.bootstraps > 1 {
		w.violate("%s starts a second cluster", s.Name)
	}
	w.found(s)
}

// tickEtcd takes a control plane one step towards being a voting member.
func (w *world) tickEtcd(s *server) {
	if s.initialise && s.data == 0 {
		w.bootstrap(s)
		return
	}
	if !w.quorate() {
		return
	}
	voters, running := w.census()
	own := w.memberOf(s)
	atAddress := slices.IndexFunc(w.members, func(m *member) bool { return m.IP == s.PrivateIP })
	switch {
	case own != nil:
		if w.reached(own.added.Add(learnTime)) {
			own.Learner = false
			w.record(s.Name, "joined")
		}
	case s.data != 0 && w.flavour == k3s: // It finds that it was removed, and exits to start afresh.
		if !s.left {
			s.data = 0
		}
		w.restart(s)
	case s.data != 0 || s.left || !w.apiUp():
	case atAddress >= 0:
		if m := w.members[atAddress]; m.Name == "" && w.reached(m.added.Add(learnTime/2)) {
			m.Name, s.data = s.Name, m.ID
		}
	case running == voters && voters == len(w.members):
		w.lastID++
		w.members = append(w.members, &member{machine.Member{ID: uint64(w.lastID), IP: s.PrivateIP, Learner: true}, w.now})
		w.record(s.Name, "learner")
	}
}

func (w *world) tickKubelet(s *server) {
	n := w.nodes[s.Name]
	if n == nil && !s.registered {
		n = &kubeNode{}
		w.nodes[s.Name] = n
		w.record(s.Name, "registered")
	}
	s.registered = true
	if !s.ControlPlane || w.apiRuns(s) {
		s.ours = false
	}
	if n == nil {
		return
	}
	n.heartbeat, n.Kubernetes, n.BootID = w.now, s.config.kubelet, s.bootID()
	n.setReady(w.networked, w.now)
	if w.networked && n.ServerID == 0 {
		n.ServerID = s.ID
	}
	s.pods = s.pods || n.Ready && !n.Held && !n.byOperator
}

func (s *server) bootID() string { return string([]rune{rune(s.ID) + '0', rune(s.boots) + '0'}) }

func (w *world) dropMember(id uint64) {
	w.members = slices.DeleteFunc(w.members, func(m *member) bool {
		if m.ID == id {
			w.record(m.String(), "etcd-left")
		}
		return m.ID == id
	})
}

func (w *world) dropNode(name, how string) {
	delete(w.nodes, name)
	if s := w.named(name); s != nil {
		s.pods = false
	}
	if i := slices.IndexFunc(w.members, func(m *member) bool { return m.Name == name }); i >= 0 && w.flavour == k3s {
		_ = w.removeMember(w.members[i].ID)
	}
	w.record(name, how)
}

// removeMember refuses, as etcd does, to remove a running member that the quorum needs.
func (w *world) removeMember(id uint64) error {
	voters, running := w.census()
	if s := w.find(func(s *server) bool { return s.data == id }); s != nil && w.etcdRuns(s) && running-1 <= (voters-1)/2 {
		return errors.New("etcdserver: unhealthy cluster")
	}
	w.dropMember(id)
	return nil
}

func (w *world) restart(s *server) {
	s.startedAt, s.registered = w.now.Add(startTime), false
	s.halted = w.flavour == k3s && s.left
}

func (w *world) boot(s *server) {
	w.restart(s)
	s.boots++
	s.bootedAt, s.startedAt = w.now.Add(bootTime), w.now.Add(bootTime+startTime)
	s.left = s.halted
}

func (w *world) kill(s *server) {
	w.record(s.Name, "died")
	s.dead, w.upsetAt = true, w.now
}

func (w *world) hang(s *server) {
	w.record(s.Name, "hangs")
	s.dead, s.hung, w.upsetAt = true, true, w.now
}

func (w *world) revive(s *server) {
	w.record(s.Name, "revived")
	s.dead, s.hung, s.frozen = false, false, false
	w.boot(s)
}

func (w *world) freeze(s *server) {
	w.record(s.Name, "freezes")
	s.frozen = s.frozen || !s.dead
	s.dead, s.hung, w.upsetAt = true, true, w.now
}

func (w *world) switchOff(s *server) {
	w.record(s.Name, "is switched off by hand")
	s.Off, s.offAt, s.ours, w.upsetAt = true, time.Time{}, false, w.now
}

func (w *world) strip(s *server) {
	if n := w.nodes[s.Name]; n != nil {
		w.record(s.Name, "loses its labels and taints")
		n.Metadata, n.stripped = machine.Metadata{}, true
	}
}

func (w *world) cordon(s *server) {
	if n := w.nodes[s.Name]; n != nil {
		w.record(s.Name, "is cordoned by hand")
		n.Cordoned, n.byOperator = true, true
	}
}

// tamper changes a machine's configuration by hand.
func (w *world) tamper(s *server, edit func(*nodeConfig)) {
	if s.configured {
		edit(&s.config)
		s.config.edited = true
		w.record(s.Name, fmt.Sprintf("is edited by hand to %+v", s.config))
	}
}
