package k3s

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"strconv"

	"github.com/hk8s/hk8s/sandbox/nodes/cluster"
	"github.com/hk8s/hk8s/sandbox/nodes/pki"
	"github.com/hk8s/hk8s/sandbox/nodes/plane"
)

func (p *Process) runServer() error {
	if p.api == nil {
		if err := p.openDatastore(); err != nil {
			return err
		}
		if err := p.serve(); err != nil {
			return fatal{err}
		}
	}
	if err := p.checkPeers(); err != nil && !p.member.Removed {
		p.member.Stop()
		return err
	}
	err := p.member.Run()
	if p.member.Removed {
		return fatal{errors.Join(err, p.host.Files().Write(tombstoneFile, "", 0o600))}
	}
	if err != nil {
		return err
	}
	if err := p.followDatastore(); err != nil {
		return fatal{err}
	}
	if p.member.Serve(p.api); !p.member.Serving() {
		return errors.New("waiting for the API server")
	}
	p.joinedCluster, p.serverConfig = p.member.Cluster, p.config
	return nil
}

// followDatastore is what a server does once etcd has a quorum.
func (p *Process) followDatastore() (err error) {
	p.replica = p.store.record
	if !p.opened {
		if _, err := p.store.open(p.password); err != nil {
			return err
		}
		// k3s disarms etcd's alarms at each start.
		p.member.Cluster.Etcd.CheckQuota()
		if p.opened, p.encryptionState = true, p.secrets[encryptionStateFile].Content; p.signsAnew {
			p.store.servingCA = p.secrets.authority(serverCA)
			p.world.Changed.Notify()
		}
		p.upkeep = p.serverUpkeep()
	}
	if signer := p.store.servingCA; !bytes.Equal(p.signer, signer.Key) {
		api := *p.api
		p.api, p.signer = &api, signer.Key
		api.Certificate, err = signer.ServerTLS(slices.Concat(cluster.APINames(p.config.serviceCIDR(), p.domain()),
			[]string{p.node.Name, p.node.Address.String()}, p.config["advertise-address"], p.config["node-external-ip"], p.config["tls-san"])...)
	}
	return err
}

// openDatastore ignores cluster-init and server once there is data. Without data or a server to join it starts a new cluster.
func (p *Process) openDatastore() error {
	p.password = cmp.Or(p.token.password, p.storedToken().password, rand.Text())
	err := p.prepareEtcd()
	switch {
	case err != nil:
	case p.member != nil:
		err = p.reopen()
	case p.config.get("server") != "":
		return p.join()
	default:
		if err = p.loadSecrets(); err == nil {
			err = p.bootstrap(nil)
		}
	}
	if err != nil {
		return fatal{err}
	}
	return nil
}

// prepareEtcd is what comes before etcd starts. It leaves db/etcd behind even when it fails.
func (p *Process) prepareEtcd() error {
	if p.dataPath != walFolder && p.config.get("server") == "" && !p.config.on("cluster-init") {
		return nil
	}
	if err := p.nameMember(); err != nil {
		return err
	}
	if quota, set := p.config.args("etcd-arg")["quota-backend-bytes"]; set {
		if _, err := strconv.Atoi(quota); err != nil {
			return errors.New("etcd's config: quota-backend-bytes is not a number")
		}
	}
	return nil
}

// reopen takes the secrets from another server that accepts its token, or else from its own data.
func (p *Process) reopen() error {
	stored, err := p.replica.open(p.password)
	if p.lacksFolder() {
		stored = nil
	}
	if peer, unreachable := p.findServer(); unreachable == nil && peer.member.Cluster == p.member.Cluster {
		if err := p.checkCriticalFlags(peer); err != nil {
			return err
		}
		if peer.admit(p.token, serverUser) == nil {
			stored, err = peer.secretsFor(p.password), nil
		}
	}
	if err != nil {
		return err
	}
	if p.member.Address != p.node.Address {
		return fmt.Errorf("this server is not a member of the etcd cluster: it is listed with %s", p.member.Address)
	}
	if err := p.reconcileDisk(stored); err != nil {
		return err
	}
	return p.loadSecrets()
}

func (p *Process) checkCriticalFlags(peer *Process) error {
	if flag := p.config.mismatch(peer.config); flag != "" {
		return fmt.Errorf("critical configuration value mismatch between servers: %s", flag)
	}
	return nil
}

func (p *Process) nameMember() error {
	if p.memberName() != "" {
		return nil
	}
	return p.host.Files().Write(nameFile, fmt.Sprintf("%s-%08x", p.node.Name, mathrand.Uint32()), 0o600)
}

func (p *Process) memberName() string { return p.host.Files().Read(nameFile) }

func (p *Process) join() error {
	peer, err := p.findServer()
	if err != nil {
		return err
	}
	if peer.dataPath != walFolder {
		return fatal{errors.New("etcd disabled on the server to join")}
	}
	if err := errors.Join(peer.admit(p.token, serverUser), p.checkCriticalFlags(peer)); err != nil {
		return fatal{err}
	}
	if p.config.get("agent-token") != peer.config.get("agent-token") {
		return fatal{errors.New("critical configuration value mismatch between servers: agent-token")}
	}
	if err := p.reconcileDisk(peer.secretsFor(p.password)); err != nil {
		return fatal{err}
	}
	if p.member, err = peer.member.Cluster.Join(p.server, p.node.Name, p.memberName(), p.node.Address); err != nil {
		return fmt.Errorf("adding the etcd member: %w", err)
	}
	// The shared certificate lacks a new server's names.
	p.dataPath, p.store, p.replica, p.signsAnew = walFolder, peer.store, peer.store.record, true
	if err := errors.Join(p.loadSecrets(), p.host.Files().Mkdir(walFolder)); err != nil {
		return fatal{err}
	}
	return nil
}

// bootstrap starts a cluster with p.secrets: a new one, or the one in a restored etcd.
func (p *Process) bootstrap(restored *plane.Plane) error {
	stored, err := json.Marshal(p.secrets)
	if err != nil {
		return err
	}
	if _, err := pki.ParseTokenKeys([]byte(p.secrets[serviceKeyFile].Content)); err != nil {
		return err
	}
	p.replica = record{key: bootstrapKey(p.password), secrets: p.secrets}
	p.store = &datastore{record: p.replica, servingCA: p.secrets.authority(serverCA), secretsKeys: p.secrets.encryptionKeys()}
	managerArgs := p.config.args("kube-controller-manager-arg")
	p.member = p.clusters.Bootstrap(p.server, p.node.Name, p.memberName(), p.node.Address, cluster.Options{
		Restored: restored, Seed: map[string][]byte{p.replica.key: stored}, NodeOwnsMember: true,
		Settings: plane.Settings{
			ServerCA: p.secrets.authority(serverCA), ClientCA: p.secrets.authority(clientCA), FrontProxyCA: p.secrets.authority(proxyCA),
			ServiceAccountKey: []byte(p.secrets[serviceKeyFile].Content), Issuer: "https://kubernetes.default.svc." + p.domain(),
			PodCIDR: cmp.Or(p.config.get("cluster-cidr"), "10.42.0.0/16"), ServiceCIDR: p.config.serviceCIDR(),
			NodeMaskSize:  cmp.Or(managerArgs["node-cidr-mask-size-ipv4"], managerArgs["node-cidr-mask-size"]),
			NodePortRange: p.config.get("service-node-port-range"),
		},
	})
	if restored == nil && !p.config.on("cluster-init") {
		p.dataPath = sqliteFile
		return p.host.Files().Write(sqliteFile, "", 0o600)
	}
	p.dataPath = walFolder
	return p.host.Files().Mkdir(walFolder)
}

func (p *Process) domain() string { return cmp.Or(p.config.get("cluster-domain"), "cluster.local") }

// serve prepares what a server offers once it has its datastore.
func (p *Process) serve() error {
	tokenKeys, err := pki.ParseTokenKeys([]byte(p.secrets[serviceKeyFile].Content))
	if err != nil {
		return err
	}
	p.secretsKeys = p.secrets.encryptionKeys()
	p.api = &cluster.API{
		ClientCAs: pki.Pool(p.secrets.authority(clientCA).Cert), Version: p.version, Supervisor: supervisor{p},
		Keys: &cluster.Keys{
			ProxyCAs: pki.Pool(p.secrets.authority(proxyCA).Cert), ProxyName: "system:auth-proxy", ServiceAccount: tokenKeys,
			RootCA: p.secrets.authority(serverCA).Cert, ClientCA: p.secrets.authority(clientCA),
		},
	}
	files := p.host.Files()
	p.signsAnew = p.signsAnew || files.Exists(regenerateFile.path())
	if err := errors.Join(files.Remove(regenerateFile.path()), p.enrol(p)); err != nil || p.dataPath != walFolder {
		return err
	}
	p.member.Quota, _ = strconv.ParseInt(p.config.args("etcd-arg")["quota-backend-bytes"], 10, 64)
	if p.etcdPeer, err = p.secrets.authority(etcdPeerCA).ClientTLS("etcd-peer"); err != nil {
		return err
	}
	return p.serveEtcd()
}

func (p *Process) serverUpkeep() *cluster.Upkeep {
	upkeep := &cluster.Upkeep{Labels: map[string]string{"node-role.kubernetes.io/control-plane": "true"}, Annotations: map[string]string{}}
	if p.encryptionState != "" {
		upkeep.Annotations[encryptionAnnotation] = p.encryptionState
	}
	if p.dataPath == walFolder {
		upkeep.Labels[cluster.EtcdLabel] = "true"
		upkeep.Annotations[cluster.MemberNameAnnotation], upkeep.Annotations[cluster.MemberAddressAnnotation] = p.member.Name, p.member.Address.String()
	}
	return upkeep
}
