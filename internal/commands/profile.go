package commands

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/sim"
)

// Profile is "npusim profile" and "npusim profile show".
type Profile struct {
	Model
	Saved     string // a profile, in place of Spec
	Board     string
	AllBoards bool
	Roofline  bool
	Out       string // the roofline's file
	JSON      bool
}

// Run times the model on each board that was asked for, and prints the result.
func (p *Profile) Run(ctx context.Context, console Console) error {
	if err := p.checkUsage(); err != nil {
		return err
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
	if p.JSON {
		fmt.Fprint(console.Err, plots)
	} else if plots != "" {
		plots = "\n" + plots
	}
	switch {
	case p.AllBoards && p.JSON:
		return console.printJSON(rows)
	case p.JSON:
		return console.printJSON(rows[0])
	case p.AllBoards:
		return console.print(compareBoards(rows) + plots)
	}
	return console.print(rows[0].profile.String() + "\n" + plots)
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
	case !hasBoard && (p.Spec != "" || p.Quant != ""):
		return Usagef("give --board (built in: %s) or --all-boards", strings.Join(devices.Names(), ", "))
	case p.Saved != "" && (p.Calib != "" || len(p.Shapes) > 0):
		return Usagef("--shape and --calib need --spec: a saved profile has fixed shapes and no weights")
	case p.Out != "" && !p.Roofline:
		return Usagef("--out names the plot of --roofline; to save the profile, use --json > P.json")
	}
	return p.parse()
}

// measure returns a row for each board. Only --all-boards gives refusals.
func (p *Profile) measure(ctx context.Context) ([]boardRow, error) {
	boards, err := p.boards()
	if err != nil {
		return nil, err
	}
	if len(boards) == 0 {
		saved, err := sim.LoadProfile(p.Saved)
		return []boardRow{{profile: saved}}, err
	}
	g, err := p.graph(ctx)
	if err != nil {
		return nil, err
	}
	var rows []boardRow
	for _, board := range boards {
		profile, err := timeOn(ctx, g, board)
		if err != nil && (!p.AllBoards || ctx.Err() != nil) {
			return nil, err
		}
		rows = append(rows, boardRow{model: g.Name(), board: board, profile: profile, refusal: err})
	}
	return rows, nil
}

func (p *Profile) boards() ([]*devices.Device, error) {
	switch {
	case p.AllBoards:
		return builtinDevices()
	case p.Board == "":
		return nil, nil
	}
	board, err := devices.Get(p.Board)
	return []*devices.Device{board}, err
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

func timeOn(ctx context.Context, g *npu.Graph, board *devices.Device) (*sim.Profile, error) {
	p, err := compiler.Compile(g, board, compiler.WithContext(ctx), compiler.AllowOverflow())
	if err != nil {
		return nil, err
	}
	return sim.Time(p, sim.WithContext(ctx))
}
