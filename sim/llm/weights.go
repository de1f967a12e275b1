package llm

import (
	"slices"

	"npulab/npu"
	"npulab/npu/affine"
	"npulab/npu/models"
	"npulab/npu/quant"
)

// graph returns a step's graph, quantized. The first call makes the plan, unless one was given.
func (d *driver) graph(step models.Step) (*npu.Graph, error) {
	step.EvenRouting = d.onlyTimes
	g, err := d.model.Graph(step)
	if err != nil {
		return nil, err
	}
	author := rewritten{g.Author(), d.rewrite}
	if g, err = author.apply(g); err != nil || d.scheme == quant.None && d.plan == nil && len(d.quantOptions) == 0 && !affine.HasStored(g) {
		return g, err
	}
	d.planning.Do(func() {
		if d.plan == nil {
			d.plan, d.planError = d.prepare(author, step.Tokens)
		}
	})
	if d.planError != nil {
		return nil, d.planError
	}
	return d.plan.Apply(g)
}

// prepare works on a graph without a KV cache. All steps come from this plan, so it may choose how they keep their values.
func (d *driver) prepare(author npu.Author, tokens int) (*quant.Plan, error) {
	g, err := author.Window(tokens)
	if err != nil {
		return nil, err
	}
	opts := slices.Concat([]quant.Option{quant.WithContext(d.ctx)}, d.quantOptions)
	if d.onlyTimes {
		opts = append(opts, quant.ForTiming())
	}
	return quant.Prepare(g, d.scheme, opts...)
}

// rewritten is a model whose graphs pass through the function of [Rewrite], if there is one.
type rewritten struct {
	npu.Author
	rewrite func(*npu.Graph) (*npu.Graph, error)
}

func (r rewritten) apply(g *npu.Graph) (*npu.Graph, error) {
	if r.rewrite == nil {
		return g, nil
	}
	return r.rewrite(g)
}

func (r rewritten) Window(tokens int) (*npu.Graph, error) {
	g, err := r.Author.Window(tokens)
	if err == nil {
		g, err = r.apply(g)
	}
	if err == nil {
		err = g.Err()
	}
	if err == nil {
		g.SetAuthor(r)
	}
	return g, err
}
