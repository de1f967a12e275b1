package commands

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"npulab/internal/lex"
	"npulab/internal/spell"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/program"
	"npulab/npu/quant"
)

// Steering is what a command tells the compiler about its passes.
type Steering struct {
	Without    []string
	VerifyEach bool
	KeepF32    []string
	// Pins are each written OPERATOR:MAPPING.
	Pins []string
	pins []compiler.Option
}

// ListPasses is --list-passes.
func ListPasses(console Console) error { return console.print(compiler.Passes().String() + "\n") }

func (s *Steering) compilerOptions(ctx context.Context, more ...compiler.Option) []compiler.Option {
	if s.VerifyEach {
		more = append(more, compiler.VerifyEach())
	}
	return append(append(more, s.pins...), compiler.WithContext(ctx), compiler.Without(s.Without...), compiler.KeepF32(s.KeepF32...))
}

// checkPasses finds a wrong name before the model is loaded, and on behalf of all boards.
func (s *Steering) checkPasses() error {
	var optional []string
	for _, p := range compiler.Passes() {
		if !p.Required {
			optional = append(optional, p.Name)
		}
	}
	for _, name := range s.Without {
		if name = strings.TrimSpace(name); !slices.Contains(optional, strings.ToLower(name)) {
			return Usagef("--without: %q is not a pass that can be switched off%s", name, cmp.Or(spell.Hint(name, optional), "; see --list-passes"))
		}
	}
	for _, pin := range s.Pins {
		colon := strings.LastIndexByte(pin, ':') // an operator's name may have them too
		if colon < 0 {
			return Usagef("--pin: write %q as OPERATOR:MAPPING, such as conv1:m=128,n=64,order=nmk", pin)
		}
		mapping, err := compiler.ParseMapping(pin[colon+1:])
		if err != nil {
			return Usagef("--pin: %v", err)
		}
		s.pins = append(s.pins, compiler.Pin(pin[:colon], mapping))
	}
	return nil
}

// isLowered reports whether the model is the text of tiles or of a program, which has no graph.
func (m *Model) isLowered() bool {
	level := lex.LevelOfFile(m.Spec)
	return level == lex.Module || level == lex.Program
}

// compileOn takes any model, and the text of any level.
func (m *Model) compileOn(ctx context.Context, board *devices.Device, opts []compiler.Option) (*program.Program, error) {
	if !m.isLowered() {
		g, err := m.load(ctx)
		if err != nil {
			return nil, err
		}
		return compiler.Compile(g, board, opts...)
	}
	if m.scheme != quant.None || len(m.Shapes) > 0 || m.DType != "" {
		return nil, Usagef("--dtype, --quant and --shape need a graph, and %s is below that level; give them when the text is emitted", m.Spec)
	}
	if err := registerKernels(ctx, m.kernels); err != nil {
		return nil, err
	}
	return compiler.CompileFile(m.Spec, board, opts...)
}
