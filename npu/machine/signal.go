package machine

import (
	"fmt"
	"slices"

	"npulab/npu/tile"
)

// MaxInitial is the largest count at which a semaphore may start.
const MaxInitial = 8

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

// SignalLatency is the time from one unit's setting a semaphore until another sees it.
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

// channel is a set of flags: those from one unit to another, or all that cross a group's boundary.
type channel struct {
	setter, waiter string
	boundary       *Group
}

// channelOf returns the flags that a semaphore needs one of, and their number, which is 0 if there is no limit.
func (m *Machine) channelOf(t tile.Token) (channel, int) {
	if t.Setter == t.Waiter {
		return channel{}, 0
	}
	if g := boundary(m.Unit(t.Setter), m.Unit(t.Waiter)); g != nil && g.Tokens > 0 {
		return channel{boundary: g}, g.Tokens
	}
	return channel{setter: t.Setter, waiter: t.Waiter}, m.TokensPerPair
}

// Competing returns the semaphores that need the first set of flags to run out, or nil if none does.
func (m *Machine) Competing(tokens []tile.Token) []tile.Token {
	used := map[channel]int{}
	for _, t := range tokens {
		c, limit := m.channelOf(t)
		if limit == 0 {
			continue
		}
		if used[c]++; used[c] > limit {
			return slices.DeleteFunc(slices.Clone(tokens), func(other tile.Token) bool {
				its, _ := m.channelOf(other)
				return its != c
			})
		}
	}
	return nil
}

// CheckTokens refuses more semaphores than the device has flags for. A unit's waits for itself need none.
func (m *Machine) CheckTokens(tokens []tile.Token) error {
	competing := m.Competing(tokens)
	if competing == nil {
		return nil
	}
	c, limit := m.channelOf(competing[0])
	where := fmt.Sprintf("from %s to %s", c.setter, c.waiter)
	if c.boundary != nil {
		where = "into and out of group " + c.boundary.Name
	}
	return fmt.Errorf("token %s is one too many: the device has %d %s; let one token serve several waits", competing[limit].Name, limit, where)
}
