package llm

import (
	"fmt"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/models"
)

// Identity is all that [Time] depends on, but for the device. A sweep goes on only from points of the same one.
type Identity struct {
	// Graphs are a short step of the model, and of any draft model.
	Graphs  []*npu.Graph
	Options string
	// Complete is false if the options add a pass to the compiler, whose code cannot be compared.
	Complete bool
	// FixesChips says that the options take the place of the device's `chips`.
	FixesChips bool
}

// Identify also reports the faults that [Time] would find on every device.
func Identify(m *models.LanguageModel, promptTokens, newTokens int, opts ...Option) (*Identity, error) {
	if err := checkLengths(promptTokens, newTokens); err != nil {
		return nil, err
	}
	// Several chips need a device, and do not change the graph.
	d, err := newDriver(m, nil, append(opts[:len(opts):len(opts)], func(s *settings) { s.spread = spread{} }))
	if err != nil {
		return nil, err
	}
	id := &Identity{}
	if err := d.prepareToTime(d.stepOf(1, promptTokens)); err != nil {
		return nil, err
	}
	for each := d; each != nil; each = each.drafter {
		g, err := each.graph(each.stepOf(2, 2))
		if err != nil {
			return nil, err
		}
		id.Graphs, id.Options = append(id.Graphs, g), fmt.Sprint(id.Options, each.model.Windows(), each.model.Context())
	}

	// What is cleared here shows in the graphs, or has no effect on time. All else counts, so a new setting needs no line here.
	s := *lists.Configure(&settings{}, opts)
	compiling, complete := compiler.Fingerprint(s.compilerOptions...)
	s.ctx, s.stream, s.plan, s.rewrite, s.quantOptions, s.compilerOptions, s.allowOverflow = nil, nil, nil, nil, nil, nil, false
	s.chat, s.speculation = nil, speculation{} // their pointers would print as addresses
	if speculation := d.describeSpeculation(); speculation != nil {
		id.Options += fmt.Sprintf("%#v", *speculation)
	}
	id.FixesChips = s.spread.chips != 0 || s.spread.isGiven()
	id.Options, id.Complete = id.Options+fmt.Sprintf("%#v %s", s, compiling), complete
	return id, nil
}
