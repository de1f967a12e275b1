package sim

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"npulab/npu"
	"npulab/npu/program"
)

// mapGlobalMemory returns each tensor's bytes. Constants lie over the weights'
// own storage. Tensors whose addresses overlap share their bytes.
func mapGlobalMemory(ctx context.Context, p *program.Program) ([][]byte, error) {
	tensors := make([][]byte, len(p.Tensors))
	var activations []int
	for id, t := range p.Tensors {
		if t.Constant == nil {
			activations = append(activations, id)
			continue
		}
		data, err := t.Constant.Bytes(ctx)
		if err != nil {
			return nil, err
		}
		if len(data) != t.Bytes() {
			return nil, fmt.Errorf("constant %s has %d bytes, not %d", t.Name, len(data), t.Bytes())
		}
		tensors[id] = data
	}
	slices.SortFunc(activations, func(a, b int) int {
		return cmp.Or(cmp.Compare(p.Tensors[a].Memory, p.Tensors[b].Memory), p.Tensors[a].Addr-p.Tensors[b].Addr)
	})
	for len(activations) > 0 {
		start, memory := p.Tensors[activations[0]].Addr, p.Tensors[activations[0]].Memory
		end, count := start+1, 0
		for ; count < len(activations) && p.Tensors[activations[count]].Addr < end && p.Tensors[activations[count]].Memory == memory; count++ {
			t := p.Tensors[activations[count]]
			end = max(end, t.Addr+t.Bytes())
		}
		segment, err := allocate(end - start)
		if err != nil {
			return nil, err
		}
		for _, id := range activations[:count] {
			tensors[id] = segment[p.Tensors[id].Addr-start:][:p.Tensors[id].Bytes()]
		}
		activations = activations[count:]
	}
	return tensors, nil
}

// allocate refuses what would end the process.
func allocate(size int) ([]byte, error) {
	t, err := npu.Zeros(npu.U8, roundUp8(size))
	if err != nil {
		return nil, fmt.Errorf("the simulated memory is too large to hold values (sim.Time needs none): %w", err)
	}
	return t.Bytes(), nil
}

func roundUp8(n int) int { return (n + 7) &^ 7 }
