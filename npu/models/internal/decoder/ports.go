package decoder

import (
	"fmt"

	"npulab/npu"
)

func pastName(layer int, part string) string { return fmt.Sprintf("past.%d.%s", layer, part) }
func newName(layer int, part string) string  { return fmt.Sprintf("new.%d.%s", layer, part) }
func idleExpertsName(layer int) string       { return layerName(layer, "mlp.idle_experts") }

// PortRoles returns, by name, the role of each input and output that some step may have, if it has a role.
func (m *Model) PortRoles() map[string]npu.Role {
	roles := map[string]npu.Role{}
	for i := range m.layers {
		roles[idleExpertsName(i)] = npu.IdleExperts
		for _, p := range []part{keyPart, valuePart, keyPart.scales(), valuePart.scales()} {
			roles[pastName(i, p.name)], roles[newName(i, p.name)] = npu.KVCache, npu.KVCache
		}
	}
	return roles
}
