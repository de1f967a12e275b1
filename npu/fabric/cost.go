package fabric

import (
	"fmt"
	"iter"

	"npulab/npu"
	"npulab/npu/devices"
)

// collective is an operator with the chips that run it.
type collective struct {
	name                       string
	first, span, count, stride int
}

func collectiveOf(op string, attrs npu.Attrs) collective {
	return collective{op, attrs.Int("first"), attrs.Int("span"), attrs.Int("count"), attrs.Int("stride")}
}

// receivers yields the chips that get a piece of a chip's operand, each with its place in the group. The chip itself may be one.
func (c collective) receivers(chip int) iter.Seq2[int, int] {
	return func(yield func(place, chip int) bool) {
		if c.name == "Send" {
			yield(0, chip+c.stride)
			return
		}
		lowest := chip - c.place(chip)*c.stride
		for place := 0; place < c.count && yield(place, lowest+place*c.stride); place++ {
		}
	}
}

func (c collective) place(chip int) int { return (chip - c.first) / c.stride % c.count }

// Check refuses a collective whose chips the network lacks.
func (n *Network) Check(op string, attrs npu.Attrs) error {
	c := collectiveOf(op, attrs)
	last := c.first + c.span - 1
	if c.name == "Send" {
		last += c.stride
	}
	if last >= n.chips {
		return fmt.Errorf("%s reaches chip %d, but the device has %d `chips`", op, last, n.chips)
	}
	return nil
}

// Cost is what a collective takes.
type Cost struct {
	// Transfer is the cycles for which the busiest link is in use, and Latency those of the longest way.
	Transfer, Latency float64
	// Bytes cross a link for each chip that takes part, and take PJ.
	Bytes, PJ float64
}

// Cost returns that of a collective that has passed [Network.Check], for an operand of so many bytes.
// Pieces are passed on as they arrive, so all links work at once.
func (n *Network) Cost(op string, attrs npu.Attrs, bytes int) Cost {
	c := collectiveOf(op, attrs)
	p, ok := n.prices[c]
	if !ok {
		p = n.route(c)
		n.prices[c] = p
	}
	piece, passes := float64(bytes), 1.0
	switch op {
	case "AllToAll":
		piece /= float64(c.count)
	case "AllReduce": // Each chip sums one piece, which comes by the ways of an all-gather, backwards; then they gather those.
		piece, passes = piece/float64(c.count), 2
	}
	return Cost{passes * piece * p.Transfer, passes * p.Latency, passes * piece * p.Bytes, passes * piece * p.PJ}
}

// wire is one direction of a link. At a switch, one of its ends is -1.
type wire struct {
	over     *axis
	from, to int
}

func (n *Network) route(c collective) (p Cost) {
	busy, part := map[wire]float64{}, 1/float64(len(ways))
	carry := func(w wire) {
		busy[w] += part / w.over.Rate.PerCycle(n.clockMHz)
		p.Transfer = max(p.Transfer, busy[w])
	}
	holds := make([]bool, n.chips)
	for from := c.first; from < c.first+c.span; from++ {
		for _, by := range ways {
			clear(holds)
			for _, to := range c.receivers(from) {
				latency := 0
				for chip := from; chip != to; {
					over, arrives := n.next(chip, to, by)
					if !holds[arrives] {
						if over.Topology == devices.Switched {
							carry(wire{over, chip, -1})
							carry(wire{over, -1, arrives})
						} else {
							carry(wire{over, chip, arrives})
						}
						p.Bytes, p.PJ = p.Bytes+part/float64(c.span), p.PJ+part*over.PJPerByte/float64(c.span)
					}
					// A piece that is the same for all receivers comes to a chip once.
					holds[arrives], chip, latency = c.name != "AllToAll", arrives, latency+over.Latency
				}
				p.Latency = max(p.Latency, float64(latency))
			}
		}
	}
	return p
}
