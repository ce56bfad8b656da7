package charts

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

const chartFile = "Chart.yaml"

// chart is a chart's files by their path within it.
type chart map[string][]byte

// source is where charts come from.
type source struct {
	dir string
	// real holds the folder's charts by name and version.
	real map[string]map[string]chart
}

func openSource(dir string) (source, error) {
	s := source{dir: dir, real: map[string]map[string]chart{}}
	if dir == "" {
		return s, nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return s, fmt.Errorf("reading the real charts: %w", err)
	}
	for _, entry := range entries {
		location := filepath.Join(dir, entry.Name())
		var files chart
		if strings.HasSuffix(location, ".tgz") {
			files, err = readArchive(location)
		} else if _, missing := os.Stat(filepath.Join(location, chartFile)); missing == nil {
			files, err = readFolder(os.DirFS(location))
		} else {
			continue
		}
		var about struct{ Name, Version string }
		if err = errors.Join(err, yaml.Unmarshal(files[chartFile], &about)); err != nil {
			return s, fmt.Errorf("reading the chart %s: %w", location, err)
		}
		if s.real[about.Name] == nil {
			s.real[about.Name] = map[string]chart{}
		}
		s.real[about.Name][about.Version] = files
	}
	return s, nil
}

// Archive gives the .tgz that Handler would serve for a chart.
func Archive(realChartsDir, name, version string) ([]byte, error) {
	s, err := openSource(realChartsDir)
	if err != nil {
		return nil, err
	}
	return s.archive(name, version)
}

// archive packs a chart as the given version.
func (s source) archive(name, version string) ([]byte, error) {
	files, err := s.find(name, version)
	if err != nil {
		return nil, err
	}
	about := map[string]any{"apiVersion": "v2", "name": name}
	if err := yaml.Unmarshal(files[chartFile], &about); err != nil {
		return nil, err
	}
	about["version"] = version
	if about["appVersion"] == "v0.0.0" { // cert-manager's source leaves it to the release tool
		about["appVersion"] = version
	}
	files = maps.Clone(files)
	if files[chartFile], err = yaml.Marshal(about); err != nil {
		return nil, err
	}
	return files.pack(name)
}

func (s source) find(name, version string) (chart, error) {
	if files, ok := s.real[name][version]; ok {
		return files, nil
	}
	if versions := slices.Sorted(maps.Keys(s.real[name])); len(versions) > 0 {
		last := versions[len(versions)-1]
		notice("%s has no %s %s; serving its %s under that number", s.dir, name, version, last)
		return s.real[name][last], nil
	}
	if s.dir != "" {
		notice("%s has no chart %s; serving the stand-in", s.dir, name)
	}
	folder, err := fs.Sub(standIns, path.Join("standins", name))
	if err != nil {
		return nil, err
	}
	files, err := readFolder(folder)
	if err != nil {
		return nil, err
	}
	files["templates/_helpers.tpl"], err = standIns.ReadFile("standins/helpers.tpl")
	return files, err
}

// readFolder reads a chart's source, without what `helm package` would leave out.
func readFolder(folder fs.FS) (chart, error) {
	rules, _ := fs.ReadFile(folder, ".helmignore") // a chart need not have one
	files := chart{}
	return files, fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		switch skip := name != "." && ignored(string(rules), name); {
		case err != nil:
			return err
		case skip && entry.IsDir():
			return fs.SkipDir
		case !skip && !entry.IsDir():
			files[name], err = fs.ReadFile(folder, name)
		}
		return err
	})
}

// ignored applies .helmignore's patterns: to the whole path if they have a slash, or else to its last part.
func ignored(rules, name string) bool {
	for rule := range strings.Lines(rules) {
		rule, subject := strings.TrimSuffix(strings.TrimSpace(rule), "/"), name
		if !strings.Contains(rule, "/") {
			subject = path.Base(name)
		}
		if matches, _ := path.Match(strings.TrimPrefix(rule, "/"), subject); matches {
			return true
		}
	}
	return false
}

func readArchive(location string) (chart, error) {
	packed, err := os.ReadFile(location)
	if err != nil {
		return nil, err
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	files := chart{}
	for archive := tar.NewReader(unzipped); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		} else if err != nil {
			return nil, err
		}
		if _, name, _ := strings.Cut(header.Name, "/"); header.Typeflag == tar.TypeReg {
			if files[name], err = io.ReadAll(archive); err != nil {
				return nil, err
			}
		}
	}
}

func (c chart) pack(name string) ([]byte, error) {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipped)
	for _, file := range slices.Sorted(maps.Keys(c)) {
		if err := archive.WriteHeader(&tar.Header{Name: path.Join(name, file), Mode: 0o644, Size: int64(len(c[file]))}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(c[file]); err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), zipped.Close())
	return packed.Bytes(), err
}
