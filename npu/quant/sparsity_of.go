package quant

// SparsityOf returns, of a recipe's options, only what [Sparse] has set, since that serves [None] too.
func SparsityOf(opts ...Option) []Option {
	recipe := newSettings(None, opts)
	if recipe.sparsity == 0 && recipe.sparsityFault == nil {
		return nil
	}
	return []Option{func(s *settings) { s.sparsity, s.sparsityFault = recipe.sparsity, recipe.sparsityFault }}
}
