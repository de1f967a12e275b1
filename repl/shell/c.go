package shell

import (
	"context"
	"fmt"
	"strings"

	"npulab/npu/custom"
	"npulab/repl/internal/cell/check"
	"npulab/repl/output"
)

// registerC is %%c.
func registerC(ctx context.Context, c call) (output.Bundle, error) {
	if strings.TrimSpace(c.body) == "" {
		return nil, errUsage
	}
	kernels, err := custom.RegisterCFragment(ctx, c.body, c.Name, c.Line+2, strings.Fields(c.args)...)
	if err != nil {
		return nil, err
	}
	for _, k := range kernels {
		c.printf("%v\n", k)
		// %export writes out the journal, which is all Go.
		asGo := fmt.Sprintf("_ = must(custom.RegisterC(%q, %q))", k.Name, c.body)
		c.shell.session.Journal = append(c.shell.session.Journal, &check.Entry{Text: check.Text{Code: asGo, Name: c.Name, Line: c.Line + 1}})
	}
	return nil, nil
}
