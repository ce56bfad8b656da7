package network

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWhatAFirewallGainsAndLoses(t *testing.T) {
	const a, b = "192.0.2.1/32", "192.0.2.2/32"
	in := func(port string, sources ...string) Rule {
		return Rule{Direction: In, Protocol: "tcp", Port: port, Sources: sources}
	}
	described, udp := in("22", a), in("22", a)
	described.Description, udp.Protocol = "the\n office", "udp"
	for name, c := range map[string]struct {
		old, now []Rule
		want     []string
	}{
		"moved":       {[]Rule{in("22", a, b), in("80", a)}, []Rule{in("80", a), in("22", b, a)}, nil},
		"merged":      {[]Rule{in("22", a), in("22", b)}, []Rule{in("22", a, b)}, nil},
		"described":   {[]Rule{in("22", a)}, []Rule{described}, nil},
		"added":       {nil, []Rule{in("22", b, a)}, []string{"gains tcp port 22 in from " + a + ", " + b}},
		"removed":     {[]Rule{described}, nil, []string{"loses tcp port 22 in from " + a + " (the office)"}},
		"one address": {[]Rule{in("22", a, b)}, []Rule{in("22", a)}, []string{"loses tcp port 22 in from " + b}},
		"a port":      {[]Rule{in("22", a)}, []Rule{in("23", a)}, []string{"gains tcp port 23 in from " + a, "loses tcp port 22 in from " + a}},
		"a protocol":  {[]Rule{in("22", a)}, []Rule{in("22", a), udp}, []string{"gains udp port 22 in from " + a}},
		"a direction": {
			[]Rule{{Direction: In, Protocol: "icmp", Sources: []string{a}}}, []Rule{{Direction: Out, Protocol: "icmp", Destinations: []string{a}}},
			[]string{"gains icmp out to " + a, "loses icmp in from " + a},
		},
	} {
		for i, change := range c.want {
			c.want[i] = "Firewall: shop " + change + "."
		}
		assert.Equal(t, c.want, ruleChanges("shop", c.old, c.now), name)
	}
}
