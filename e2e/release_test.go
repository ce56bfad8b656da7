package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hk8s/hk8s/internal/release"
	"github.com/hk8s/hk8s/sandbox/stacktest"
)

func buildRelease(t *testing.T) string {
	binary := filepath.Join(stacktest.Root(), "bin", "programs", "released")
	output, err := exec.Command("go", "-C", release.Checkout(t), "build", "-ldflags=-s -w", "-o", binary, ".").CombinedOutput()
	require.NoError(t, err, "%s", output)
	return binary
}

// useProgram has a stack run another binary in place of today's, until undo is called.
func useProgram(t testing.TB, s *stacktest.Stack, binary string) (undo func()) {
	path := filepath.Join(s.Project, "Pulumi.yaml")
	today := readFile(t, path)
	require.Contains(t, today, stacktest.Build(t, "."))
	require.NoError(t, os.WriteFile(path, []byte(strings.Replace(today, stacktest.Build(t, "."), binary, 1)), 0o600))
	return func() { require.NoError(t, os.WriteFile(path, []byte(today), 0o600)) }
}

func jobManifest(image string) string {
	return `"{apiVersion: batch/v1, kind: Job, metadata: {name: once, namespace: mine}, ` +
		`spec: {template: {spec: {restartPolicy: Never, containers: [{name: once, image: ` + image + `}]}}}}"`
}

func TestAStackOfTheLastRelease(t *testing.T) {
	if testing.Short() {
		t.Skip("needs `make tools`")
	}
	released := buildRelease(t)
	forEachDistribution(t, func(t *testing.T, d distribution) {
		s := stacktest.New(t, minimalStack(d.name, 1, 1))
		s.Set("network.gateway", "{serverType: cpx22}", "cluster.workers.web.private", "true",
			"cluster.workers.disk", "{serverType: cpx22, count: 1}", "cluster.workers.burst", "{serverType: cpx22, autoscale: {min: 1, max: 2}}",
			"ingress", "{provider: traefik, loadBalancers: {main: {}}}", "addons.longhorn", "{enabled: true, volumes: {disk: 20}}",
			"addons.manifests.mine.yaml", `"{apiVersion: v1, kind: Namespace, metadata: {name: mine}}"`, "addons.manifests.job.yaml", jobManifest("one"))
		upgrade := useProgram(t, s, released)
		s.Up()
		burst := awaitAutoscaled(t, s, "c-burst", 1)
		kubeconfig, secrets := s.Output("kubeconfig"), s.Output("recoverySecrets")
		_, before := s.State()
		upgrade()
		story := story{t, s}

		story.then("before an update, its keys are guarded and destroy plans", func(t *testing.T, s *stacktest.Stack) {
			s.Fails([]string{"preview", "--replace", urnOf(t, s, "Stash", "main-secrets")}, "main-secrets is not replaced")
			assert.Contains(t, s.Exec("pulumi", "destroy", "--run-program", "--preview-only"), "to delete")
		})

		story.then("the upgrade replaces, cordons and reboots nothing", func(t *testing.T, s *stacktest.Stack) {
			planned := s.Preview()
			const nameless = "warning: this cluster's CAs have no name"
			assert.Equal(t, !d.talos(), strings.Contains(planned.Output, nameless), planned.Output)
			assert.NotContains(t, strings.NewReplacer(nameless, "", " 1 warning", "").Replace(planned.Output), "warning")
			assert.NotContains(t, planned.Output, "Manifests:")
			assert.Contains(t, planned.Output, "Update: this release's settings go to c-gateway, with no reboot. From the next reboot on,")
			result := s.Up()
			assert.Empty(t, result.Events.Disturbances())
			assert.Contains(t, planned.Output, "Update: this release's settings go to c-cp-1, with no reboot.")
			if d.talos() {
				assert.Contains(t, s.Node("c-cp-1").Config, "169.254.169.254/32")
			} else {
				for _, name := range append(nodes("cp-1 web-1 disk-1"), burst...) {
					assert.FileExists(t, s.Node(name).Root+"/etc/systemd/network/05-hk8s-cluster.network")
				}
			}
			for _, change := range append(planned.Changes, result.Changes...) {
				assert.Regexp(t, `^(create|update) Stash |^update .*[-/](cilium|cluster-autoscaler|traefik|metrics-server|hcloud-csi|(hcloud|talos)-cloud-controller-manager)$`, change,
					"only these charts, and the autoscaler's Secret, have new values")
			}
			_, after := s.State()
			ids := map[string]string{}
			for _, r := range after {
				ids[string(r.URN)] = string(r.ID)
			}
			for _, r := range before {
				assert.Subset(t, ids, map[string]string{string(r.URN): string(r.ID)})
			}
			assert.Equal(t, []any{kubeconfig, secrets}, []any{s.Output("kubeconfig"), s.Output("recoverySecrets")})
			assert.Empty(t, s.Preview().Changes)
			s.Healthy(append(nodes("cp-1 web-1 disk-1"), burst...)...)
		})

		story.then("its Job is made anew for another image", func(t *testing.T, s *stacktest.Stack) {
			s.Set("addons.manifests.job.yaml", jobManifest("two"))
			assert.Contains(t, s.Up().Changes, "replace Job main-job.batch/mine/once")
			assert.Contains(t, s.Kubectl("get", "job", "once", "--namespace=mine", "--output=yaml"), "image: two")
		})

		if d.talos() {
			story.then("an encrypted volume's server is replaced only after a reboot", func(t *testing.T, s *stacktest.Stack) {
				urn := s.ServerURN("c-disk-1")
				s.Fails([]string{"preview", "--replace", urn}, "opens only on this server until its next reboot")
				assert.Empty(t, s.Fails([]string{"up", "--replace", urn}, "opens only on this server").Events)
				require.NoError(t, s.Nodes.Kill("c-disk-1"))
				revive(t, s, "c-disk-1")
				inOrder(t, s.Up("--replace", urn).Events, nodeEvents("disk-1", "deleted", "created", "joined")...)
				assert.Empty(t, s.Node("c-disk-1").Problem)
			})
		}

		story.then("its credentials are rotated", func(t *testing.T, s *stacktest.Stack) {
			old := credentialsOf(t, s, d, "main-ssh-seed")
			s.Set("cluster.credentials.generation", "2")
			assert.Empty(t, s.Up().Matching(" Server "))
			old.check(t, s, "c-cp-1", false)
			assert.NotContains(t, s.Preview("--expect-no-changes").Output, "warning")
			ca, _ := pem.Decode(credentialsOf(t, s, d, "main-generation-2").clientCA.Cert)
			certificate, err := x509.ParseCertificate(ca.Bytes)
			require.NoError(t, err)
			assert.NotEmpty(t, certificate.Subject.String())
		})

		story.then("it still scales, and is destroyed", func(t *testing.T, s *stacktest.Stack) {
			s.Set("cluster.workers.web", "{serverType: cpx22, private: true, count: 1, omit: [1]}")
			inOrder(t, s.Up().Events, "c-web-2 joined", "c-web-1 cordoned", "c-web-1 deleted")
			s.Healthy(append(nodes("cp-1 web-2 disk-1"), burst...)...)
			s.Destroy()
			assert.Empty(t, s.Cloud.Inventory().Volumes)
		})
	})
}
