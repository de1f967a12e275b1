package quant

import "npulab/npu"

// Round asks for plain rounding to nearest, with symmetric scales, in place of the default recipe.
func Round() Option { return func(s *settings) { s.plain = true } }

// chooseRecipe fills in what the options leave open. Naming any method, or [Round], turns the default recipe off.
func (s *settings) chooseRecipe(g *npu.Graph, layers []layer) {
	if s.plain || len(s.methods()) > 0 {
		return
	}
}
