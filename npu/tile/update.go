package tile

import (
	"fmt"
	"slices"

	"npulab/internal/lex"
)

// Storage returns the first parameter that updates the same tensor as the given one, or else that one.
func (s *Signature) Storage(param int) int {
	if name := s.Params[param].Updates; name != "" {
		return slices.IndexFunc(s.Params, func(p Param) bool { return p.Updates == name })
	}
	return param
}

// Updates reports whether a box lies in a tensor that is updated in place.
func (s *Signature) Updates(r *Ref) bool { return r.Global && s.Params[r.ID].Updates != "" }

// Contested reports whether only the data can show that the programs, which are the iterations of a body's independent loops,
// keep apart in a parameter's tensor. Otherwise all of its accesses are plain copies of one box, which the checker holds to each program's own.
func (s *Signature) Contested(body []Stmt, param int) bool {
	if s.Params[param].Updates == "" {
		return false
	}
	var first *Ref
	for op := range Ops(body) {
		for r := range op.Refs() {
			if !r.Global || s.Storage(r.ID) != s.Storage(param) {
				continue
			}
			if op.Pick != nil || first != nil && !first.Equal(r) {
				return true
			}
			first = r
		}
	}
	return false
}

// AnyContested reports whether some parameter is [Signature.Contested].
func (s *Signature) AnyContested(body []Stmt) bool {
	for param := range s.Params {
		if s.Contested(body, param) {
			return true
		}
	}
	return false
}

// RowsApart reports whether the cores that share a tile's rows can each do their part of a body's copies alone.
// They cannot if one needs another's indices, or might touch the same element other than atomically.
func (s *Signature) RowsApart(body []Stmt) bool {
	for op := range Ops(body) {
		if op.Pick != nil && op.Pick.Transposed && len(op.In) > 1 {
			return false
		}
		if !s.Updates(&op.Out) {
			continue
		}
		if op.Pick != nil && len(op.Pick.Axes) > 0 && op.Pick.Combine == "" {
			return false
		}
		for other := range Ops(body) {
			for r := range other.Refs() {
				if r.Global && s.Storage(r.ID) == s.Storage(op.Out.ID) && (op.combine() == "" || op.combine() != other.combine()) &&
					(!r.Equal(&op.Out) || op.isIndexed() || other.isIndexed()) {
					return false
				}
			}
		}
	}
	return true
}

func (op *Op) isIndexed() bool { return op.Pick != nil && len(op.Pick.Axes) > 0 }

func (op *Op) combine() string {
	if op.Pick == nil {
		return ""
	}
	return op.Pick.Combine
}

func updates(name string) string {
	if name == "" {
		return ""
	}
	return " updates " + lex.Quote(name)
}

// Claims finds the races between programs on one tensor that is updated in place, as they run one after another.
type Claims struct {
	// Tensor names it for messages.
	Tensor string
	pages  map[int]*[claimsPerPage]claim // since a kernel may touch little of a large cache
	last   int
	page   *[claimsPerPage]claim
}

const claimsPerPage = 256

// Touch is a kind of access.
type Touch int

// The kinds of access.
const (
	Loaded Touch = iota
	Stored
	Combined
)

var touchVerbs = [...]string{Loaded: "loads", Stored: "stores to", Combined: "atomically updates"}

// claim has, for each kind of access, the first program that made one. They count from 1, and a program never resumes, so any other is a later one.
type claim [len(touchVerbs)]int32

// Touch notes a program's access to an element. A store that leaves the element as it is does not race with other stores or with loads.
func (c *Claims) Touch(program, element int, how Touch, changes bool) error {
	if n := element / claimsPerPage; c.page == nil || n != c.last {
		if c.pages == nil {
			c.pages = map[int]*[claimsPerPage]claim{}
		}
		if c.pages[n] == nil {
			c.pages[n] = new([claimsPerPage]claim)
		}
		c.last, c.page = n, c.pages[n]
	}
	held := &c.page[element%claimsPerPage]
	for did, by := range held {
		harmless := Touch(did) == how && how != Stored || how == Stored && !changes && Touch(did) != Combined
		if by != 0 && int(by) != program+1 && !harmless {
			return fmt.Errorf("race: program %d %s element %d of %s, which program %d %s; programs run in any order, so keep them apart or use only atomics",
				program, touchVerbs[how], element, c.Tensor, by-1, touchVerbs[did])
		}
	}
	if held[how] == 0 {
		held[how] = int32(program + 1)
	}
	return nil
}

// Program numbers the iteration of the independent ones among the loops around a statement, the innermost fastest.
func (env *Env) Program(loops []*Loop) (number int) {
	for depth, l := range loops {
		if l.Independent {
			number = number*env.TripCount(l) + env.Iteration[depth]
		}
	}
	return number
}

// verifyUpdates requires the parameters that update one tensor to be given one, and that to hold values.
func (m *Module) verifyUpdates(k *Kernel, call *Call, written []bool) (fault error) {
	for i := range k.Params {
		switch id, first := call.Args[i].Tensor, k.Storage(i); {
		case k.Params[i].Updates == "":
		case id != call.Args[first].Tensor:
			return fmt.Errorf("%s and %s both update %s, so they need one tensor", k.Params[first].Name, k.Params[i].Name, k.Params[i].Updates)
		case m.Tensors[id].Constant != nil || m.Tensors[id].Ring != 0 || len(call.Args[i].Layout.Guards) > 0:
			return fmt.Errorf("it updates tensor %s, which is a constant or a ring, or is seen through a view that pads", m.Tensors[id].Name)
		case !written[id]:
			fault = unwritten("it updates tensor %s, which nothing has written", m.Tensors[id].Name)
		}
	}
	return fault
}
