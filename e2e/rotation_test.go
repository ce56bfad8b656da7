package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/hk8s/hk8s/sandbox/stacktest"
)

func TestRotatingTheCredentials(t *testing.T) {
	forEachDistribution(t, func(t *testing.T, d distribution) {
		key, public := newSSHKey(t)
		story := deployed(t, minimalStack(d.name, 3, 1), "cluster.k3s.sshKeys", fmt.Sprintf("[%q]", public),
			"network.gateway", "{serverType: cpx22}", "cluster.workers.web.private", "true",
			"cluster.workers.disk", "{serverType: cpx22, count: 1}", "cluster.workers.burst", "{serverType: cpx22, autoscale: {min: 1, max: 2}}",
			"addons.longhorn", "{enabled: true, volumes: {disk: 20}}")
		all := append(nodes("cp-1 cp-2 cp-3 web-1 disk-1"), awaitAutoscaled(t, story.stack, "c-burst", 1)...)
		story.stack.Kubectl("create", "secret", "generic", "precious", "--from-literal=answer=42")
		runApp(story.stack, "shop", "c-web-1", false)
		snapshot := takeSnapshot(t, story.stack, d, key)
		old := credentialsOf(t, story.stack, d, "main-ssh-seed")
		old.check(t, story.stack, "c-cp-1", true)

		story.then("the outputs name the gateway, the API's address, the network and the versions", func(t *testing.T, s *stacktest.Stack) {
			gateway, first := s.Server("c-gateway"), s.Server("c-cp-1")
			assert.Subset(t, s.Output("gateway"), map[string]any{"name": "c-gateway", "ipv4": gateway.PublicNet.IPv4.IP, "privateIP": gateway.PrivateNet[0].IP})
			assert.Subset(t, s.Output("apiAddress"), map[string]any{"ipv4": first.PublicNet.IPv4.IP, "privateIP": first.PrivateNet[0].IP})
			assert.EqualValues(t, first.PrivateNet[0].Network, s.Output("networkId"))
			assert.Subset(t, s.Output("versions"), map[string]any{"kubernetes": d.first})
			assert.Contains(t, s.Output("versions"), d.name)
		})

		story.then("it does not begin without every node, and can then be taken back", func(t *testing.T, s *stacktest.Stack) {
			require.NoError(t, s.Nodes.Kill("c-disk-1"))
			undo := s.Set("cluster.credentials.generation", "2", "cluster.timeouts", "{node: 4s}")
			assert.Empty(t, s.UpFails("the rotation has not begun", "c-disk-1").Events.Disturbances())
			undo()
			revive(t, s, "c-disk-1")
			assert.Empty(t, s.Up().Events.Disturbances())
			old.check(t, s, "c-cp-2", true)
		})

		story.then("an interrupted rotation is finished by the next run", func(t *testing.T, s *stacktest.Stack) {
			start := len(s.Journal())
			undo := s.Set("cluster.credentials.generation", "2")
			s.Plans("Rotate to generation 2", "these stay valid", "the Hetzner token", "older snapshots", "is restarted")
			for _, pass := range []string{"sign", map[bool]string{true: "reboot", false: "passwords"}[d.talos()]} {
				run := s.Begin("up")
				eventually(t, "the pass "+pass, func() bool { return rotationMark(s) == "2."+pass+".prepared" })
				require.Error(t, run.Interrupt().Err)
			}
			undo()
			s.Refused("cluster.credentials.generation: the rotation to generation 2 has begun")
			s.Set("cluster.credentials.generation", "2")
			s.Plans("Finish: an earlier run did not complete the rotation")
			s.Up()

			events := stacktest.Events(s.Journal()[start:])
			assert.Empty(t, events.Of("created", "deleted", "etcd-left", "reset"))
			assert.LessOrEqual(t, events.MostDown("-cp-"), 1)
			s.Healthy(all...)
			allScheduled(t, s)
			allWell(t, s)
			assert.Equal(t, "42", s.Kubectl("get", "secret", "precious", "-o", "go-template={{.data.answer | base64decode}}"))
			assert.EqualValues(t, 2, stacktest.Get[appsv1.Deployment](s, "deployment", "shop").Generation, "restarted once")
		})

		story.then("every old credential is refused, and the new ones work", func(t *testing.T, s *stacktest.Stack) {
			for _, name := range nodes("cp-1 cp-2 cp-3") {
				old.check(t, s, name, false)
			}
			credentialsOf(t, s, d, "main-generation-2").check(t, s, "c-cp-1", true)
			defer s.Set("cluster.credentials.generation", "1")()
			s.Refused("older credentials never come back")
		})

		story.then("a snapshot from before it is refused on k3s, and warned of on Talos", func(_ *testing.T, s *stacktest.Stack) {
			defer s.Set("cluster.restore.file", snapshot)()
			if d.talos() {
				s.Plans("brings back the old bootstrap token")
			} else {
				s.Refused("the snapshot is from before the last rotation")
			}
		})

		story.then("new nodes join, and it can be done again", func(t *testing.T, s *stacktest.Stack) {
			require.NoError(t, s.Nodes.ScaleUp("c-burst"))
			burst := awaitAutoscaled(t, s, "c-burst", 2)
			second := credentialsOf(t, s, d, "main-generation-2")
			s.Set("cluster.credentials.generation", "3", "cluster.workers.web.count", "2")
			assert.Equal(t, []string{"create Server main-web-2"}, s.Up().Matching(" Server "))
			second.check(t, s, "c-cp-3", false)
			s.Healthy(append(nodes("cp-1 cp-2 cp-3 web-1 web-2 disk-1"), burst...)...)
			s.Destroy()
			assert.Empty(t, s.Cloud.Inventory().SSHKeys)
		})
	})
}

// rotationMark is the ledger's record of how far a rotation has got.
func rotationMark(s *stacktest.Stack) string {
	for _, key := range s.Cloud.Inventory().SSHKeys {
		if mark := key.Labels["hk8s/rotation"]; mark != "" {
			return mark
		}
	}
	return ""
}
