package compiler

// decisions is what passes leave for later passes.
type decisions struct{}
