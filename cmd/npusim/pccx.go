package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"npulab/internal/fileio"
	"npulab/internal/readable"
	"npulab/npu/isa/pccx"
	"npulab/npu/models"
	"npulab/npu/program"
)

type pccxJob struct {
	Listing  string // emitted from the artifact if empty
	Artifact string
	Input    string
	Out      string
	Hex      bool

	AllowOverflow bool
}

func pccxCommand() *cobra.Command {
	var job pccxJob
	cmd, flags := newCommand(&job, &cobra.Command{
		Use:   "pccx {LISTING | --artifact ARTIFACT}",
		Short: "Emit, assemble, disassemble or run pccx instructions",
		Long: `Print the pccx instructions of a compiled model, or of a listing. A listing's lines
may be instructions or words in hexadecimal. With --input the instructions are run,
on the artifact's weights.`,
		Example: `  npusim pccx --artifact net.npu --out net.pccx
  npusim pccx net.pccx --hex --out net.hex
  npusim pccx net.hex
  npusim pccx net.pccx --artifact net.npu --input x.npz --out y.npz`,
		Args: operands(0, &job.Listing),
	})
	flags.StringVar(&job.Artifact, "artifact", "", "the `ARTIFACT` that 'npusim compile' wrote for a pccx board")
	flags.BoolVar(&job.Hex, "hex", false, "give only the words, one on a line, without the side table")
	allowOverflowFlag(flags, &job.AllowOverflow)
	flags.StringVar(&job.Input, "input", "", "run on the inputs in `X.npz`, or in a .npy file")
	flags.StringVarP(&job.Out, "out", "o", "", "write the listing to `FILE`; with --input, the outputs")
	return finish(cmd)
}

// run prints or writes a listing, or with an input runs it.
func (c *pccxJob) run(ctx context.Context, console streams) error {
	switch {
	case c.Listing == "" && c.Artifact == "":
		return usagef("give a LISTING to assemble, or --artifact to emit one")
	case c.Input != "" && (c.Artifact == "" || c.Out == "" || c.Hex):
		return usagef("--input runs the listing: it needs --artifact for the weights and --out for the outputs, and takes no --hex")
	case c.Input == "" && c.Listing != "" && c.Artifact != "":
		return usagef("a LISTING with --artifact is for running; add --input and --out, or leave one out")
	}
	if err := claimOutputs(file{"--out", c.Out}); err != nil {
		return err
	}
	var p *program.Program
	if c.Artifact != "" {
		artifact, err := program.LoadArtifact(c.Artifact)
		if err != nil {
			return err
		}
		if p = artifact.Program; p == nil {
			return fmt.Errorf("%s was compiled with no board; compile it again with --board pccx-v002", c.Artifact)
		}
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

func (c *pccxJob) listing(ctx context.Context, p *program.Program) (*pccx.Listing, error) {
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

func (c *pccxJob) text(listing *pccx.Listing) string {
	if !c.Hex {
		return listing.String()
	}
	var b strings.Builder
	for _, word := range listing.Words() {
		fmt.Fprintf(&b, "%016X\n", word)
	}
	return b.String()
}

func (c *pccxJob) execute(ctx context.Context, console streams, listing *pccx.Listing, p *program.Program) error {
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
