package timing

import (
	"slices"

	"npulab/npu/tile"
)

// course is one run of a loop on the core that is timed.
type course struct {
	trips int
	// laps has the first iteration and the last. If the loop is uneven, it has each turn, and order says which comes when.
	laps  []lap
	order []int32
	// endsAlike lets a jump land on the last iteration. That is worth knowing around an uneven loop, or inside one.
	endsAlike bool
}

// lap stands for the iterations of a course that do the same work.
type lap struct {
	site site
	// sizes numbers all that prices depend on, among the laps of one loop.
	sizes   int
	courses []*course // of the loops in its body, once they are entered
}

type sizes struct {
	extents [tile.MaxDepth]int
	active  int
}

func (p *lap) course(l *loop) *course {
	if l.position >= len(p.courses) {
		p.courses = append(p.courses, make([]*course, l.position+1-len(p.courses))...)
	}
	if p.courses[l.position] == nil {
		p.courses[l.position] = newCourse(&p.site, l)
	}
	return p.courses[l.position]
}

func newCourse(s *site, l *loop) *course {
	turns, order := s.turns(l.grid, l.body, l.depth)
	c := &course{trips: len(order), laps: make([]lap, len(turns)), order: order}
	if order == nil {
		c.trips = s.waves(l.grid)
		c.laps = make([]lap, min(c.trips, 2))
	}
	for i := range c.laps {
		p := &c.laps[i]
		if p.site = *s; order == nil {
			p.site.enterWave(l.grid, l.depth, i == len(c.laps)-1)
		} else {
			p.site.enterTurn(l.grid, l.depth, turns[i])
		}
		key := sizes{p.site.env.Extent, p.site.active}
		if p.sizes = slices.Index(l.sizes, key); p.sizes < 0 {
			p.sizes, l.sizes = len(l.sizes), append(l.sizes, key)
		}
	}
	c.endsAlike = order == nil && len(c.laps) == 2 && c.laps[0].sizes == c.laps[1].sizes && l.lag == 0 &&
		(s.uneven || slices.ContainsFunc(l.body, func(s tile.Stmt) bool { return s.Kind == tile.For && tile.Steers(s.Body, l.depth+len(l.grid)) }))
	return c
}

func (c *course) lap(iteration int) *lap {
	switch {
	case c.order != nil:
		return &c.laps[c.order[iteration]]
	case iteration == c.trips-1:
		return &c.laps[len(c.laps)-1]
	}
	return &c.laps[0]
}

// repeatsUntil returns the first iteration that is not like the one a period before it, looking back to from; or else the last, or the end.
func (c *course) repeatsUntil(from, period int) int {
	for i := max(from, 0) + period; i < len(c.order); i++ {
		if c.order[i] != c.order[i-period] {
			return i
		}
	}
	if c.endsAlike {
		return c.trips
	}
	return c.trips - 1
}
