package addons

import (
	"cmp"
	"strings"

	"github.com/hk8s/hk8s/internal/config"
	"github.com/hk8s/hk8s/internal/helm"
)

// Download selects the manifests of a project that publishes no chart.
type Download struct {
	// Version is the exact release. Default: the one that hk8s pins.
	Version string `json:"version,omitempty" clean:"trim"`
	// Repository is a URL that has the release's files at vVERSION/FILE. Default: the project's releases on GitHub.
	Repository string `json:"repository,omitempty" clean:"trim"`
}

func (d Download) withDefaults(repository, version string) Download {
	return Download{Version: cmp.Or(d.Version, version), Repository: cmp.Or(d.Repository, repository)}
}

func (d Download) check(f *config.Faults, path string) {
	helm.CheckVersion(f, path+".version", d.Version)
	helm.CheckURL(f, path+".repository", d.Repository, "https", "http")
}

func (d Download) url(file string) string {
	return strings.TrimSuffix(d.Repository, "/") + "/v" + strings.TrimPrefix(d.Version, "v") + "/" + file
}
