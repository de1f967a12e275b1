package quant

// Scheme returns the scheme that the plan was prepared with. A nil plan has none.
func (p *Plan) Scheme() Scheme {
	if p == nil {
		return None
	}
	return p.settings.scheme
}
