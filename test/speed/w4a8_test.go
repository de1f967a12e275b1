package speed

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/ref"
	"npulab/sim"
	"npulab/test/onnxtest"
)

const side, group = 4096, 128

// BenchmarkW4A8BesideONNXRuntime gives the time of one product, from floats to floats.
// With one row it goes round 264 MiB of weights, so that none are in a cache.
func BenchmarkW4A8BesideONNXRuntime(b *testing.B) {
	for _, size := range []struct{ rows, matrices int }{{1, 32}, {128, 1}} {
		b.Run(fmt.Sprint("rows=", size.rows), func(b *testing.B) {
			x, layers := ref.Randn(1, size.rows, side), make([]*layer, size.matrices)
			model := onnxtest.Model{Inputs: []onnxtest.Value{{Name: "x", Dims: []any{size.rows, side}}}}
			for i := range layers {
				layers[i] = addLayer(&model, i, size.rows)
			}
			// The two round their activations differently: by row here, and by group there.
			c := contest{path: model.Write(b), feed: npu.Feed{"x": x}, decibels: 35, parts: size.matrices}
			b.Run("kernel", func(b *testing.B) {
				outputs := npu.Feed{}
				c.race(b, func() npu.Feed {
					for _, l := range layers {
						outputs[l.name] = l.apply(simd.As[float32](x.Bytes()))
					}
					return outputs
				})
			})
			b.Run("npu_sim", func(b *testing.B) {
				session := must(sim.NewSession(must(compiler.Compile(must(models.Load(c.path)), must(devices.Get("pccx-v002"))))))
				c.race(b, func() npu.Feed { return must(session.Run(c.feed)).Outputs })
			})
		})
	}
}

// layer is a MatMulNBits made of the routines that the simulator calls.
type layer struct {
	name              string
	weights           simd.Weights
	scales, rowScales []float32
	steps             []int8
	y                 *npu.Tensor
	scratch           []simd.Scratch // by worker
}

// addLayer adds a product with random weights to a model, and returns the same product.
func addLayer(model *onnxtest.Model, index, rows int) *layer {
	nibbles, scales := make([]byte, side*side/2), ref.Rand(index, side, side/group)
	must(rand.NewChaCha8([32]byte{byte(index)}).Read(nibbles))
	l := &layer{
		name: fmt.Sprint("y", index), scales: make([]float32, side*side/group), rowScales: make([]float32, rows),
		steps: make([]int8, rows*side), y: must(npu.Zeros(npu.F32, rows, side)), scratch: make([]simd.Scratch, simd.Workers()),
	}
	// ONNX stores both by column.
	values := make([]int8, side*side)
	for k := 0; k < side; k += 2 {
		for column := range side {
			pair := nibbles[(column*side+k)/2]
			values[k*side+column], values[(k+1)*side+column] = int8(pair&0xf)-8, int8(pair>>4)-8
		}
	}
	for i, scale := range scales.Float32s() {
		l.scales[i%(side/group)*side+i/(side/group)] = scale
	}
	l.weights = simd.Pack(nil, 4, side, side, values, side)

	model.Outputs = append(model.Outputs, onnxtest.Value{Name: l.name, Dims: []any{rows, side}})
	model.Weights = append(model.Weights,
		onnxtest.Weight{Name: l.name + ".weights", Tensor: must(npu.FromBytes(npu.U8, nibbles, side, side/group, group/2))},
		onnxtest.Weight{Name: l.name + ".scales", Tensor: scales})
	model.Nodes = append(model.Nodes, onnxtest.Node{
		Op: "MatMulNBits", Domain: "com.microsoft", In: []string{"x", l.name + ".weights", l.name + ".scales"}, Out: []string{l.name},
		Attrs: map[string]any{"K": side, "N": side, "bits": 4, "block_size": group, "accuracy_level": 4},
	})
	return l
}

func (l *layer) apply(x []float32) *npu.Tensor {
	rows, y := len(l.rowScales), simd.As[float32](l.y.Bytes())
	simd.For(rows, side, func(_, lo, hi int) {
		var steps [side]float32
		for i := lo; i < hi; i++ {
			row := x[i*side:][:side]
			l.rowScales[i] = simd.AbsMax(row) / 127
			simd.Fill(steps[:], l.rowScales[i])
			simd.Div.Apply(steps[:], row, steps[:])
			simd.RoundToSteps(steps[:])
			simd.NarrowToBytes(l.steps[i*side:][:side], steps[:])
		}
	})
	simd.For(side/simd.MaxPanel, (rows+16)*side/4, func(worker, lo, hi int) {
		w, first := l.weights, lo*simd.MaxPanel
		w.N, w.Data = (hi-lo)*simd.MaxPanel, w.Data[first/simd.PanelWidth*w.PanelStride:]
		for i := range rows {
			clear(y[i*side+first:][:w.N])
		}
		simd.MatMulScaled(y[first:], side, l.steps, side, rows, w, l.scales[first:], side, group, &l.scratch[worker])
		var scale [side]float32
		for i := range rows {
			row := y[i*side+first:][:w.N]
			simd.Fill(scale[:w.N], l.rowScales[i])
			simd.Mul.Apply(row, row, scale[:])
		}
	})
	return l.y
}
