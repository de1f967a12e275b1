package sim

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"npulab/npu/program"
	"npulab/npu/tile"
)

// listing holds, for each routine, where its statements stand in the program's text.
type listing []map[*tile.Stmt]listed

type listed struct {
	text   string
	number int    // of the line in the text
	source string // the user's line, if any
	loops  []*tile.Loop
	// serves is the operation that one of the compiler's waits comes before, or that its set comes after.
	serves *tile.Stmt
}

func (l listed) textLine() string { return "text:" + strconv.Itoa(l.number) }

func (l listed) line() string { return cmp.Or(l.source, l.textLine()) }

func listingOf(p *program.Program) listing {
	var headings []int
	for i, line := range strings.Split(p.String(), "\n") {
		if strings.HasPrefix(line, "routine ") {
			headings = append(headings, i+1)
		}
	}
	all := make(listing, len(p.Routines))
	for id, k := range p.Module().Kernels {
		all[id] = map[*tile.Stmt]listed{}
		number := headings[id] + len(k.Tiles) + len(k.Tokens)
		var loops []*tile.Loop
		var order []*tile.Stmt
		k.Names().EachLine(k.Body, func(s *tile.Stmt, depth int, text string) {
			number, loops = number+1, loops[:depth:depth]
			all[id][s] = listed{text: text, number: number, source: s.Line, loops: loops}
			loops, order = append(loops, s.Loop), append(order, s)
		})
		for i, s := range order {
			if at := all[id][s]; at.source == "" {
				at.serves = servedBy(order, i, k.Tokens)
				all[id][s] = at
			}
		}
	}
	return all
}

func servedBy(order []*tile.Stmt, i int, tokens []tile.Token) *tile.Stmt {
	var unit string
	step := 1
	switch s := order[i]; s.Kind {
	case tile.Wait:
		unit = tokens[s.ID].Waiter
	case tile.Set:
		unit, step = tokens[s.ID].Setter, -1
	default:
		return nil
	}
	for ; i >= 0 && i < len(order); i += step {
		if s := order[i]; s.Kind == tile.Do && s.Op.Unit == unit {
			return s
		}
	}
	return nil
}

var boxes = regexp.MustCompile(`\[[^\]]*\]`)

// withoutBoxes shortens an instruction to its operands' names.
func withoutBoxes(instruction string) string { return boxes.ReplaceAllString(instruction, "") }
