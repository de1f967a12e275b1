package compiler

// Exhaustive makes the search time every tiling that fits.
func Exhaustive() Option { return func(c *compilation) { c.searcher.Exhaustive = true } }
