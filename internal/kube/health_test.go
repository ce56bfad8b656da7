package kube

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/internal/pki"
	"github.com/hk8s/hk8s/spec"
)

// cannedAPI answers reads with YAML by path, and takes any patch outside the namespace guarded.
func cannedAPI(t *testing.T, objects map[string]string) (_ *Client, patches map[string]string) {
	t.Helper()
	patches = map[string]string{}
	var mutex sync.Mutex
	routes := http.NewServeMux()
	for at, text := range objects {
		body, err := yaml.YAMLToJSON([]byte(text))
		require.NoError(t, err)
		routes.HandleFunc("GET "+at, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write(body)
		})
	}
	routes.Handle("GET /", http.NotFoundHandler())
	routes.HandleFunc("PATCH /apis/apps/v1/namespaces/guarded/", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	routes.HandleFunc("PATCH /", func(_ http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		mutex.Lock()
		defer mutex.Unlock()
		patches[request.URL.Path] = string(body)
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	typed, err := typedcorev1.NewForConfig(&rest.Config{Host: server.URL, QPS: -1})
	require.NoError(t, err)
	client := New(pki.Credentials{}, nil, []machine.Machine{{}})
	client.clients.Store(int64(0), typed)
	return client, patches
}

func TestTheLastBackup(t *testing.T) {
	snapshots := &spec.SnapshotNeeds{Schedule: "@daily", SecretName: "s3"}
	const metadata = "metadata: {name: a, creationTimestamp: '2026-01-01T00:00:00Z'}"
	set, _ := cannedAPI(t, map[string]string{
		"/apis/batch/v1/namespaces/kube-system/cronjobs/etcd-backup": "{" + metadata + ", spec: {schedule: '@daily'}, status: {lastSuccessfulTime: '2026-01-03T00:00:00Z'}}",
		"/api/v1/namespaces/kube-system/secrets/s3":                  metadata,
		"/apis/k3s.cattle.io/v1/etcdsnapshotfiles": `items:
- {spec: {s3: {}}, status: {readyToUse: true, creationTime: '2026-01-03T00:00:00Z'}}
- {spec: {s3: {}}, status: {readyToUse: true, creationTime: '2026-01-02T00:00:00Z'}}
- {spec: {s3: {}}, status: {readyToUse: false, creationTime: '2026-01-04T00:00:00Z'}}
- {spec: {}, status: {readyToUse: true, creationTime: '2026-01-05T00:00:00Z'}}`,
	})
	unset, _ := cannedAPI(t, nil)
	for _, needs := range []*spec.SnapshotNeeds{nil, snapshots} {
		backup, err := set.Backup(t.Context(), needs)
		require.NoError(t, err)
		assert.Equal(t, []string{"@daily", "2026-01-01", "2026-01-03"},
			[]string{backup.Schedule, backup.Configured.UTC().Format(time.DateOnly), backup.Last.UTC().Format(time.DateOnly)})
		backup, err = unset.Backup(t.Context(), needs)
		assert.NoError(t, err)
		assert.Nil(t, backup)
	}
}

func TestWhichReplicasAreHealthy(t *testing.T) {
	client, _ := cannedAPI(t, map[string]string{"/apis/longhorn.io/v1beta2/replicas": `items:
- spec: {volumeName: v, nodeID: a, healthyAt: then}
- spec: {volumeName: v, nodeID: failed, healthyAt: then, failedAt: later}
- spec: {volumeName: v, nodeID: rebuilding}`})
	replicas, err := client.Replicas(t.Context())
	assert.NoError(t, err)
	assert.Equal(t, []machine.Replica{{Volume: "v", Node: "a", Healthy: true}, {Volume: "v", Node: "failed"}, {Volume: "v", Node: "rebuilding"}}, replicas)

	client, _ = cannedAPI(t, nil)
	replicas, err = client.Replicas(t.Context())
	assert.NoError(t, err, "without Longhorn")
	assert.Empty(t, replicas)
}
