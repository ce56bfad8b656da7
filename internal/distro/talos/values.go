package talos

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"slices"

	machineconfig "github.com/siderolabs/talos/pkg/machinery/config"
	"go.yaml.in/yaml/v3"
)

// values are a config's scalars and lists by path, such as machine.kubelet.image or LinkConfig/eth1.mtu.
// Each further document also has its own path.
type values map[string]any

func valuesOf(provider machineconfig.Provider) (values, error) {
	text, err := encode(provider)
	if err != nil {
		return nil, err
	}
	return parseValues(text)
}

func parseValues(text []byte) (values, error) {
	all, decoder := values{}, yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document object
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, errors.New("the Talos config is not YAML") // The parser would quote it.
		}
		path, _ := document["kind"].(string)
		if name, named := document["name"].(string); named {
			path += "/" + name
		}
		delete(document, "apiVersion")
		delete(document, "kind")
		delete(document, "name")
		if path != "" {
			all[path] = true
		}
		all.add(path, document)
	}
}

func (v values) add(path string, value any) {
	fields, nested := value.(object)
	if !nested {
		v[path] = value
		return
	}
	if path != "" {
		path += "."
	}
	for key, field := range fields {
		v.add(path+key, field)
	}
}

// changed lists the paths that differ in next, in order.
func (v values) changed(next values) (paths []string) {
	for _, side := range []values{v, next} {
		for path := range side {
			if !reflect.DeepEqual(v[path], next[path]) {
				paths = append(paths, path)
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// items is nil for a value that is no list.
func items(value any) []any {
	list, _ := value.([]any)
	return list
}

// loses reports whether a list has an item that the next lacks.
func loses(list, next any) bool {
	return slices.ContainsFunc(items(list), func(item any) bool {
		return !slices.ContainsFunc(items(next), func(other any) bool { return reflect.DeepEqual(item, other) })
	})
}
