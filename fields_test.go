package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/hk8s/hk8s/internal/config"
	"github.com/hk8s/hk8s/internal/stackfile"
	"github.com/hk8s/hk8s/sandbox/cloud"
	"github.com/hk8s/hk8s/sandbox/proxy"
)

// engine is as much of one as a diff needs: it keeps what a Stash first held, and drops what is ignored.
type engine struct {
	mutex   sync.Mutex
	stashed map[string]resource.PropertyValue
	inputs  map[string]string
}

func (*engine) Call(pulumi.MockCallArgs) (resource.PropertyMap, error) { return nil, nil }

func (e *engine) NewResource(args pulumi.MockResourceArgs) (string, resource.PropertyMap, error) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	key, inputs, outputs := args.TypeToken+" "+args.Name, args.Inputs.Copy(), args.Inputs.Copy()
	for _, ignored := range args.RegisterRPC.GetIgnoreChanges() {
		delete(inputs, resource.PropertyKey(ignored))
	}
	e.inputs[key] = fmt.Sprint(inputs.MapRepl(nil, func(v resource.PropertyValue) (any, bool) {
		if v.IsSecret() {
			return v.SecretValue().Element.String(), true
		}
		return nil, false
	}), args.RegisterRPC.GetProtect())

	if _, stored := e.stashed[key]; !stored {
		e.stashed[key] = args.Inputs["input"]
	}
	maps.Copy(outputs, resource.NewPropertyMapFromMap(map[string]any{
		"ipv4Address": "203.0.113.1", "ipv6Address": "2001:db8::1", "ipv4": "203.0.113.2", "ipv6": "2001:db8::2",
		"ipAddress": "203.0.113.3", "ip": "10.0.88.1", "networks": []any{map[string]any{"ip": fmt.Sprint("10.0.64.", args.Name[len(args.Name)-1])}},
	}))
	outputs["output"] = e.stashed[key]
	return "1", outputs, nil
}

// deploy runs the program on a stack file's config, and returns every resource's inputs.
func (e *engine) deploy(t *testing.T, stack map[string]any) (map[string]string, error) {
	values := map[string]string{}
	for key, value := range stack {
		text, err := json.Marshal(value)
		require.NoError(t, err)
		values[stackfile.Namespace+key] = string(text)
	}
	text, err := json.Marshal(values)
	require.NoError(t, err)
	t.Setenv(pulumi.EnvConfig, string(text))
	e.inputs = map[string]string{}
	err = pulumi.RunErr(func(ctx *pulumi.Context) error {
		if err := run(ctx); err != nil {
			return err
		}
		// An output is part of the plan too.
		_, err := pulumi.NewStash(ctx, "outputs", &pulumi.StashArgs{Input: pulumi.Map(ctx.GetCurrentExportMap())})
		return err
	}, pulumi.WithMocks("hk8s", "shop", e))
	return e.inputs, err
}

// leaf is one key of the stack file. In its path, * stands for any entry of a map or list.
type leaf struct {
	path []string
	kind reflect.Type
}

func leaves(path []string, t reflect.Type) []leaf {
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return leaves(path, t.Elem())
	case (kind == reflect.Map || kind == reflect.Slice) && t.Elem().Kind() == reflect.Struct:
		return leaves(append(slices.Clone(path), "*"), t.Elem())
	case kind != reflect.Struct:
		return []leaf{{path, t}}
	}
	var all []leaf
	for _, field := range config.Fields(t) {
		all = append(all, leaves(append(slices.Clone(path), field.Key), field.Type)...)
	}
	return all
}

// with gives copies of a tree that have value at path, one for each entry that a * stands for.
func with(tree any, path []string, value any) (copies []any) {
	if len(path) == 0 {
		return []any{value}
	}
	if list, isList := tree.([]any); isList {
		for _, changed := range with(list[0], path[1:], value) {
			copies = append(copies, append([]any{changed}, list[1:]...))
		}
		return copies
	}
	branches, _ := tree.(map[string]any)
	keys := path[:1]
	if path[0] == "*" {
		keys = slices.Sorted(maps.Keys(branches))
	}
	for _, key := range keys {
		for _, changed := range with(branches[key], path[1:], value) {
			edited := map[string]any{}
			maps.Copy(edited, branches)
			edited[key] = changed
			copies = append(copies, edited)
		}
	}
	return copies
}

// fields is testdata/fields.yaml.
type fields struct {
	Stacks    []map[string]any
	Values    map[string]any
	GuardOnly map[string]string `json:"guardOnly"`
	Exempt    map[string]string
}

// candidates are the values to try: the file's for the longest end of the path that it has, or any of the type.
func (f fields) candidates(l leaf) []any {
	for i := range l.path {
		if value, ok := f.Values[strings.Join(l.path[i:], ".")]; ok {
			return []any{value}
		}
	}
	if enum, ok := reflect.Zero(l.kind).Interface().(config.Enum); ok {
		var choices []any
		for _, choice := range enum.Choices() {
			choices = append(choices, choice)
		}
		return choices
	}
	return map[reflect.Kind][]any{
		reflect.Bool: {true, false}, reflect.Int: {2, 4}, reflect.String: {"other"}, reflect.Slice: {[]any{"other"}}, reflect.Map: {map[string]any{"other": "1"}},
	}[l.kind.Kind()]
}

var guard = regexp.MustCompile(`Stash main-(network-guard|cluster-guard|data|dataplane|addresses)$`)

// S37: an edit that is valid and yet changes no resource's inputs would be dropped on the floor.
func TestEveryKeyOfTheStackFileChangesThePlan(t *testing.T) {
	if testing.Short() {
		t.Skip("runs the program some hundred times")
	}
	text, err := os.ReadFile("testdata/fields.yaml")
	require.NoError(t, err)
	var f fields
	require.NoError(t, yaml.Unmarshal(text, &f))

	hetzner, err := cloud.New(cloud.Config{})
	require.NoError(t, err)
	defer hetzner.Close()
	t.Setenv("HCLOUD_TOKEN", cloud.Token)
	t.Setenv("HCLOUD_ENDPOINT", hetzner.Endpoint())
	web, err := proxy.New(proxy.Config{})
	require.NoError(t, err)
	defer web.Close()
	// Downloads stay in this process.
	direct := http.DefaultTransport.(*http.Transport).Clone()
	direct.Proxy = nil
	direct.RegisterProtocol("https", web)
	http.DefaultTransport = direct

	e := &engine{}
	var stashes []map[string]resource.PropertyValue
	var baselines []map[string]string
	for _, stack := range f.Stacks {
		e.stashed = map[string]resource.PropertyValue{}
		baseline, err := e.deploy(t, stack)
		require.NoError(t, err)
		again, _ := e.deploy(t, stack)
		require.Equal(t, baseline, again, "a plan that differs by itself would pass everything")
		stashes, baselines = append(stashes, e.stashed), append(baselines, baseline)
	}

	// changes reports whether some valid edit of a key changes a resource, which is a guard only if that is allowed.
	changes := func(l leaf, guardOnly bool) (found bool, refusal error) {
		for i, stack := range f.Stacks {
			for _, value := range f.candidates(l) {
				for _, edited := range with(stack, l.path, value) {
					e.stashed = maps.Clone(stashes[i])
					inputs, err := e.deploy(t, edited.(map[string]any))
					if err != nil {
						refusal = cmp.Or(refusal, err)
						continue
					}
					keys := slices.Concat(slices.Collect(maps.Keys(inputs)), slices.Collect(maps.Keys(baselines[i])))
					if slices.ContainsFunc(keys, func(key string) bool {
						return inputs[key] != baselines[i][key] && (guardOnly || !guard.MatchString(key))
					}) {
						return true, nil
					}
				}
			}
		}
		return false, refusal
	}
	all := leaves(nil, reflect.TypeFor[stackfile.File]())
	require.Greater(t, len(all), 200)
	for _, l := range all {
		if path := strings.Join(l.path, "."); f.Exempt[path] == "" {
			found, refusal := changes(l, f.GuardOnly[path] != "")
			assert.True(t, found, "no edit of %s changes the plan; %v", path, refusal)
		}
	}
}
