package e2e

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/hk8s/hk8s/sandbox/cloud"
	"github.com/hk8s/hk8s/sandbox/stacktest"
)

func powerOff(t *testing.T, s *stacktest.Stack, name string) {
	t.Helper()
	action, _, err := s.Cloud.Client().Server.Poweroff(context.Background(), &hcloud.Server{ID: s.Server(name).ID})
	require.NoError(t, err)
	require.NoError(t, s.Cloud.Client().Action.WaitFor(context.Background(), action))
}

func awaitNotReady(s *stacktest.Stack, names ...string) {
	s.Kubectl(append([]string{"wait", "--timeout=60s", "--for=condition=Ready=Unknown", "node"}, names...)...)
}

// editConfig changes a node's configuration as its operator might, and gives the text that shows the edit.
func editConfig(t *testing.T, s *stacktest.Stack, d distribution, name string) (mark string) {
	if d.talos() {
		address := s.Server(name).PublicNet.IPv4.IP
		edited := strings.Replace(s.Node(name).Config, "\nmachine:\n", "\nmachine:\n    sysctls: {kernel.domainname: BY_HAND}\n", 1)
		s.Talosctl("apply-config", "--mode=no-reboot", "--endpoints", address, "--nodes", address, "--file", s.File(edited))
	} else {
		path := filepath.Join(s.Node(name).Root, "etc/rancher/k3s/config.yaml")
		require.NoError(t, os.WriteFile(path, []byte(readFile(t, path)+"\n# BY_HAND\n"), 0o600))
	}
	return "BY_HAND"
}

func configOf(t *testing.T, s *stacktest.Stack, d distribution, name string) string {
	if d.talos() {
		return s.Node(name).Config
	}
	return readFile(t, filepath.Join(s.Node(name).Root, "etc/rancher/k3s/config.yaml"))
}

// allWell checks that a preview has no changes, and no other word on health than that it is fine.
func allWell(t *testing.T, s *stacktest.Stack) {
	t.Helper()
	output := s.Preview("--expect-no-changes").Output
	assert.Contains(t, output, "Health: ok")
	assert.Equal(t, 1, strings.Count(output, "Health:"), output)
}

func TestHealthDriftAndHealing(t *testing.T) {
	forEachDistribution(t, func(t *testing.T, d distribution) {
		all := nodes("cp-1 cp-2 cp-3 web-1 web-2 web-3")
		story := deployed(t, minimalStack(d.name, 3, 3), "addons.hcloudToken", cloud.Token,
			"cluster.workers.web", "{serverType: cpx22, count: 3, labels: {tier: web}, annotations: {owner: shop}, taints: [dedicated=web:PreferNoSchedule]}")

		story.then("a finding that is not hk8s's to mend changes nothing, and needs only the read-only token", func(t *testing.T, s *stacktest.Stack) {
			s.Environment = []string{"HCLOUD_TOKEN=" + cloud.ReadOnlyToken}
			allWell(t, s)
			s.Kubectl("cordon", "c-web-3")
			editServer(t, s, "c-web-2", "pet", nil)
			defer editServer(t, s, "pet", "c-web-2", nil)
			assert.Empty(t, s.Plans("Health: c-web-3 is cordoned", `Health: c-web-2 was renamed to "pet"`).Changes)
		})

		story.then("drift is a change, which up mends, and what others own stays", func(t *testing.T, s *stacktest.Stack) {
			powerOff(t, s, "c-web-1")
			s.Kubectl("label", "node", "c-web-3", "tier-", "mine=yes")
			s.Kubectl("annotate", "node", "c-web-3", "--overwrite", "owner=me")
			s.Kubectl("taint", "node", "c-web-3", "dedicated-")
			mark := editConfig(t, s, d, "c-web-2")
			planned := s.Plans("Health: c-web-1 is off", "Repair: c-web-1 is powered on.", "Health: c-web-2 was edited by hand", "Repair: c-web-2 gets its configuration back",
				"Health: c-web-3 has lost what hk8s set: ", "the taint dedicated:PreferNoSchedule")
			if !d.talos() { // Talos puts these back by itself.
				assert.Contains(t, planned.Output, "the label tier, the annotation owner")
			}
			assert.NotEmpty(t, planned.Changes)
			assert.Contains(t, configOf(t, s, d, "c-web-2"), mark)

			result := s.Up()
			assert.Empty(t, result.Matching(" Server "))
			assert.NotRegexp(t, `c-(cp-.|web-3)`, result.Events.Disturbances())
			assert.NotContains(t, configOf(t, s, d, "c-web-2"), mark)
			node := stacktest.Get[corev1.Node](s, "node", "c-web-3")
			assert.Subset(t, node.Labels, map[string]string{"tier": "web", "mine": "yes"})
			assert.Equal(t, "shop", node.Annotations["owner"])
			assert.Contains(t, taintsOf(node), "dedicated=web:PreferNoSchedule")
			assert.True(t, node.Spec.Unschedulable)
			s.Kubectl("uncordon", "c-web-3")
			allWell(t, s)
		})

		story.then("a cluster that lost its quorum to the power switch comes back", func(t *testing.T, s *stacktest.Stack) {
			powerOff(t, s, "c-cp-1")
			powerOff(t, s, "c-cp-2")
			assert.Contains(t, s.Up().Output, "Health: ok")
			s.Healthy(all...)
		})

		story.then("a dead node is named with the edit that heals it, and a power cycle comes first", func(t *testing.T, s *stacktest.Stack) {
			require.NoError(t, s.Nodes.Freeze("c-web-1"))
			awaitNotReady(s, "c-web-1")
			s.Set("cluster.heal.after", "1h")
			assert.Empty(t, s.Plans("Health: c-web-1 is not Ready since", "it has not been dead for 1h").Matching("repairs"))
			s.Set("cluster.heal.after", "1s")
			result := s.Up()
			assert.Empty(t, result.Matching(" Server "))
			assert.Equal(t, []string{"c-web-1 up"}, result.Events.Of("up"))
			allWell(t, s)
		})

		story.then("nothing is healed while more than a third look dead", func(t *testing.T, s *stacktest.Stack) {
			for _, name := range nodes("cp-2 web-1 web-2") {
				require.NoError(t, s.Nodes.Kill(name))
			}
			awaitNotReady(s, nodes("cp-2 web-1 web-2")...)
			undo := s.Set("cluster.heal", "")
			s.Plans("Set cluster.heal.after", "Health: the etcd member c-cp-2 is not healthy")
			undo()
			assert.Empty(t, s.Plans("3 of the 6 nodes look dead").Changes)
			revive(t, s, "c-web-2")
			s.Kubectl("wait", "--timeout=60s", "--for=condition=Ready", "node", "c-web-2")
		})

		story.then("what a power cycle does not help gets a new server in the next run", func(t *testing.T, s *stacktest.Stack) {
			undo := s.Set("cluster.timeouts", "{node: 4s}")
			first := s.Up()
			undo()
			assert.Contains(t, first.Output, "The power cycle has not helped c-cp-2")
			assert.Empty(t, first.Matching(" Server "))
			assert.ElementsMatch(t, []string{"replace Server main-cp-2", "replace Server main-web-1"}, s.Plans("Heal: c-cp-2", "Heal: c-web-1").Matching("replace Server "))
			events := s.Up().Events
			inOrder(t, events, nodeEvents("cp-2", "etcd-left", "deleted", "created", "joined")...)
			inOrder(t, events, nodeEvents("web-1", "node-deleted", "created", "joined")...)
			s.Healthy(all...)
			allWell(t, s)
		})

		story.then("a server that is gone gets a new one", func(t *testing.T, s *stacktest.Stack) {
			deleteByHand(t, s, "c-web-3")
			s.Plans("Health: c-web-3 is gone from Hetzner")
			s.Up()
			s.Healthy(all...)
		})

		story.then("an alarm of etcd is a finding", func(t *testing.T, s *stacktest.Stack) {
			require.NoError(t, s.Nodes.FillEtcd("c-cp-1"))
			s.Plans("Health: etcd has raised the alarm NOSPACE")
		})

		story.then("a preview passes when the cluster cannot be reached, and heals nothing", func(t *testing.T, s *stacktest.Stack) {
			for _, name := range all {
				require.NoError(t, s.Nodes.Hang(name))
			}
			assert.Empty(t, s.Plans("Health: not checked, as the cluster cannot be reached").Changes)
		})
	})
}
