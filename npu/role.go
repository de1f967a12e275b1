package npu

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"npulab/internal/spell"
)

// Role says what an operator, an input or an output is for. Reports group costs by it.
type Role string

// The roles in a language model's step.
const (
	Attention   Role = "attention"    // an operator whose work grows with the context
	KVCache     Role = "kv_cache"     // an input or output that holds keys and values
	IdleExperts Role = "idle_experts" // only in stored files: an output that held the experts that no token used
)

// UnmarshalText reads a role in any letter case. It may be empty.
func (r *Role) UnmarshalText(text []byte) error {
	name, known := strings.ToLower(string(text)), []string{string(Attention), string(KVCache), string(IdleExperts)}
	if name != "" && !slices.Contains(known, name) {
		return fmt.Errorf("unknown role %q%s", text, spell.HintOrList(name, known))
	}
	*r = Role(name)
	return nil
}

// checkRole fails the graph on an unknown role, which would silently count as none.
func (g *Graph) checkRole(role *Role) {
	if err := role.UnmarshalText([]byte(*role)); err != nil {
		g.setErr(err)
	}
}

// SetPortRole says what the input or the output of that name is for.
func (g *Graph) SetPortRole(name string, role Role) {
	g.checkRole(&role)
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.portRoles == nil {
		g.portRoles = map[string]Role{}
	}
	g.portRoles[name] = role
}

// PortRoles returns the roles that have been set, by the names of their inputs and outputs.
func (g *Graph) PortRoles() map[string]Role {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return maps.Clone(g.portRoles)
}

// PortRole returns the role of an input or an output. ONNX files and older texts cannot state one,
// so a port that has none counts as a KV cache if it has a customary name for that. g may be nil.
func (g *Graph) PortRole(name string) Role {
	if g != nil {
		g.mutex.Lock()
		defer g.mutex.Unlock()
		if role, ok := g.portRoles[name]; ok {
			return role
		}
	}
	if customaryCacheName.MatchString(name) {
		return KVCache
	}
	return ""
}

// customaryCacheName matches the names in Hugging Face's exports, and in ours.
var customaryCacheName = regexp.MustCompile(`^(past|past_key_values|present|new|cache)[._]\d+[._](\w+[._])?(key|value)`)
