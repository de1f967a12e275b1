package commands

import (
	"context"
	"fmt"
	"strings"

	"npulab/internal/fileio"
	"npulab/internal/readable"
	"npulab/npu/isa/pccx"
	"npulab/npu/models"
	"npulab/npu/program"
)

// PCCX is "npusim pccx".
type PCCX struct {
	Listing  string // emitted from the artifact if empty
	Artifact string
	Input    string
	Out      string
	Hex      bool

	AllowOverflow bool
}

// Run prints or writes a listing, or with an input runs it.
func (c *PCCX) Run(ctx context.Context, console Console) error {
	switch {
	case c.Listing == "" && c.Artifact == "":
		return Usagef("give a LISTING to assemble, or --artifact to emit one")
	case c.Input != "" && (c.Artifact == "" || c.Out == "" || c.Hex):
		return Usagef("--input runs the listing: it needs --artifact for the weights and --out for the outputs, and takes no --hex")
	case c.Input == "" && c.Listing != "" && c.Artifact != "":
		return Usagef("a LISTING with --artifact is for running; add --input and --out, or leave one out")
	}
	if err := claimOutputs(file{"--out", c.Out}); err != nil {
		return err
	}
	p, err := c.program()
	if err != nil {
		return err
	}
	listing, err := c.listing(ctx, p)
	if err != nil {
		return err
	}
	if c.Input != "" {
		return c.execute(ctx, console.avoiding(c.Out), listing, p)
	}
	text := c.text(listing)
	if c.Out == "" {
		return console.print(text)
	}
	if err := writing(ctx, func(context.Context) error { return fileio.WriteBytes(c.Out, "listing", []byte(text)) }); err != nil {
		return err
	}
	return console.avoiding(c.Out).print(fmt.Sprintf("wrote %s: %s\n", c.Out, readable.Plural(int64(len(listing.Words())), "instruction")))
}

func (c *PCCX) program() (*program.Program, error) {
	if c.Artifact == "" {
		return nil, nil
	}
	artifact, err := program.LoadArtifact(c.Artifact)
	if err != nil {
		return nil, err
	}
	if artifact.Program == nil {
		return nil, fmt.Errorf("%s was compiled with no board; compile it again with --board pccx-v002", c.Artifact)
	}
	return artifact.Program, nil
}

func (c *PCCX) listing(ctx context.Context, p *program.Program) (*pccx.Listing, error) {
	if c.Listing == "" {
		return pccx.Emit(p, pccx.WithContext(ctx))
	}
	text, err := fileio.ReadText(c.Listing)
	if err != nil {
		return nil, err
	}
	if strings.TrimSpace(text) == "" {
		return nil, fmt.Errorf("%s is empty", c.Listing)
	}
	return pccx.Assemble(c.Listing, text)
}

func (c *PCCX) text(listing *pccx.Listing) string {
	if !c.Hex {
		return listing.String()
	}
	var b strings.Builder
	for _, word := range listing.Words() {
		fmt.Fprintf(&b, "%016X\n", word)
	}
	return b.String()
}

func (c *PCCX) execute(ctx context.Context, console Console, listing *pccx.Listing, p *program.Program) error {
	feed, err := models.ReadArrays(c.Input)
	if err != nil {
		return err
	}
	opts := []pccx.Option{pccx.WithContext(ctx)}
	if c.AllowOverflow {
		opts = append(opts, pccx.AllowOverflow())
	}
	result, err := pccx.Run(listing, p, feed, opts...)
	if err != nil {
		return err
	}
	if err := writing(ctx, func(context.Context) error { return models.WriteArrays(c.Out, result.Outputs) }); err != nil {
		return err
	}
	return console.print(fmt.Sprintf("wrote %s\n%v\n", c.Out, result))
}
