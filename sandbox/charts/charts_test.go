package charts

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

func get(t *testing.T, handler http.Handler, location string, status int) []byte {
	t.Helper()
	response := httptest.NewRecorder()
	request := httptest.NewRequest(http.MethodGet, location, nil)
	handler.ServeHTTP(response, request)
	require.Equal(t, status, response.Code, location)
	assert.Contains(t, Hosts(), request.URL.Hostname())
	return response.Body.Bytes()
}

func unpack(t *testing.T, archive []byte) chart {
	location := filepath.Join(t.TempDir(), "chart.tgz")
	require.NoError(t, os.WriteFile(location, archive, 0o600))
	files, err := readArchive(location)
	require.NoError(t, err)
	return files
}

// pull gets a chart as Helm does.
func pull(t *testing.T, handler http.Handler, l listing, version string) chart {
	if repository, ok := strings.CutPrefix(l.repository, registry); ok {
		base := "https://" + registry + "/v2" + repository + "/" + l.name
		var manifest struct{ Layers []blob }
		require.NoError(t, json.Unmarshal(get(t, handler, base+"/manifests/"+version, http.StatusOK), &manifest))
		layer := get(t, handler, base+"/blobs/"+manifest.Layers[0].Digest, http.StatusOK)
		assert.Equal(t, manifest.Layers[0].Digest, newBlob("", layer).Digest)
		return unpack(t, layer)
	}
	var index struct {
		Entries map[string][]struct {
			Version string
			URLs    []string
		}
	}
	require.NoError(t, yaml.Unmarshal(get(t, handler, "https://"+l.repository+"/index.yaml", http.StatusOK), &index))
	for _, entry := range index.Entries[l.name] {
		if entry.Version == version {
			return unpack(t, get(t, handler, entry.URLs[0], http.StatusOK))
		}
	}
	require.Fail(t, "not in the index", "%s %s", l.name, version)
	return nil
}

func TestServesEveryListingAndNothingElse(t *testing.T) {
	handler, err := Handler("")
	require.NoError(t, err)
	for _, l := range listings() {
		for _, version := range l.versions {
			files := pull(t, handler, l, version)
			assert.Contains(t, string(files[chartFile]), "version: "+version)
			assert.NotEmpty(t, files["templates/objects.yaml"])
		}
	}
	assert.Contains(t, string(get(t, handler, "https://github.com:443/rancher/system-upgrade-controller/releases/download/v0.20.1/crd.yaml", http.StatusOK)), "kind: Plan")
	for _, location := range []string{
		"https://helm.cilium.io/cilium-9.9.9.tgz",
		"https://charts.longhorn.io/cilium-1.20.2.tgz",
		"https://ghcr.io/v2/siderolabs/charts/talos-cloud-controller-manager/manifests/9.9.9",
		"https://github.com/kubernetes-sigs/gateway-api/releases/download/v9.9.9/standard-install.yaml",
	} {
		get(t, handler, location, http.StatusNotFound)
	}
}

func TestServesRealChartsUnderTheVersionAskedFor(t *testing.T) {
	dir := t.TempDir()
	archive, err := chart{chartFile: []byte("{name: cilium, version: 1.19.6}"), "values.yaml": []byte("from: archive")}.pack("cilium")
	require.NoError(t, err)
	for name, content := range map[string]string{
		"any.tgz":                           string(archive),
		"folder/Chart.yaml":                 "{name: cilium, version: 1.20.0}",
		"folder/.helmignore":                "# not for the cluster\ncrds/kustomization.yaml\ntests/\n",
		"folder/crds/kustomization.yaml":    "kind: Kustomization",
		"folder/tests/a.yaml":               "a: b",
		"folder/values.yaml":                "from: folder",
		"gateway-api/standard-install.yaml": "real",
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	handler, err := Handler(dir)
	require.NoError(t, err)
	for version, want := range map[string]string{"1.19.6": "from: archive", "1.20.0": "from: folder", "1.20.2": "from: folder"} {
		files := pull(t, handler, listings()[0], version)
		assert.Equal(t, want, string(files["values.yaml"]))
		assert.NotContains(t, files, "crds/kustomization.yaml")
		assert.NotContains(t, files, "tests/a.yaml")
		assert.Contains(t, string(files[chartFile]), "version: "+version)
	}
	assert.Equal(t, "real", string(get(t, handler, "https://github.com/kubernetes-sigs/gateway-api/releases/download/v1.6.1/standard-install.yaml", http.StatusOK)))

	_, err = Handler(filepath.Join(dir, "missing"))
	assert.ErrorContains(t, err, "reading the real charts")
}
