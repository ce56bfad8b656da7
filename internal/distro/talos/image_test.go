package talos

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/ulikunitz/xz"

	"github.com/hk8s/hk8s/internal/distro"
	"github.com/hk8s/hk8s/internal/infra/hetzner"
	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/internal/plan"
	"github.com/hk8s/hk8s/internal/remote"
	"github.com/hk8s/hk8s/sandbox/cloud"
	"github.com/hk8s/hk8s/sandbox/journal"
	"github.com/hk8s/hk8s/sandbox/nodes"
)

var testImage = Image{Version: "v1.13.9"}

// site is a builder on the sandbox's cloud. It is also that cloud's host, its internet, and the log.
type site struct {
	*nodes.Fleet
	builder builder
	cloud   *cloud.Cloud
	// missesRescue has servers boot from their disks whatever they were told.
	missesRescue bool
	// written is the disk of the last snapshot.
	written cloud.Disk
}

func newSite(t *testing.T) *site {
	t.Helper()
	if testing.Short() {
		t.Skip("needs user namespaces, and port 22 on loopback")
	}
	t.Parallel()
	s, dir := &site{}, t.TempDir()
	events, err := journal.Open(filepath.Join(dir, "events"))
	require.NoError(t, err)
	s.cloud, err = cloud.New(cloud.Config{Journal: events})
	require.NoError(t, err)
	s.Fleet = nodes.New(nodes.Config{Cloud: s.cloud, Journal: events, Dir: dir, Web: s, Endpoint: s.cloud.Endpoint()})
	s.cloud.SetHost(s)
	s.cloud.SetDialer(s.Dial)
	t.Cleanup(func() {
		assert.Empty(t, s.cloud.Inventory().Servers, "no builder is left")
		s.cloud.Close()
		assert.NoError(t, s.Close())
		assert.NoError(t, events.Close())
	})

	client, err := hetzner.NewClient(cloud.Token, s.cloud.Endpoint())
	require.NoError(t, err)
	catalogue, err := client.Catalogue(t.Context())
	require.NoError(t, err)
	seed := remote.Seed("seed")
	key, _, err := client.SSHKey.Create(t.Context(), hcloud.SSHKeyCreateOpts{Name: "c", PublicKey: seed.ClientKey().Public()})
	require.NoError(t, err)
	firewall, _, err := client.Firewall.Create(t.Context(), hcloud.FirewallCreateOpts{Name: "c", Rules: []hcloud.FirewallRule{{
		Direction: hcloud.FirewallRuleDirectionIn, Protocol: hcloud.FirewallRuleProtocolTCP, Port: new("22"),
		SourceIPs: []net.IPNet{{IP: net.IPv4(198, 51, 100, 7), Mask: net.CIDRMask(32, 32)}},
	}}})
	require.NoError(t, err)
	s.builder = builder{cluster: "c", BuildSite: distro.BuildSite{
		Client: client, Catalogue: catalogue, Access: &remote.Access{Seed: seed}, Log: s, SSHKeyID: key.ID, FirewallID: firewall.Firewall.ID,
	}}
	return s
}

func (s *site) PowerOn(id int64, rescueKeys []string) {
	if s.missesRescue {
		rescueKeys = nil
	}
	s.Fleet.PowerOn(id, rescueKeys)
}

// Shutdown is never obeyed, as the rescue system may not.
func (s *site) Shutdown(int64) bool { return false }

func (s *site) Snapshot(id int64) cloud.Disk {
	s.written = s.Fleet.Snapshot(id)
	return s.written
}

func (s *site) RoundTrip(request *http.Request) (*http.Response, error) {
	var body bytes.Buffer
	compressed, err := xz.NewWriter(&body)
	if err != nil {
		return nil, err
	}
	err = json.NewEncoder(compressed).Encode(cloud.Disk{OS: "talos", Architecture: "x86", TalosVersion: string(testImage.Version)})
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Request: request, Body: io.NopCloser(&body)}, errors.Join(err, compressed.Close())
}

func (*site) Progress(string, ...any)            {}
func (*site) Info(string, ...any)                {}
func (*site) Plan(machine.Stage, string, ...any) {}
func (*site) Status(string, ...any)              {}
func (*site) Warn(string, ...any)                {}

func TestTheBuilderCutsThePowerOnceTheImageIsWritten(t *testing.T) {
	s := newSite(t)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	require.NoError(t, s.builder.build(ctx, testImage, s.builder.Catalogue.ServerTypes["cpx22"], "fsn1"))
	assert.Equal(t, "talos", s.written.OS)
}

func TestTheBuilderErasesNoDiskOutsideTheRescueSystem(t *testing.T) {
	s := newSite(t)
	s.missesRescue = true
	assert.ErrorContains(t, s.builder.build(t.Context(), testImage, s.builder.Catalogue.ServerTypes["cpx22"], "fsn1"), "did not boot into the rescue system")
	assert.Empty(t, s.cloud.Inventory().Snapshots)
}

func (s *site) buildFor(t *testing.T, serverType string) error {
	var pool plan.Pool
	pool.ServerType, pool.Location = serverType, "fsn1"
	return s.builder.buildMissing(t.Context(), testImage, []plan.Pool{pool}, func() error { return nil })
}

func TestTheBuilderTriesTheNextOffer(t *testing.T) {
	s := newSite(t)
	for name := range s.builder.Catalogue.ServerTypes {
		_ = s.cloud.SellOut(name, "fsn1") // Not every type is offered there.
	}
	require.NoError(t, s.buildFor(t, "cpx22"))
	assert.Len(t, s.cloud.Inventory().Snapshots, 1)
}

func TestTheBuilderAdvisesOnAQuota(t *testing.T) {
	s := newSite(t)
	s.cloud.Fail(cloud.Fault{Method: http.MethodPost, Path: "/servers", Count: 1, Failure: cloud.OverQuota})
	assert.ErrorContains(t, s.buildFor(t, "cpx22"), "Ask Hetzner for a higher limit")
}

func TestTheBuilderReplacesOnlyASnapshotThatIsTooLarge(t *testing.T) {
	s := newSite(t)
	types := s.builder.Catalogue.ServerTypes
	require.NoError(t, s.builder.build(t.Context(), testImage, types["cpx32"], "fsn1"))
	require.NoError(t, s.buildFor(t, "cpx32"))
	require.Len(t, s.cloud.Inventory().Snapshots, 1)
	require.NoError(t, s.buildFor(t, "cpx22"))
	newest, err := testImage.newest(t.Context(), s.builder.Client)
	require.NoError(t, err)
	assert.LessOrEqual(t, int(newest[hcloud.ArchitectureX86].DiskSize), types["cpx22"].Disk)
}
