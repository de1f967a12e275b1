package lower

import (
	"slices"

	"npulab/npu/tile"
)

// DelayStores runs a loop's last store an iteration late, if its unit also loads in that loop and its tile has a second slot.
// A queue runs in order, so the next load would otherwise wait for all of this iteration's work.
func DelayStores(k *Kernel) error {
	if body, changed := k.delayStores(k.Body, nil); changed {
		k.Body, k.uses = body, nil
	}
	return nil
}

// delayStores leaves the body that it is given as it is, since candidates share theirs.
func (k *Kernel) delayStores(body []tile.Stmt, scope []int32) (_ []tile.Stmt, changed bool) {
	for i, s := range body {
		if s.Kind != tile.For {
			continue
		}
		inner := append(slices.Clip(scope), int32(i))
		delayed, ok := k.delayStores(s.Body, inner)
		if !ok && k.blocksLoads(s.Body, inner) && !k.overlaysIn(inner) {
			delayed, ok = slices.Insert(slices.Clone(s.Body), len(s.Body)-1, tile.Stmt{Kind: tile.Behind}), true
		}
		if ok {
			body, changed = slices.Clone(body), true
			body[i].Body = delayed
		}
	}
	return body, changed
}

// blocksLoads reports whether a loop's body ends in a store that holds up its loads, and that can wait.
func (k *Kernel) blocksLoads(body []tile.Stmt, scope []int32) bool {
	if len(body) == 0 || len(tile.Stages(body)) > 1 {
		return false
	}
	store := body[len(body)-1].Op
	// Cores run their stages apart, which would change the order of atomic stores.
	if store == nil || !store.Stores() || store.Pick != nil && store.Pick.Combine != "" {
		return false
	}
	for _, in := range store.In {
		if u := &k.usesOf()[in.ID]; !u.local || !u.in(scope) || k.Buffers[in.ID].Slots < 2 {
			return false
		}
	}
	loads := false
	for op := range tile.Ops(body[:len(body)-1]) {
		for ref := range op.Refs() {
			if ref.Global && k.Storage(ref.ID) == k.Storage(store.Out.ID) {
				return false
			}
		}
		loads = loads || op.Loads() && op.Unit == store.Unit
	}
	return loads
}
