package plan

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hk8s/hk8s/internal/config"
	"github.com/hk8s/hk8s/internal/infra/hetzner"
	"github.com/hk8s/hk8s/internal/state"
)

// CheckFirmware refuses a rescale after which a node would not boot. finished gives the input with
// which a pool's step last finished, or nil.
func (p Plan) CheckFirmware(servers []*hcloud.Server, finished func(Pool) *state.Pools) (warnings []string, _ error) {
	if !p.Traits().KeepsOneBootLoader {
		return nil, nil
	}
	var f config.Faults
	for _, pool := range p.Pools {
		path := pool.Path + ".serverType"
		for _, server := range servers {
			now, next := server.ServerType.Name, pool.TypeOf(server.Name)
			has, wanted := hetzner.FirmwareOf(now), hetzner.FirmwareOf(next)
			if !p.stays(pool, server) || sameFirmware(now, next) {
				continue
			}
			// Taking back a rescale that left the node dead returns it to what it booted with.
			if last := finished(pool); last != nil && last.Servers[server.Name] == strconv.FormatInt(server.ID, 10) &&
				sameFirmware(last.Pools[pool.Name].TypeOf(server.Name), next) {
				continue
			}
			if has != "" && wanted != "" {
				f.Add(path, "%s is a %s, which boots with %s, and %s boots with %s. Talos keeps only the boot loader that it first used, so the node would not start; %s",
					server.Name, now, has, next, wanted, useNewPool)
				break
			}
			warning := fmt.Sprintf("%s: hk8s does not know whether %s and %s have the same firmware, and Talos does not boot after a change between BIOS and UEFI. "+
				"If the first node stays down, take the edit back and use a new pool.", path, now, next)
			if !slices.Contains(warnings, warning) {
				warnings = append(warnings, warning)
			}
		}
	}
	return warnings, f.Err()
}

// stays reports whether a server is one of the pool's after the run.
func (p Plan) stays(pool Pool, server *hcloud.Server) bool {
	return hetzner.PoolOf(p.Name, server) == pool.Name && (pool.Autoscale != nil || slices.Contains(NodeNames(pool), server.Name))
}

func sameFirmware(a, b string) bool {
	return hetzner.Family(a) == hetzner.Family(b) || hetzner.FirmwareOf(a) != "" && hetzner.FirmwareOf(a) == hetzner.FirmwareOf(b)
}
