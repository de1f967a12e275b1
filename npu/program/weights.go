package program

import (
	"context"
	"errors"

	"npulab/internal/lex"
	"npulab/npu"
)

// ErrNoWeights says that a program's constants have shapes but no values.
var ErrNoWeights = errors.New("the model's weights have shapes but no values, so it can be timed but not run")

// Weights returns the program's constants by their names in its text: flat, and packed as its calls read them.
func (p *Program) Weights(ctx context.Context) (npu.Feed, error) {
	if p.Graph != nil && p.Graph.ShapesOnly() {
		return nil, ErrNoWeights
	}
	weights, taken := npu.Feed{}, lex.Namer{}
	for _, t := range p.Tensors {
		name := taken.Unique(t.Name)
		if t.Constant == nil {
			continue
		}
		data, err := t.Constant.Bytes(ctx)
		if err == nil {
			weights[name], err = npu.FromBytes(t.DType, data, t.Len)
		}
		if err != nil {
			return nil, err
		}
	}
	return weights, nil
}
