package kube

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhatARotationRestarts(t *testing.T) {
	const token = "volumes: [{projected: {sources: [{serviceAccountToken: {}}]}}]"
	client, patches := cannedAPI(t, map[string]string{
		"/api/v1/secrets": `items:
- metadata: {namespace: a, name: old, annotations: {hk8s/restarted-for: one}}
- metadata: {namespace: a, name: done, annotations: {hk8s/restarted-for: two}}
- {metadata: {namespace: a, name: fixed}, immutable: true}`,
		"/api/v1/pods": `items:
- {metadata: {namespace: a, name: bare}, spec: {` + token + `}}
- {metadata: {namespace: a, name: tokenless}}
- {metadata: {namespace: a, name: job, ownerReferences: [{kind: Job, name: job, controller: true}]}, spec: {` + token + `}}
- {metadata: {namespace: a, name: rollout, ownerReferences: [{kind: ReplicaSet, name: r, controller: true}]}, spec: {` + token + `}}
- {metadata: {namespace: a, name: deployed, labels: {pod-template-hash: x}, ownerReferences: [{kind: ReplicaSet, name: d, controller: true}]}, spec: {` + token + `}}
- {metadata: {namespace: a, name: owned, ownerReferences: [{kind: DaemonSet, name: agent, controller: true}]}, spec: {` + token + `}}`,
		"/apis/apps/v1/daemonsets": "items: [metadata: {namespace: a, name: agent}]",
		"/apis/apps/v1/deployments": `items:
- {metadata: {namespace: a, name: tokenless}, spec: {template: {spec: {automountServiceAccountToken: false}}}}
- {metadata: {namespace: a, name: projected}, spec: {template: {spec: {automountServiceAccountToken: false, ` + token + `}}}}
- {metadata: {namespace: a, name: paused}, spec: {paused: true}}
- {metadata: {namespace: guarded, name: web}}`,
		"/apis/apps/v1/statefulsets": "items: [{metadata: {namespace: a, name: db}, spec: {updateStrategy: {type: OnDelete}}}]",
	})
	others, err := client.RestartAPIClients(t.Context(), "two")
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{"the users of the immutable Secret a/fixed", "a/deployments/paused", "guarded/deployments/web", "a/statefulsets/db",
		"a/pods/bare", "a/pods/job", "a/pods/rollout"}, others)
	const marked = `"metadata":{"annotations":{"hk8s/restarted-for":"two"}}`
	assert.Equal(t, map[string]string{
		"/api/v1/namespaces/a/secrets/old":                 `{"data":{"token":null},` + marked + `}`,
		"/apis/apps/v1/namespaces/a/daemonsets/agent":      `{"spec":{"template":{` + marked + `}}}`,
		"/apis/apps/v1/namespaces/a/deployments/projected": `{"spec":{"template":{` + marked + `}}}`,
	}, patches)
}

func TestTheStepsThatARestartHasLeft(t *testing.T) {
	for _, c := range []struct {
		resource, reason, status string
		want                     int
	}{
		{"deployments", "two", "observedGeneration: 2, replicas: 2, updatedReplicas: 2, availableReplicas: 2", 0},
		{"deployments", "two", "observedGeneration: 1, replicas: 2, updatedReplicas: 2, availableReplicas: 2", 5},
		{"deployments", "two", "observedGeneration: 2, replicas: 3, updatedReplicas: 2, availableReplicas: 3", 1},
		{"deployments", "one", "observedGeneration: 1", 0},
		{"statefulsets", "two", "observedGeneration: 2, replicas: 2, updatedReplicas: 1, availableReplicas: 1", 2},
		{"daemonsets", "two", "observedGeneration: 2, desiredNumberScheduled: 3, updatedNumberScheduled: 3, numberAvailable: 3", 0},
		{"daemonsets", "two", "observedGeneration: 2, desiredNumberScheduled: 3, updatedNumberScheduled: 1, numberAvailable: 2", 3},
	} {
		client, _ := cannedAPI(t, map[string]string{"/apis/apps/v1/" + c.resource: `items:
- metadata: {namespace: a, name: b, generation: 2}
  spec: {replicas: 2, template: {metadata: {annotations: {hk8s/restarted-for: ` + c.reason + `}}}}
  status: {` + c.status + `}`})
		behind, err := client.Restarting(t.Context(), "two")
		assert.NoError(t, err)
		assert.Len(t, behind, c.want, c)
	}
}
