package commands

import (
	"context"
	"fmt"

	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/sim"
)

// onlyBoard is for what cannot be compared across designs.
func (p *Profile) onlyBoard(what string) (*devices.Device, error) {
	if p.Board == "" || len(p.Systolic)+len(p.Set) > 0 {
		return nil, Usagef("%s needs one --board, and no --systolic or --set; to change the board, edit its YAML", what)
	}
	return devices.Get(p.Board)
}

// timeLowered times the text of tiles or of a program.
func (p *Profile) timeLowered(ctx context.Context) (*sim.Profile, error) {
	board, err := p.onlyBoard(fmt.Sprintf("%s names a board's units, so it", p.Spec))
	if err != nil {
		return nil, err
	}
	compiled, err := p.compileOn(ctx, board, p.compilerOptions(ctx, compiler.AllowOverflow()))
	if err != nil {
		return nil, err
	}
	profile, err := sim.Time(compiled, sim.WithContext(ctx))
	if err == nil && p.Why {
		profile.Why, err = sim.Why(compiled, sim.WithContext(ctx))
	}
	return profile, err
}

// aboutCompilation is --savings and --explain.
func (p *Profile) aboutCompilation(ctx context.Context, console Console) error {
	flag := "--savings"
	if p.Explain != "" {
		flag = "--explain"
	}
	if p.Roofline || p.Savings && p.Explain != "" {
		return Usagef("give only one of --savings, --explain and --roofline")
	}
	if p.isLowered() {
		return fmt.Errorf("%s is below the level of graphs, where %s starts", p.Spec, flag)
	}
	board, err := p.onlyBoard(flag)
	if err != nil {
		return err
	}
	g, err := p.graph(ctx)
	if err != nil {
		return err
	}
	if p.Explain != "" {
		explained, err := compiler.Explain(g, board, p.Explain, p.compilerOptions(ctx)...)
		if err != nil {
			return err
		}
		return console.report(explained, "", p.JSON)
	}
	saved, err := compiler.Savings(g, board, p.compilerOptions(ctx)...)
	if err != nil {
		return err
	}
	return console.report(saved, "", p.JSON)
}
