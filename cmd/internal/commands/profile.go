package commands

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/sim"
	"npulab/sim/sweep"
)

// Profile is "npusim profile" and "npusim profile show".
type Profile struct {
	Model
	Edits
	Steering
	Saved     string // a profile, in place of Spec
	Board     string
	AllBoards bool
	Roofline  bool
	Savings   bool
	Explain   string // an operator
	Why       bool
	Out       string // the roofline's file
	JSON      bool
}

// Run times the model on each board that was asked for, and prints the result.
func (p *Profile) Run(ctx context.Context, console Console) error {
	if err := p.checkUsage(); err != nil {
		return err
	}
	if p.Savings || p.Explain != "" {
		return p.aboutCompilation(ctx, console)
	}
	rows, err := p.measure(ctx)
	if err != nil {
		return err
	}
	var plots string
	if p.Roofline {
		if plots, err = p.saveRooflines(ctx, rows); err != nil {
			return err
		}
	}
	switch {
	case !p.AllBoards:
		return console.report(rows[0].Profile, plots, p.JSON)
	case p.JSON:
		fmt.Fprint(console.Err, plots)
		return console.printJSON(rows)
	}
	return console.report(&sweep.Comparison{Rows: rows}, plots, false)
}

func (p *Profile) checkUsage() error {
	hasBoard := p.Board != "" || p.AllBoards
	switch {
	case p.Spec == "" && p.Saved == "":
		return Usagef("give a model with --spec, or a saved profile")
	case p.Spec != "" && p.Saved != "":
		return Usagef("give either --spec or a saved profile, not both (%q is taken for a profile)", p.Saved)
	case strings.EqualFold(filepath.Ext(p.Saved), ".onnx"):
		return Usagef("%s is taken for a saved profile; a model is given with --spec", p.Saved)
	case p.Board != "" && p.AllBoards:
		return Usagef("give either --board or --all-boards, not both")
	case !hasBoard && (p.Spec != "" || p.Quant != "" || len(p.Systolic)+len(p.Set)+len(p.Without)+len(p.Pins) > 0):
		return Usagef("give --board (built in: %s) or --all-boards", strings.Join(devices.Names(), ", "))
	case p.Saved != "" && (p.Calib != "" || len(p.Shapes) > 0 || p.DType != ""):
		return Usagef("--dtype, --shape and --calib need --spec: a saved profile has fixed types and shapes, and no weights")
	case p.Why && (p.Board == "" || p.Savings || p.Explain != ""):
		return Usagef("--why needs one --board, and does not go with --savings or --explain")
	case p.Out != "" && !p.Roofline:
		return Usagef("--out names the plot of --roofline; to save the profile, use --json > P.json")
	}
	return cmp.Or(p.parse(), p.checkPasses())
}

// measure returns a row for each board. Only --all-boards gives refusals.
func (p *Profile) measure(ctx context.Context) ([]sweep.Row, error) {
	if p.Board == "" && !p.AllBoards {
		saved, err := sim.LoadProfile(p.Saved)
		return []sweep.Row{{Profile: saved}}, err
	}
	if p.isLowered() {
		profile, err := p.timeLowered(ctx)
		return []sweep.Row{{Profile: profile}}, err
	}
	space, err := p.designs()
	if err != nil {
		return nil, err
	}
	g, err := p.graph(ctx)
	if err != nil {
		return nil, err
	}
	compared, err := sweep.Compare(g, space, sweep.WithContext(ctx), sweep.CompileWith(p.compilerOptions(ctx)...))
	if err != nil {
		return nil, err
	}
	if p.AllBoards {
		return compared.Rows, nil
	}
	row := compared.Rows[0]
	if !p.Why || row.Refusal != nil {
		return compared.Rows, row.Refusal
	}
	compiled, err := compiler.Compile(g, row.Device, p.compilerOptions(ctx, compiler.AllowOverflow())...)
	if err == nil {
		row.Profile.Why, err = sim.Why(compiled, sim.WithContext(ctx))
	}
	return compared.Rows, err
}

// designs has one design for each board.
func (p *Profile) designs() (sweep.Space, error) {
	space, err := p.space()
	if err != nil {
		return space, err
	}
	if len(space.Systolic) > 1 || slices.ContainsFunc(space.Set, func(f sweep.Field) bool { return len(f.Values) > 1 }) {
		return space, Usagef("--systolic and --set each take one value here; for several, use npusim sweep")
	}
	if p.AllBoards {
		return space, nil
	}
	board, err := devices.Get(p.Board)
	space.Devices = []*devices.Device{board}
	return space, err
}

func (p *Profile) graph(ctx context.Context) (*npu.Graph, error) {
	if p.Spec != "" {
		return p.load(ctx)
	}
	saved, err := sim.LoadProfile(p.Saved)
	if err != nil {
		return nil, err
	}
	if saved.Graph == nil {
		return nil, fmt.Errorf("%s: it holds no graph, so it cannot be timed on a board; start from the model with --spec", p.Saved)
	}
	g, err := p.requantize(ctx, saved.Graph)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p.Saved, err)
	}
	return g, nil
}
