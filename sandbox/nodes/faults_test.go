package nodes_test

import (
	"context"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAPowerCycleCuresOnlyAFrozenServer(t *testing.T) {
	r := newUbuntuRig(t)
	machine := r.ubuntu("box", true, "true").Machine
	act := func(actions ...func(context.Context, *hcloud.Server) (*hcloud.Action, *hcloud.Response, error)) {
		for _, start := range actions {
			action, _, err := start(r.ctx, &hcloud.Server{ID: machine.ID})
			require.NoError(t, err)
			require.NoError(t, r.api.Action.WaitFor(r.ctx, action))
		}
	}
	servers := &r.api.Server
	for name, cure := range map[string]func(){
		"reset":       func() { act(servers.Reset) },
		"power cycle": func() { act(servers.Poweroff, servers.Poweron) },
		"revive":      func() { require.NoError(t, r.Revive("box")) },
	} {
		boots := r.state("box").Boots
		require.NoError(t, r.Freeze("box"))
		act(servers.Shutdown, servers.Poweron)
		assert.False(t, r.state("box").Running, "before the %s", name)
		cure()
		r.login(machine, "root").run("true")
		assert.Equal(t, boots+1, r.state("box").Boots, name)
	}

	require.NoError(t, r.Hang("box"))
	act(servers.Reset, servers.Poweroff, servers.Poweron)
	assert.False(t, r.state("box").Running)
	assert.Error(t, r.Freeze("nobody"))
}
