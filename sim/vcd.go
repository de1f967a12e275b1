package sim

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"npulab/internal/fileio"
	"npulab/internal/readable"
)

const (
	// dumpedSpans is the most that a waveform holds, which makes about 100 MB.
	dumpedSpans = 2_000_000
	// nameBytes is how much of an operator's name its signal shows.
	nameBytes = 32
)

// The signals of a waveform. Each unit then has laneSignals of its own.
const (
	cycleSignal = iota
	operatorSignal
	nameSignal
	firstLaneSignal
	laneSignals = 3 // busy, stalled and waits_for
)

// change gives a lane a state from a cycle on. For lane -1, the state numbers an operator.
type change struct {
	cycle       int64
	lane, state int32
}

// A lane's states. From stalledOn on, they number the lane that it waits for.
const (
	unknownState = iota - 1
	idle
	busy
	stalledOn
)

// SaveVCD writes the timeline as a Value Change Dump, which waveform viewers such as GTKWave open. It has the
// cycle, the operator, and for each unit whether it is busy or stalled, and which unit it waits for.
// The units' signals become unknown after 2,000,000 spans.
func (p *Profile) SaveVCD(path string) error {
	if err := p.checkTraceable(path); err != nil {
		return err
	}
	return fileio.Write(path, "waveform", func(w io.Writer) error {
		text, values, written := p.vcdHeader(), map[int]string{}, -1.0
		changes := p.changes()
		for len(changes) > 0 {
			cycle, now := changes[0].cycle, map[int]string{}
			for ; len(changes) > 0 && changes[0].cycle == cycle; changes = changes[1:] {
				p.setSignals(now, changes[0])
			}
			if picoseconds := math.Round(float64(cycle) * 1e6 / p.ClockMHz); picoseconds > written {
				text, written = fmt.Appendf(text, "#%.0f\n", picoseconds), picoseconds
			}
			now[cycleSignal] = vector(cycle)
			for signal := range firstLaneSignal + laneSignals*len(p.Timeline.Lanes) {
				if value, ok := now[signal]; ok && value != values[signal] {
					text, values[signal] = append(append(append(text, value...), vcdCode(signal)...), '\n'), value
				}
			}
			if _, err := w.Write(text); err != nil {
				return err
			}
			text = text[:0]
		}
		return nil
	})
}

// vcdCode is the short name by which changes refer to a signal.
func vcdCode(signal int) string { return "s" + strconv.FormatInt(int64(signal), 36) }

func vector(value int64) string { return "b" + strconv.FormatInt(value, 2) + " " }

var notInVerilog = regexp.MustCompile(`[^A-Za-z0-9_]`)

func (p *Profile) vcdHeader() []byte {
	text := fmt.Appendf(nil, "$version npulab $end\n$comment %s, simulated $end\n$timescale 1ps $end\n$scope module npu $end\n",
		strings.ReplaceAll(readable.Line(p.label()), "$", "_"))
	declare := func(bits, signal int, name string) {
		text = fmt.Appendf(text, "$var wire %d %s %s $end\n", bits, vcdCode(signal), name)
	}
	declare(64, cycleSignal, "cycle")
	declare(32, operatorSignal, "operator")
	declare(8*nameBytes, nameSignal, "operator_name")
	for lane, name := range p.Timeline.Lanes {
		text = fmt.Appendf(text, "$scope module u%d_%s $end\n", lane, notInVerilog.ReplaceAllString(name, "_"))
		first := firstLaneSignal + laneSignals*lane
		declare(1, first, "busy")
		declare(1, first+1, "stalled")
		declare(16, first+2, "waits_for")
		text = append(text, "$upscope $end\n"...)
	}
	return append(text, "$upscope $end\n$enddefinitions $end\n"...)
}

// changes lists them by cycle. Of those for one lane in one cycle, the last holds.
func (p *Profile) changes() (changes []change) {
	var now int64
	for _, turn := range p.Turns() {
		changes, now = append(changes, change{now, -1, int32(turn.Op)}), now+turn.Cycles
	}
	changes = append(changes, change{now, -1, unknownState})
	reached, spans := make([]int64, len(p.Timeline.Lanes)), 0
	for lane := range reached {
		changes = append(changes, change{0, int32(lane), idle})
	}
	for s := range p.Timeline.Spans() {
		if spans++; spans > dumpedSpans {
			for lane, cycle := range reached {
				changes = append(changes, change{cycle, int32(lane), unknownState})
			}
			break
		}
		if state := int32(busy); s.End > s.Start {
			if reached[s.Lane] = int64(s.End); s.Stalled {
				state = stalledOn + int32(s.Awaited)
			}
			changes = append(changes, change{int64(s.Start), int32(s.Lane), state}, change{int64(s.End), int32(s.Lane), idle})
		}
	}
	slices.SortStableFunc(changes, func(a, b change) int { return cmp.Compare(a.cycle, b.cycle) })
	return changes
}

func (p *Profile) setSignals(values map[int]string, c change) {
	first := firstLaneSignal + laneSignals*int(c.lane)
	set := func(busy, stalled, awaited string) {
		values[first], values[first+1], values[first+2] = busy, stalled, awaited
	}
	switch {
	case c.lane < 0 && c.state == unknownState:
		values[operatorSignal], values[nameSignal] = "bz ", "bz "
	case c.lane < 0:
		name := []byte(p.Ops[c.state].Name)
		values[operatorSignal], values[nameSignal] = vector(int64(c.state)), "b0"
		for i, letter := range name[max(len(name)-nameBytes, 0):] { // its end tells it from its neighbours
			if i == 0 {
				values[nameSignal] = "b"
			}
			values[nameSignal] += fmt.Sprintf("%08b", letter)
		}
		values[nameSignal] += " "
	case c.state == unknownState:
		set("x", "x", "bx ")
	case c.state == idle:
		set("0", "0", "bz ")
	case c.state == busy:
		set("1", "0", "bz ")
	default:
		set("0", "1", vector(int64(c.state-stalledOn)))
	}
}
