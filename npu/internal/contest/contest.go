// Package contest times several forms of one kernel on a device, and ranks them.
package contest

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"npulab/internal/progress"
	"npulab/internal/readable"
	"npulab/internal/table"
	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/timing"
)

// Result is how a form did: its simulated cycles, or why it cannot run.
type Result[Form any] struct {
	Form   Form
	Cycles int64
	Err    error
}

// Run compiles and times the graph of each form. The fastest comes first, and those that are refused last.
func Run[Form any](ctx context.Context, d *devices.Device, forms []Form, graph func(Form) (*npu.Graph, error), opts ...compiler.Option) (results []Result[Form], _ error) {
	if err := d.Validate(); err != nil {
		return nil, err
	}
	task := progress.Start(ctx, "tune", len(forms))
	defer task.Done()
	for _, form := range forms {
		r := Result[Form]{Form: form}
		g, err := graph(form)
		if r.Err = err; err == nil {
			r.Cycles, r.Err = cycles(ctx, g, d, opts)
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		results = append(results, r)
		task.Add(1)
	}
	// A refused form has 0 cycles, which wraps round to the most.
	slices.SortStableFunc(results, func(a, b Result[Form]) int { return cmp.Compare(uint64(a.Cycles-1), uint64(b.Cycles-1)) })
	return results, nil
}

func cycles(ctx context.Context, g *npu.Graph, d *devices.Device, opts []compiler.Option) (int64, error) {
	p, err := compiler.Compile(g, d, append(slices.Clip(opts), compiler.WithContext(ctx))...)
	if err != nil {
		return 0, err
	}
	timed, err := timing.Time(ctx, p)
	if err != nil {
		return 0, err
	}
	return int64(timed.Total), nil
}

// Table has a row for each result, which starts with the given cells of its form.
func Table(device string, best fmt.Stringer, columns []string, results []Result[[]string]) table.Table {
	t := table.Table{Title: fmt.Sprintf("Best on %s: %v (simulated)", device, best), Columns: append(columns, ">cycles", ">against the best", "refused")}
	for _, r := range results {
		if r.Err != nil {
			t.Add(append(r.Form, "", "", r.Err.Error())...)
		} else {
			t.Add(append(r.Form, readable.Count(r.Cycles), fmt.Sprintf("%.2f×", float64(r.Cycles)/float64(results[0].Cycles)), "")...)
		}
	}
	t.Shorten("slower candidates", "Candidates")
	return t
}
