// Package k3s simulates the k3s program: its configuration, tokens, embedded etcd and snapshots.
// Everything in it needs the world's lock held.
package k3s

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/hk8s/hk8s/sandbox/nodes/cluster"
	"github.com/hk8s/hk8s/sandbox/nodes/etcd"
	"github.com/hk8s/hk8s/sandbox/nodes/guest"
	"github.com/hk8s/hk8s/sandbox/nodes/jail"
)

const (
	etcdFolder    = "/var/lib/rancher/k3s/server/db/etcd"
	nameFile      = etcdFolder + "/name"
	walFolder     = etcdFolder + "/member/wal"
	tombstoneFile = etcdFolder + "/tombstone"
	sqliteFile    = "/var/lib/rancher/k3s/server/db/state.db"
	passwordFile  = "/etc/rancher/node/password"
)

// Host is the operating system around k3s.
type Host interface {
	Files() *jail.Jail
	// Resolve returns the addresses that a name has in /etc/hosts.
	Resolve(name string) []netip.Addr
	Internet() error
}

// Peer is an operating system that may run k3s.
type Peer interface{ K3s() *Installation }

// Installation is k3s on one server, across its runs.
type Installation struct {
	server   *guest.Server
	world    *guest.World
	clusters *cluster.Registry
	host     Host

	// member is the server's part of the store, which exists while dataPath does.
	member   *cluster.Member
	dataPath string
	store    *datastore
	// replica is the record in the server's own data, which falls behind while it is out of the quorum.
	replica record
	// encryptionState is the stage and hash that the server last put on its Node.
	encryptionState string
	// joinedCluster is the cluster that the node last connected to, and serverConfig the config of a server in it.
	joinedCluster *cluster.Cluster
	serverConfig  config

	running *Process
	last    *Process
}

// New returns the k3s of a server, which does nothing until it is run.
func New(server *guest.Server, clusters *cluster.Registry, host Host) *Installation {
	return &Installation{server: server, world: server.World, clusters: clusters, host: host}
}

// Erase forgets the datastore.
func (i *Installation) Erase() {
	i.member.Wipe()
	i.member = nil
}

// CheckDisk notices that the datastore has been deleted.
func (i *Installation) CheckDisk() {
	if i.member != nil && !i.host.Files().Exists(i.dataPath) {
		if i.Erase(); i.running != nil {
			i.running.crash(errors.New("the datastore has been deleted"))
		}
	}
}

// FillEtcd grows etcd's database to the default quota. It is false on a node without one.
func (i *Installation) FillEtcd() bool {
	if i.member == nil || i.dataPath != walFolder {
		return false
	}
	i.member.Cluster.Etcd.Size = etcd.DefaultQuota
	i.member.Cluster.Etcd.CheckQuota()
	return true
}

// Describe adds k3s's part to a State.
func (i *Installation) Describe(state *guest.State) {
	if i.last != nil {
		text, _ := yaml.Marshal(i.last.config)
		state.KubernetesVersion, state.Config = i.last.version, string(text)
	}
	if i.member != nil {
		state.EtcdMembers = i.member.Cluster.MemberNames()
	}
}

// Command runs k3s, whose first two arguments are its version and architecture. For a server or an
// agent it returns a process that has yet to be started.
func (i *Installation) Command(ctx context.Context, call *jail.Call) (*Process, error) {
	if len(call.Args) < 3 {
		return nil, errors.New("no command is given")
	}
	version, arch, verb, args := call.Args[0], call.Args[1], call.Args[2], call.Args[3:]
	if (arch == "arm64") != (i.server.Disk.Architecture == "arm") {
		return nil, jail.Exit{Status: 126, Message: "cannot execute binary file: Exec format error"}
	}
	switch verb {
	case "--version", "-v":
		fmt.Fprintf(&call.Output, "k3s version %s (00000000)\ngo version go1.25\n", version)
		return nil, nil
	case "etcd-snapshot":
		call.Args = args
		return nil, i.saveSnapshot(ctx, call)
	case "certificate", "token", "secrets-encrypt":
		return nil, i.manageCredentials(call, verb, args)
	case "server", "agent":
		p, err := i.newProcess(version, verb == "server", args)
		if err != nil {
			return nil, err
		}
		if p.config.on("cluster-reset") {
			return nil, p.reset(ctx, call)
		}
		return p, nil
	}
	return nil, fmt.Errorf("the sandbox does not simulate `k3s %s`", verb)
}

func (i *Installation) hostname() string {
	return strings.TrimSpace(i.host.Files().Read("/etc/hostname"))
}
