package machine

import (
	"fmt"

	"npulab/npu/tile"
)

// boundary returns the innermost group that holds just one of two units, or nil if they are of one group.
func boundary(a, b *Unit) *Group {
	switch {
	case a.Group == b.Group:
		return nil
	case a.Group.Contains(b.Group):
		return b.Group
	}
	return a.Group
}

// SignalLatency is a token's time from its setter to its waiter.
func (m *Machine) SignalLatency(setter, waiter *Unit) int {
	if setter == waiter {
		return 0
	}
	if g := boundary(setter, waiter); g != nil && g.TokenLatency > 0 {
		return g.TokenLatency
	}
	return m.TokenLatency
}

// Instant reports whether all of a unit's results are in place when its next
// instruction starts, so that it can read them with no wait.
func (m *Machine) Instant(u *Unit) bool {
	return u.Vector != nil && u.Matrix == nil && len(u.Copy) == 0 && u.Latency == 0 && m.Memory(u.Vector.Memory).Latency == 0
}

// CheckTokens refuses more tokens than the device has flags for. A unit's waits for itself need none.
func (m *Machine) CheckTokens(tokens []tile.Token) error {
	type channel struct {
		setter, waiter string
		boundary       *Group
	}
	used := map[channel]int{}
	for _, t := range tokens {
		c, limit := channel{setter: t.Setter, waiter: t.Waiter}, m.TokensPerPair
		if g := boundary(m.Unit(t.Setter), m.Unit(t.Waiter)); g != nil && g.Tokens > 0 {
			c, limit = channel{boundary: g}, g.Tokens
		}
		if limit == 0 || t.Setter == t.Waiter {
			continue
		}
		if used[c]++; used[c] > limit {
			where := fmt.Sprintf("from %s to %s", t.Setter, t.Waiter)
			if c.boundary != nil {
				where = "into and out of group " + c.boundary.Name
			}
			return fmt.Errorf("token %s is one too many: the device has %d %s; let one token serve several waits", t.Name, limit, where)
		}
	}
	return nil
}
