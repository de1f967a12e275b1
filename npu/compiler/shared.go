package compiler

import (
	"crypto/sha256"
	"fmt"
	"sync"

	"npulab/npu"
	"npulab/npu/compiler/internal/rewrite"
)

// Shared keeps the results of the trials by which passes choose among forms of an operator. Its zero value is ready, and goroutines may share it.
type Shared struct{ trials sync.Map }

// Sharing lets compilations of like graphs, such as a language model's steps, make each trial once. No program changes.
func Sharing(s *Shared) Option { return func(c *compilation) { c.shared = s } }

// trialKey has all that a trial depends on.
type trialKey struct {
	setting [sha256.Size]byte
	graph   string
	kind    string
	// cold says that the run is too large for the device's cache.
	cold bool
}

type trialResult struct {
	block  int
	cycles int64
}

// shareTrials leaves out the compilations with pins or a user's passes, on which trials depend too.
func (c *compilation) shareTrials() {
	if c.shared == nil || c.added != nil || len(c.searcher.Pins) > 0 {
		return
	}
	setting, cache := sha256.Sum256(fmt.Append(nil, c.Device, c.off, c.tiling)), c.target.Machine.Global.Cache
	recall := func(kind string, g *rewrite.Graph, footprint int64, try func() (trialResult, error)) (trialResult, error) {
		key := trialKey{setting, g.Key(), kind, cache != nil && footprint > int64(cache.Size)}
		if known, ok := c.shared.trials.Load(key); ok {
			return known.(trialResult), nil
		}
		r, err := try()
		if err == nil && c.searcher.Context.Err() == nil {
			c.shared.trials.Store(key, r)
		}
		return r, err
	}
	keyBlock, cycles := c.rewriting.KeyBlock, c.rewriting.Cycles
	c.rewriting.KeyBlock = func(g *rewrite.Graph, sources []npu.Source) (int, int64, error) {
		r, err := recall("keys", g, c.searcher.Timer.Footprint, func() (r trialResult, err error) {
			r.block, r.cycles, err = keyBlock(g, sources)
			return r, err
		})
		return r.block, r.cycles, err
	}
	c.rewriting.Cycles = func(g *rewrite.Graph, footprint int64) (int64, error) {
		r, err := recall("cycles", g, footprint, func() (r trialResult, err error) {
			r.cycles, err = cycles(g, footprint)
			return r, err
		})
		return r.cycles, err
	}
}
