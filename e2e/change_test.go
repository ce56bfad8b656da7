package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hk8s/hk8s/sandbox/cloud"
	"github.com/hk8s/hk8s/sandbox/stacktest"
)

const fiveNodes = "cp-1 cp-2 cp-3 web-1 web-2"

// assertRolled checks that a change took each node down once, in turn.
func assertRolled(t *testing.T, events stacktest.Events, shortNames string) {
	t.Helper()
	assert.Equal(t, nodeEvents(shortNames, "down", "up"), events.Of("down", "up"))
	assert.Empty(t, events.Of("reset", "etcd-left", "node-deleted", "deleted", "bootstrapped"))
}

func TestChangingSettings(t *testing.T) {
	forEachDistribution(t, func(t *testing.T, d distribution) {
		story := deployed(t, minimalStack(d.name, 3, 2),
			"cluster.workers.web.labels", "{tier: edge, gone: soon}", "cluster.workers.web.taints", "[dedicated=web:PreferNoSchedule]")

		story.then("labels, taints and annotations apply, and foreign ones stay", func(t *testing.T, s *stacktest.Stack) {
			s.Kubectl("label", "node", "c-web-1", "theirs=yes")
			s.Kubectl("taint", "node", "c-web-1", "theirs:PreferNoSchedule")
			s.Set("cluster.workers.web.labels", "{tier: core, node-role.kubernetes.io/web: ''}", "cluster.workers.web.taints", "",
				"cluster.controlPlanes.cp.annotations", "{note: größer}", "cluster.workers.web.hetznerLabels", "{team: shop}")
			assert.Empty(t, s.Up().Events.Disturbances())
			found := s.Healthy(nodes(fiveNodes)...)
			assert.Subset(t, found["c-web-1"].Labels, map[string]string{"tier": "core", "node-role.kubernetes.io/web": "", "theirs": "yes"})
			assert.NotContains(t, found["c-web-1"].Labels, "gone")
			assert.Equal(t, []string{"theirs:PreferNoSchedule"}, taintsOf(found["c-web-1"]))
			assert.Equal(t, "größer", found["c-cp-3"].Annotations["note"])
			assert.Equal(t, "shop", s.Server("c-web-2").Labels["team"])
		})

		story.then("a setting that needs no restart causes none", func(t *testing.T, s *stacktest.Stack) {
			if d.talos() {
				s.Set("cluster.talos.patches", "[{machine: {sysctls: {vm.max_map_count: '262144'}}}, {cluster: {coreDNS: {image: 'example.com/coredns:v2'}}}]")
			} else {
				s.Set("cluster.k3s.commands", `["echo \"it's $((6 * 7))\" >/etc/answer"]`, "cluster.k3s.cloudInit.timezone", "Europe/Berlin")
			}
			assert.Empty(t, s.Up().Events.Disturbances())
			if node := s.Node("c-web-2"); d.talos() {
				assert.Contains(t, node.Config, "vm.max_map_count")
				assert.Contains(t, s.Kubectl("get", "deployment", "coredns", "--namespace=kube-system", "--output=yaml"), "image: example.com/coredns:v2")
			} else {
				answer, err := os.ReadFile(filepath.Join(node.Root, "etc/answer"))
				require.NoError(t, err)
				assert.Equal(t, "it's 42\n", string(answer))
			}
		})

		restarting := func(s *stacktest.Stack, value string) (undo func()) {
			if d.talos() {
				return s.Set("cluster.talos.patches", "[{machine: {udev: {rules: ['# "+value+"']}}}]")
			}
			return s.Set("cluster.k3s.options", "{kubelet-arg: [max-pods="+value+"]}")
		}
		story.then("an interrupted rollout resumes and restarts no node twice", func(t *testing.T, s *stacktest.Stack) {
			restarting(s, "150")
			start := len(s.Journal())
			require.Error(t, s.Begin("up").Until("c-cp-2 down").Interrupt().Err)
			eventually(t, "c-cp-2 to be back", func() bool {
				events := stacktest.Events(s.Journal()[start:])
				return len(events.Of("up")) == len(events.Of("down"))
			})
			assert.Contains(t, s.Must("preview").Output, "Finish: an earlier run did not complete")
			s.Up()
			assertRolled(t, s.Journal()[start:], fiveNodes)
			assert.Contains(t, s.Node("c-web-2").Config, "150")
			s.Healthy(nodes(fiveNodes)...)
		})

		story.then("an interrupted edit that is taken back is undone where it landed", func(t *testing.T, s *stacktest.Stack) {
			undo := restarting(s, "151")
			require.Error(t, s.Begin("up").Until("c-cp-1 down").Interrupt().Err)
			undo()
			assert.Equal(t, 1, s.Up().Events.MostDown("c-"))
			for _, name := range nodes(fiveNodes) {
				assert.NotContains(t, s.Node(name).Config, "151", name)
			}
			s.Healthy(nodes(fiveNodes)...)
			s.Quiet()
		})

		for _, fault := range nodeFaults() {
			story.then("no control plane is taken down while another is "+fault.name, func(t *testing.T, s *stacktest.Stack) {
				require.NoError(t, fault.inject(s, "c-cp-3"))
				undo := s.Set("cluster.timeouts", "{node: 3s}")
				restarting(s, "152")
				assert.Empty(t, s.UpFails("c-cp-3").Events.Disturbances())
				undo()
				revive(t, s, "c-cp-3")
			})
		}

		story.then("a new server type rescales one node at a time", func(t *testing.T, s *stacktest.Stack) {
			before := privateIPs(s, fiveNodes)
			s.Set("cluster.controlPlanes.cp.serverType", "cpx32", "cluster.workers.web.serverType", "cpx32")
			s.Plans("Rescale from cpx22 to cpx32: c-cp-1, c-cp-2, c-cp-3, one at a time")
			result := s.Up()
			assertRolled(t, result.Events, fiveNodes)
			inOrder(t, result.Events, nodeEvents(fiveNodes, "cordoned", "down", "up", "uncordoned")...)
			assert.Empty(t, result.Matching(" Server "), "the provider would cut the power")
			assert.Equal(t, before, privateIPs(s, fiveNodes))
			assert.Equal(t, "cpx32", s.Server("c-cp-2").ServerType.Name)
			assert.EqualValues(t, 80, s.Server("c-cp-2").PrimaryDiskSize)
			s.Healthy(nodes(fiveNodes)...)
			s.Must("refresh")
			s.Quiet()
		})

		story.then("a new token and new certificates disturb nothing", func(t *testing.T, s *stacktest.Stack) {
			// Credentials are named for their half-year, so renaming them to an earlier one forces a renewal.
			old := s.Output("kubeconfig")
			_, resources := s.State()
			for _, r := range resources {
				if strings.Contains(r.URN.Name(), "-credentials-") {
					s.Exec("pulumi", "state", "rename", "--yes", string(r.URN), "main-credentials-2000h1")
				}
			}
			s.Environment = []string{"HCLOUD_TOKEN=" + cloud.SecondToken}
			result := s.Up()
			assert.Empty(t, result.Events.Disturbances())
			assert.Empty(t, result.Matching("replace"))
			assert.NotEqual(t, old, s.Output("kubeconfig"))
			assert.Equal(t, cloud.SecondToken, s.Kubectl("get", "secret", "-n", "kube-system", "hcloud", "-o", "go-template={{.data.token | base64decode}}"))
		})
	})
}

func TestUpgrading(t *testing.T) {
	forEachDistribution(t, func(t *testing.T, d distribution) {
		story := deployed(t, minimalStack(d.name, 3, 2))

		story.then("a failed health check stops a rollout that can be reverted", func(t *testing.T, s *stacktest.Stack) {
			undo := s.Set("cluster.kubernetesVersion", d.broken, "cluster.timeouts", shortTimeouts)
			for _, event := range s.UpFails("c-cp-1 to be healthy").Events {
				assert.Equal(t, "c-cp-1", event.Node)
			}
			undo()
			s.Up()
			assert.Equal(t, d.first, s.Healthy(nodes(fiveNodes)...)["c-cp-1"].Status.NodeInfo.KubeletVersion)
		})

		story.then("control planes are upgraded before old and new workers", func(t *testing.T, s *stacktest.Stack) {
			s.Set("cluster.kubernetesVersion", d.next, "cluster.workers.web.count", "3")
			s.Plans("Upgrade Kubernetes from " + d.first + " to " + d.next)
			result := s.Up()
			assert.Equal(t, nodeEvents(fiveNodes, "upgraded"), result.Events.Of("upgraded"))
			inOrder(t, result.Events, "c-cp-3 upgraded", "c-web-3 configured")
			assert.LessOrEqual(t, result.Events.MostDown("c-"), 1)
			for name, node := range s.Healthy(nodes(fiveNodes + " web-3")...) {
				assert.Equal(t, d.next, node.Status.NodeInfo.KubeletVersion, name)
			}
		})

		story.then("a lowered or skipped minor is refused", func(_ *testing.T, s *stacktest.Stack) {
			undo := s.Set("cluster.kubernetesVersion", d.first)
			s.Refused("cluster.kubernetesVersion", "cannot be lowered")
			if d.talos() {
				s.Set("cluster.kubernetesVersion", d.next, "cluster.talos.version", "v1.15.0")
				s.Refused("cluster.talos.version", "skips a minor", "upgrade to v1.14 first")
				s.Set("cluster.kubernetesVersion", "v1.37.1", "cluster.talos.version", "v1.14.0")
				s.Refused("cannot run Kubernetes v1.37.1")
			} else {
				s.Set("cluster.kubernetesVersion", "v1.38.0+k3s1")
				s.Refused("skips a minor", "upgrade to v1.37 first")
			}
			undo()
		})
		if !d.talos() {
			return
		}

		story.then("a Talos upgrade changes only the installer image", func(t *testing.T, s *stacktest.Stack) {
			before, secrets := strings.Split(s.Node("c-cp-2").Config, "\n"), s.Output("recoverySecrets")
			s.Set("cluster.talos.version", "v1.14.0", "cluster.workers.web.maxUnavailable", "2")
			result := s.Up()
			assert.Contains(t, result.Output, "newer than this hk8s knows")
			inOrder(t, result.Events, append(nodeEvents("cp-1 cp-2 cp-3", "cordoned", "down", "up", "uncordoned"), "c-web-1 down")...)
			assert.ElementsMatch(t, nodeEvents(fiveNodes+" web-3", "down"), result.Events.Of("down"))
			assert.LessOrEqual(t, result.Events.MostDown("web"), 2)
			assert.Empty(t, result.Events.Of("reset", "etcd-left", "node-deleted"))

			node := s.Node("c-cp-2")
			assert.Equal(t, [2]string{"v1.14.0", "hcloud"}, [2]string{node.TalosVersion, node.Platform})
			changed := slices.DeleteFunc(strings.Split(node.Config, "\n"), func(line string) bool {
				return slices.Contains(before, line) || strings.Contains(line, "hk8s/config-digest")
			})
			require.Len(t, changed, 1)
			assert.Contains(t, changed[0], "hcloud-installer/"+node.Schematic+":v1.14.0")
			assert.Equal(t, secrets, s.Output("recoverySecrets"))
			s.Healthy(nodes(fiveNodes + " web-3")...)
		})
	})
}

func TestEditsThatAreRefusedAtPreview(t *testing.T) {
	forEachDistribution(t, func(t *testing.T, d distribution) {
		story := deployed(t, minimalStack(d.name, 1, 1))
		other := map[string]string{"talos": "k3s", "k3s": "talos"}[d.name]
		for _, c := range []struct {
			name            string
			edits, messages []string
		}{
			{"a pool's location, addresses and placement",
				[]string{"cluster.workers.web", "{serverType: cpx22, count: 1, location: nbg1, publicIPv6: false, placementGroup: false}"},
				[]string{"cluster.workers.web.location", "cluster.workers.web.private", "cluster.workers.web.placementGroup", "add a new pool"}},
			{"another architecture, and a smaller disk",
				[]string{"cluster.workers.web.serverType", "cax21", "cluster.controlPlanes.cp.serverType", "cx23"},
				[]string{"cannot change its architecture", "a disk cannot shrink", "add a new pool"}},
			{"the pod range together with the cluster name",
				[]string{"network.podCidr", "10.0.192.0/18", "cluster.name", "d"}, []string{"cluster.name: cannot change from c to d"}},
			{"the pod range", []string{"network.podCidr", "10.0.192.0/18"}, []string{"network.podCidr: cannot change", "new stack"}},
			{"the distribution", []string{"cluster.distribution", other}, []string{"cluster.distribution: cannot change"}},
		} {
			story.then(c.name, func(_ *testing.T, s *stacktest.Stack) {
				defer s.Set(c.edits...)()
				s.Refused(c.messages...)
			})
		}

		if d.talos() {
			story.then("a type with other firmware", func(_ *testing.T, s *stacktest.Stack) {
				defer s.Set("cluster.workers.web.serverType", "cx33")()
				s.Refused("c-web-1 is a cpx22, which boots with UEFI, and cx33 boots with BIOS", "add a new pool")
			})
		}

		story.then("an up without a preview is refused as well, and leaves no trace", func(t *testing.T, s *stacktest.Stack) {
			undo := s.Set("cluster.name", "d")
			assert.Empty(t, s.UpFails("cluster.name").Events)
			undo()
			s.Quiet()
		})

		story.then("deleteProtection", func(t *testing.T, s *stacktest.Stack) {
			s.Set("cluster.deleteProtection", "true", "ingress.loadBalancers.main", "{type: lb11}", "cluster.workers.web.count", "2")
			s.Up()
			cloud := s.Cloud.Inventory()
			assert.True(t, s.Server("c-cp-1").Protection.Delete && cloud.Networks[0].Protection.Delete && cloud.LoadBalancers[0].Protection.Delete)
			assert.Empty(t, s.Fails([]string{"destroy", "--run-program"}, "protect").Events)
			assert.Equal(t, cloud.LoadBalancers, s.Cloud.Inventory().LoadBalancers)

			undo := s.Set("cluster.controlPlanes.cp.omit", "[1]", "cluster.deleteProtection", "false")
			assert.Empty(t, s.UpFails("c-cp-1 would be removed, and is protected").Events)
			undo()

			s.Set("cluster.workers.web.count", "1")
			inOrder(t, s.Up().Events, "c-web-2 cordoned", "c-web-2 deleted")
			s.Set("cluster.deleteProtection", "false")
			s.Up()
		})

		story.then("state survives an outage, and a dead cluster is destroyed", func(t *testing.T, s *stacktest.Stack) {
			_, before := s.State()
			for _, fault := range nodeFaults() {
				require.NoError(t, fault.inject(s, "c-cp-1"))
				s.Begin("up").Wait()
				_, after := s.State()
				assert.Len(t, after, len(before), fault.name)
				if fault.name == "dead" {
					revive(t, s, "c-cp-1")
				}
			}

			s.Set("cluster.workers", "") // An edit that never landed must not make the destroy wait for a drain.
			s.Destroy()
		})
	})
}
