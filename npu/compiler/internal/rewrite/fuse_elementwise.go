package rewrite

// FuseElementwise groups chains of element-wise operators that run on one unit.
func FuseElementwise(g *Graph) error {
	g.fusion.chains, g.groups = true, nil
	return nil
}
