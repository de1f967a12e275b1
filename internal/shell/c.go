package shell

import (
	"context"
	"fmt"
	"strings"

	"npulab/internal/cell/check"
	"npulab/internal/output"
	"npulab/internal/sandbox"
	"npulab/internal/usercode"
	"npulab/npu"
)

// registerC is %%c.
func registerC(ctx context.Context, c call) (output.Bundle, error) {
	if strings.TrimSpace(c.body) == "" {
		return nil, errUsage
	}
	kernels, err := usercode.C(ctx, sandbox.Source{Text: c.body, Name: c.Name, Line: c.Line + 2}, usercode.Settings{}, strings.Fields(c.args)...)
	if err != nil {
		return nil, err
	}
	for _, k := range kernels {
		if k, err = npu.RegisterKernel(k); err != nil {
			return nil, err
		}
		c.printf("%v\n", k)
		// %export writes out the journal, which is all Go.
		asGo := fmt.Sprintf("_ = must(custom.RegisterC(%q, %q))", k.Name, c.body)
		*c.shell.parts.Journal = append(*c.shell.parts.Journal, &check.Entry{Text: check.Text{Code: asGo, Name: c.Name, Line: c.Line + 1}})
	}
	return nil, nil
}
