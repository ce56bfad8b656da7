package config_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hk8s/hk8s/internal/config"
	"github.com/hk8s/hk8s/spec"
)

type pool struct {
	Count  *int              `json:"count,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
}

type settings struct {
	spec.Chart
	Distribution spec.Distribution `json:"distribution,omitempty"`
	Location     string            `json:"location,omitempty" clean:"lower"`
	Note         string            `json:"note,omitempty"`
	Token        spec.Secret       `json:"token,omitempty"`
	Enabled      *bool             `json:"enabled,omitempty"`
	Budget       float64           `json:"budget,omitempty"`
	Allow        []string          `json:"allow,omitempty" clean:"trim"`
	Pools        map[string]pool   `json:"pools,omitempty"`
	Spares       []pool            `json:"spares,omitempty"`
}

func decode(text string, sensitive bool) (settings, error) {
	var f config.Faults
	var s settings
	config.Decode(&f, "top", text, sensitive, &s)
	return s, f.Err()
}

func TestDecode(t *testing.T) {
	for given, want := range map[string]settings{
		``:                               {},
		`{"enabled":null,"pools":null}`:  {},
		`{"distribution":" Talos "}`:     {Distribution: spec.Talos},
		`{"location":" FSN1\u00a0"}`:     {Location: "fsn1"},
		`{"version":" V1 "}`:             {Chart: spec.Chart{Version: "V1"}},
		`{"note":" Zoë 東京\r\n"}`:         {Note: " Zoë 東京\r\n"},
		`{"note":"2026-01-02"}`:          {Note: "2026-01-02"},
		`{"note":12345678901234567890}`:  {Note: "12345678901234567890"},
		`{"enabled":"Yes"}`:              {Enabled: new(true)},
		`{"enabled":"off"}`:              {Enabled: new(false)},
		`{"enabled":false}`:              {Enabled: new(false)},
		`{"budget":"49.90"}`:             {Budget: 49.9},
		`{"budget":50}`:                  {Budget: 50},
		`{"allow":" auto"}`:              {Allow: []string{"auto"}},
		`{"pools":{"a":null}}`:           {Pools: map[string]pool{"a": {}}},
		`{"pools":{"a":{"count":0}}}`:    {Pools: map[string]pool{"a": {Count: new(0)}}},
		`{"pools":{"a":{"count":" 3"}}}`: {Pools: map[string]pool{"a": {Count: new(3)}}},
		`{"spares":[{"count":"010"}]}`:   {Spares: []pool{{Count: new(10)}}},

		`{"spares":[{"labels":{"a":true,"b":443,"c":null}}]}`: {Spares: []pool{{Labels: map[string]string{"a": "true", "b": "443", "c": ""}}}},
		`{"values":{"a":[1,1.5,"1",null]}}`:                   {Chart: spec.Chart{Values: map[string]any{"a": []any{1, 1.5, "1", nil}}}},
	} {
		got, err := decode(given, false)
		assert.NoError(t, err, given)
		assert.Equal(t, want, got, given)
	}
}

func TestDecodeFaults(t *testing.T) {
	for given, want := range map[string]string{
		`talos`:                         `top: must be a map of settings, not text`,
		`{}}`:                           `top: must be a map of settings, not text`,
		`[]`:                            `top: must be a map, not a list; its keys are version, repository, values, distribution,`,
		`{"locaton":"fsn1"}`:            `top.locaton: unknown key; did you mean "location"?`,
		`{"Location":"fsn1"}`:           `top.Location: unknown key; did you mean "location"?`,
		`{"versiom":null}`:              `top.versiom: unknown key; did you mean "version"?`,
		`{"Sensitive":true}`:            `top.Sensitive: unknown key; the keys here are`,
		`{"pools":{"a.b":{"cuont":1}}}`: `top.pools["a.b"].cuont: unknown key; did you mean "count"? the keys here are count, labels`,
		`{"spares":[{},{"lables":{}}]}`: `top.spares[1].lables: unknown key; did you mean "labels"?`,
		`{"version":1.3}`:               `top.version: YAML read this as a number, which drops trailing zeros (1.30 becomes 1.3); put it in quotes`,
		`{"note":"2026-01-02 00:00:00 +0000 UTC"}`: `top.note: YAML read this as a date`,
		`{"note":["a"]}`:                           `top.note: must be text, not a list`,
		`{"enabled":"maybe"}`:                      `top.enabled: must be true or false, not "maybe"`,
		`{"enabled":{}}`:                           `top.enabled: must be true or false, not a map`,
		`{"budget":"49,90"}`:                       `top.budget: must be a number such as 49.90, not "49,90"`,
		`{"budget":"NaN"}`:                         `top.budget: must be a number`,
		`{"budget":"null"}`:                        `top.budget: must be a number`,
		`{"allow":["a",null]}`:                     `top.allow[1]: is empty`,
		`{"pools":[{}]}`:                           `top.pools: must be a map, not a list`,
		`{"pools":{"a":{"count":2.5}}}`:            `top.pools.a.count: must be a whole number, not 2.5`,
		`{"pools":{"a":{"count":""}}}`:             `top.pools.a.count: must be a whole number, not ""`,
		`{"spares":{"count":9223372036854775808}}`: `top.spares[0].count: must be a whole number`,
	} {
		_, err := decode(given, false)
		assert.ErrorContains(t, err, want, given)
	}
}

func TestDecodeKeepsWhatItCanRead(t *testing.T) {
	got, err := decode(`{"budget":"x","enabled":"x","location":"fsn1","zzz":1}`, false)
	require.Error(t, err)
	assert.Len(t, strings.Split(err.Error(), "\n"), 3)
	assert.Equal(t, "fsn1", got.Location)
}

func TestDecodeRefusesTooMuch(t *testing.T) {
	_, err := decode(`{"note":"`+strings.Repeat("x", config.MaxBytes)+`"}`, false)
	assert.EqualError(t, err, "top: is 8388619 bytes long; the limit is 8388608")
}

func TestDecodeShowsNoSecret(t *testing.T) {
	for given, sensitive := range map[string]bool{
		`{"enabled":"x7777"}`: true, `{"budget":"x7777"}`: true, `{"spares":[{"count":"x7777"}]}`: true, `{"note":7777.5}`: true,
		// These were not stored as secrets, and may still be some.
		`x7777`: false, `"x7777"`: false, `{"token":7777.5}`: false, `{"token":["x7777"]}`: false, `{"pools":{"a":"x7777"}}`: false, `{"tokn":"x7777"}`: false,
	} {
		got, err := decode(given, sensitive)
		require.Error(t, err, given)
		assert.NotContains(t, err.Error(), "7777", given)
		assert.Equal(t, sensitive, got.Sensitive, given)
	}
}

// FuzzDecode checks that what decodes without a fault means the same when it is written out again.
func FuzzDecode(f *testing.F) {
	f.Add(`{"distribution":"K3S","location":" FSN1","enabled":"yes","budget":"1e2","allow":"auto","token":7}`)
	f.Add(`{"pools":{"a":{"count":"3","labels":{"a":true}}},"spares":[{}],"values":{"a":[1,1.5,null,{}]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		first, err := decode(text, false)
		if err != nil {
			return
		}
		written, err := json.Marshal(first)
		require.NoError(t, err)
		second, err := decode(string(written), false)
		require.NoError(t, err)
		again, err := json.Marshal(second)
		require.NoError(t, err)
		require.JSONEq(t, string(written), string(again))
	})
}
