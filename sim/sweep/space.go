package sweep

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"npulab/npu/devices"
	"npulab/npu/machine"
	"npulab/npu/quant"
)

// maxPoints is more than a day's work for a large machine.
const maxPoints = 1_000_000

// Space is the designs to try: every combination of its lists.
type Space struct {
	// Boards are names or files, as [devices.Get] takes. With no Devices either, it is every built-in board.
	Boards  []string
	Devices []*devices.Device
	// Systolic are the sides to give a board's largest array. If it is empty, the array stays as it is.
	Systolic []int
	// Quant are the schemes to quantize with. If it is empty, the graph stays as it is.
	Quant []quant.Scheme
	// Batches are the sequences to work on at once. Only [RunLanguageModel] takes them.
	Batches []int
	// Set is applied in order, after Systolic.
	Set []Field
}

// Field is a device's field and the values to try, as [devices.Device.Set] takes them.
type Field struct {
	Path   string
	Values []string
}

// Design is one combination of a [Space].
type Design struct {
	// Index counts from 1, with the last of the space's lists changing fastest.
	Index int    `json:"point"`
	Board string `json:"board"`
	// Systolic is 0 if the array is as the board has it.
	Systolic int    `json:"systolic,omitempty"`
	Quant    string `json:"quant"`
	// Batch is 0 if the space has no Batches.
	Batch int `json:"batch,omitempty"`
	// Values are those of the space's Set.
	Values []string `json:"values,omitempty"`
}

// String names the design briefly, as in "xc7z020 16×16 w8a8 200".
func (d Design) String() string {
	words := []string{d.Board}
	if d.Systolic > 0 {
		words = append(words, fmt.Sprintf("%d×%[1]d", d.Systolic))
	}
	if d.Quant != quant.None.String() {
		words = append(words, d.Quant)
	}
	if d.Batch > 0 {
		words = append(words, fmt.Sprint("batch ", d.Batch))
	}
	return strings.Join(append(words, d.Values...), " ")
}

// grid is a checked space. Its points are made on demand.
type grid struct {
	boards  []*devices.Device
	names   []string // of the boards, told apart
	sides   []int
	schemes []quant.Scheme
	batches []int
	fields  []Field
	size    int
}

func newGrid(s Space) (*grid, error) {
	g := &grid{sides: s.Systolic, schemes: s.Quant, batches: s.Batches, fields: s.Set, size: 1}
	if err := g.loadBoards(s); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(g.sides, func(n int) bool { return n < 1 }); i >= 0 {
		return nil, fmt.Errorf("an array's side must be at least 1, not %d", g.sides[i])
	}
	if len(g.sides) == 0 {
		g.sides = []int{0}
	}
	if len(g.schemes) == 0 {
		g.schemes = []quant.Scheme{quant.None}
	}
	if len(g.batches) == 0 {
		g.batches = []int{0}
	} else if least := slices.Min(g.batches); least < 1 {
		return nil, fmt.Errorf("a batch must have at least one sequence, not %d", least)
	}
	lengths := []int{len(g.boards), len(g.sides), len(g.schemes), len(g.batches)}
	for _, f := range g.fields {
		lengths = append(lengths, len(f.Values))
	}
	for _, n := range lengths {
		if g.size *= n; g.size > maxPoints {
			return nil, errors.New("the sweep has more than 1,000,000 points; give fewer values")
		}
	}
	for i, f := range g.fields {
		if slices.ContainsFunc(g.fields[:i], func(earlier Field) bool { return earlier.Path == f.Path }) {
			return nil, fmt.Errorf("%s is set twice; give all its values at once", f.Path)
		}
		if err := g.check(f); err != nil {
			return nil, err
		}
	}
	return g, nil
}

func (g *grid) loadBoards(s Space) error {
	if len(s.Boards)+len(s.Devices) == 0 {
		s.Boards = devices.Names()
	}
	for _, name := range s.Boards {
		d, err := devices.Get(name)
		if err != nil {
			return err
		}
		g.boards = append(g.boards, d)
	}
	for _, d := range s.Devices {
		if err := d.Validate(); err != nil {
			return err
		}
		g.boards = append(g.boards, d.Clone())
	}
	seen := map[string]int{}
	for _, d := range g.boards {
		// An edited copy of a board tends to keep its name.
		name := d.Name
		if seen[name]++; seen[name] > 1 {
			name += " #" + strconv.Itoa(seen[name])
		}
		g.names = append(g.names, name)
	}
	return nil
}

// check refuses a setting that no board takes. One that only some lack makes their points infeasible.
func (g *grid) check(f Field) error {
	if len(f.Values) == 0 {
		return fmt.Errorf("%s has no values to try", f.Path)
	}
	for _, value := range f.Values {
		var refusal error
		takes := func(d *devices.Device) bool {
			err := d.Clone().Set(f.Path, value)
			refusal = cmp.Or(refusal, err)
			return err == nil
		}
		if !slices.ContainsFunc(g.boards, takes) {
			return fmt.Errorf("cannot set %w", refusal)
		}
	}
	return nil
}

// choice is a design, with its places in the grid's lists.
type choice struct {
	Design
	board, scheme int
}

func (g *grid) at(index int) choice {
	rest := index - 1
	pick := func(n int) (i int) {
		i, rest = rest%n, rest/n
		return i
	}
	c := choice{Design: Design{Index: index}}
	if len(g.fields) > 0 {
		c.Values = make([]string, len(g.fields))
	}
	for i, f := range slices.Backward(g.fields) {
		c.Values[i] = f.Values[pick(len(f.Values))]
	}
	c.Batch = g.batches[pick(len(g.batches))]
	c.scheme = pick(len(g.schemes))
	c.Systolic = g.sides[pick(len(g.sides))]
	c.board = pick(len(g.boards))
	c.Board, c.Quant = g.names[c.board], g.schemes[c.scheme].String()
	return c
}

// device builds a design. If that fails, it still returns the board.
func (g *grid) device(c choice) (*devices.Device, error) {
	d := g.boards[c.board].Clone()
	if c.Systolic > 0 {
		array, err := largestArray(d)
		if err != nil {
			return d, err
		}
		array.Rows, array.Cols = c.Systolic, c.Systolic
	}
	for i, f := range g.fields {
		if err := d.Set(f.Path, c.Values[i]); err != nil {
			return d, err
		}
	}
	return d, nil
}

func largestArray(d *devices.Device) (largest *devices.Matrix, err error) {
	m, err := machine.New(d)
	if err != nil {
		return nil, err
	}
	for _, u := range m.Units {
		if a := u.Matrix; a != nil && (largest == nil || a.Rows*a.Cols > largest.Rows*largest.Cols) {
			largest = a
		}
	}
	if largest == nil {
		return nil, fmt.Errorf("%s has no matrix unit to resize", d.Name)
	}
	return largest, nil
}
