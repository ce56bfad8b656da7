package e2e

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hk8s/hk8s/internal/golden"
	"github.com/hk8s/hk8s/sandbox/cloud"
	"github.com/hk8s/hk8s/sandbox/stacktest"
)

var (
	// progressDots and halfYear differ from run to run.
	progressDots = regexp.MustCompile(`(?m)^@ previewing update.*\n`)
	halfYear     = regexp.MustCompile(`credentials-\d{4}h[12]`)
	lineEnd      = regexp.MustCompile(`(?m) +$`)
)

// wholePreview is what `pulumi preview` prints in CI. The resources, which come in the order in which the
// engine gets to them, are sorted, and each keeps only the last of the rows that it is given as messages arrive.
func wholePreview(t *testing.T, s *stacktest.Stack) string {
	command := s.Command(t.Context(), "pulumi", "preview", "--stack", s.Name, "--non-interactive", "--suppress-outputs")
	command.Dir = s.Project
	output, _ := command.CombinedOutput() // A refusal is a preview too.
	text := lineEnd.ReplaceAllString(halfYear.ReplaceAllString(progressDots.ReplaceAllString(string(output), ""), "credentials-PERIOD"), "")
	heading, rest, _ := strings.Cut(text, "\n\n")
	table, rest, found := strings.Cut(rest, "Diagnostics:\n")
	require.True(t, found, text)
	diagnostics, summary, _ := strings.Cut(rest, "Resources:\n")
	rows := map[string]string{}
	for row := range strings.Lines(table) {
		if fields := strings.Fields(row[min(4, len(row)):]); len(fields) > 1 {
			rows[fields[0]+" "+fields[1]] = row
		}
	}
	blocks := strings.Split(strings.TrimRight(diagnostics, "\n"), "\n\n")
	slices.Sort(blocks)
	var sorted strings.Builder
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		sorted.WriteString(rows[name])
	}
	return heading + "\n\n" + sorted.String() + "Diagnostics:\n" + strings.Join(blocks, "\n\n") + "\n\nResources:\n" + summary
}

func TestWhatAReviewerSees(t *testing.T) {
	t.Parallel()
	story := deployed(t, minimalStack("talos", 3, 2), "cluster.workers.web.fallbackTypes", "[cx33, cpx32]")

	story.then("ordinary edits", func(t *testing.T, s *stacktest.Stack) {
		for name, edit := range map[string][]string{
			"nothing":            {},
			"add-a-worker":       {"cluster.workers.web.count", "3"},
			"remove-a-worker":    {"cluster.workers.web.count", "1"},
			"rescale-a-pool":     {"cluster.workers.web.serverType", "cpx42"},
			"label-a-pool":       {"cluster.workers.web.labels", "{tier: web}"},
			"node-setting":       {"cluster.workers.web.talos.patches", `["machine: {sysctls: {vm.swappiness: '1'}}"]`, "addons.kubeletArgs", "{max-pods: '200'}"},
			"upgrade-kubernetes": {"cluster.kubernetesVersion", "v1.36.3"},
			"upgrade-talos":      {"cluster.talos.version", "v1.13.10"},
			"firewall":           {"network.allow", "[198.51.100.0/24]"},
			"add-an-ingress":     {"ingress", "{provider: traefik, loadBalancers: {main: {}}}"},
			"rotate":             {"cluster.credentials.generation", "2"},
			"refused-by-a-guard": {"cluster.controlPlanes.cp.location", "nbg1"},
			"refused-as-a-typo":  {"cluster.workers.web.cuont", "3"},
		} {
			t.Run(name, func(t *testing.T) {
				defer s.For(t).Set(edit...)()
				golden.Assert(t, "testdata/previews/"+name+".txt", []byte(wholePreview(t, s)))
			})
		}
	})

	story.then("a new server takes the first type in stock, and keeps it after a restock", func(t *testing.T, s *stacktest.Stack) {
		require.NoError(t, s.Cloud.SellOut("cpx22", "fsn1"))
		s.Set("cluster.workers.web.count", "3")
		golden.Assert(t, "testdata/previews/sold-out.txt", []byte(wholePreview(t, s)))
		// The provider tries again after this, by when the type that the run has chosen is gone too.
		s.Cloud.Fail(cloud.Fault{Method: "POST", Path: "/servers", Count: 1, Failure: cloud.RateLimited})
		asked, run := len(s.Cloud.Requests()), s.Begin("up")
		require.Eventually(t, func() bool {
			return slices.ContainsFunc(s.Cloud.Requests()[asked:], func(r cloud.Request) bool { return r.Method == "POST" && r.Path == "/servers" })
		}, time.Minute, 10*time.Millisecond)
		require.NoError(t, s.Cloud.SellOut("cx33", "fsn1"))
		assert.Contains(t, run.Wait().Output, "resource_unavailable")
		assert.Equal(t, []string{"create Server main-web-3"}, s.Up().Matching(" Server "))
		require.NoError(t, s.Cloud.Restock("cpx22", "fsn1"))
		allWell(t, s)
		assert.Contains(t, s.Preview("--replace", s.ServerURN("c-web-3")).Output, "Type: c-web-3 comes back as a cpx22 in place of a cpx32")
		s.Set("cluster.workers.web.count", "4")
		assert.NotContains(t, s.Up().Events.Disturbances(), "c-web-3 down")
		assert.Equal(t, []string{"cpx32", "cpx22"}, []string{s.Server("c-web-3").ServerType.Name, s.Server("c-web-4").ServerType.Name})
		s.Set("cluster.workers.web.fallbackTypes", "[cpx32, cax21]")
		s.Refused("cluster.workers.web.fallbackTypes", "architecture")
	})
}
