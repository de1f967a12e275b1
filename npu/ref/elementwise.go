package ref

import (
	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/quick"
)

// chunk is how many elements are worked on at a time.
const chunk = 1024

// maxChain is the most element-wise operators that pass chunks on, and never store them.
const maxChain = 6

// stage is one operator of a chain. An operand with no store is what the stage before gives.
type stage struct {
	in    []strided
	dtype npu.DType
	cost  int // an element's rough time in nanoseconds
	apply chunkFunction

	nests   [3][]run
	periods [3]int // of operands that repeat within a chunk, as a scalar or a bias does
}

// chunkFunction fills dst from the same elements of each operand.
type chunkFunction func(dst []byte, in [3][]byte, w *workspace)

// elementwise evaluates the chain that ends in s.
func (e *evaluator) elementwise(s *step) (strided, error) {
	stages := make([]stage, len(s.chain))
	var stored []strided
	for i, link := range s.chain {
		in := make([]strided, len(link.in))
		for j, operand := range link.in {
			var err error
			if operand.passedOn {
				in[j].dtype = operand.DType()
			} else if in[j], err = e.operand(link, j); err != nil {
				return in[j], err
			}
		}
		stages[i] = stage{in: in, dtype: link.DType(), cost: 1, apply: float32Function(link.Op(), link.DType(), in)}
		if stages[i].apply == nil {
			stages[i].cost, stages[i].apply = 8, scalarFunction(link.Op(), link.DType(), in)
		}
		stages[i].apply = e.watched(link, stages[i].apply)
		for j := range in {
			if in[j].store != nil {
				in[j] = in[j].broadcast(s.shape)
				stored = append(stored, in[j])
			}
		}
	}
	order := leadingOrder(stored)
	out, err := e.allocate(s.DType(), s.shape, order)
	if err == nil {
		e.eachChunk(out, order, stages...)
	}
	return out, err
}

// eachChunk fills out, which is dense in the given order, through stages whose operands have its shape.
func (e *evaluator) eachChunk(out strided, order []int, stages ...stage) {
	n, cost := out.shape().Len(), 0
	for i := range stages {
		stages[i].walkIn(order, n)
		cost += stages[i].cost
	}
	e.blocks(n, 32*chunk, cost, func(w *workspace, first, end int) {
		var repeated [maxChain][3][]byte
		for i := range stages {
			for j, period := range stages[i].periods {
				if period > 0 {
					repeated[i][j] = stages[i].in[j].read(stages[i].nests[j], 0, min(n, chunk+period), w.raw[3*i+j][:])
				}
			}
		}
		for lo := first; lo < end; lo += chunk {
			hi := min(lo+chunk, end)
			var result []byte
			for i := range stages {
				s := &stages[i]
				var operands [3][]byte
				for j := range s.in {
					switch x := &s.in[j]; {
					case x.store == nil:
						operands[j] = result
					case s.periods[j] > 0:
						operands[j] = repeated[i][j][lo%s.periods[j]*x.width():][:(hi-lo)*x.width()]
					default:
						operands[j] = x.read(s.nests[j], lo, hi, w.raw[3*i+j][:])
					}
				}
				if result = w.passed[i%2][:held(s.dtype).Bytes(hi-lo)]; i == len(stages)-1 {
					result = out.store.data[lo*out.width():][:len(result)]
				}
				s.apply(result, operands, w)
			}
		}
	})
}

// walkIn works out how to read n elements of each operand in the given order.
func (s *stage) walkIn(order []int, n int) {
	for i, x := range s.in {
		if x.store == nil {
			continue
		}
		if s.nests[i] = x.nest(order); n > 1 && s.nests[i][0].stride == 0 && count(s.nests[i][1:]) <= chunk {
			s.periods[i] = count(s.nests[i][1:])
		}
	}
}

// scalarFunction is the definition of an element-wise operator.
func scalarFunction(op *npu.Op, result npu.DType, in []strided) chunkFunction {
	return func(dst []byte, operands [3][]byte, w *workspace) {
		xs := w.words[0][:len(dst)/held(result).Bytes(1)]
		for i, x := range in {
			held(x.dtype).Load(w.words[i][:len(xs)], operands[i], 0)
		}
		op.Apply(xs, result, in[len(in)-1].dtype, xs, w.words[1][:], w.words[2][:])
		held(result).Store(dst, 0, xs)
	}
}

// encode rounds values to dtype, and stores them as a strided tensor holds them.
func encode(dtype npu.DType, dst []byte, values []float64) {
	if dtype == npu.I4 {
		for i, v := range values {
			values[i] = dtype.Round(v)
		}
	}
	held(dtype).Encode(dst, 0, values)
}

// float32Function returns a quicker way to the bits of [scalarFunction], or nil.
func float32Function(op *npu.Op, result npu.DType, in []strided) chunkFunction {
	from := in[len(in)-1].dtype
	step := quick.NewStep(op, result, from)
	if step == nil {
		return nil
	}
	if op.Name == "Pow" && from == npu.F32 && in[1].store != nil && in[1].shape().Len() == 1 && floats(in[1].store.data)[in[1].offset] == 2 {
		step = func(result, x, _, _ []float32) { simd.Mul.Apply(result, x, x) }
	}
	return func(dst []byte, operands [3][]byte, w *workspace) {
		n := len(dst) / held(result).Bytes(1)
		var xs [3][]float32
		for i, x := range in {
			xs[i] = w.float32s(i, x.dtype, operands[i], n)
		}
		if result == npu.F32 {
			step(floats(dst), xs[0], xs[1], xs[2])
			return
		}
		step(w.floats[3][:n], xs[0], xs[1], xs[2])
		quick.Store(dst, held(result), 0, w.floats[3][:n])
	}
}

// float32s returns n elements as float32: where they lie, or else in space number i.
func (w *workspace) float32s(i int, dtype npu.DType, data []byte, n int) []float32 {
	if dtype == npu.F32 {
		return floats(data)[:n]
	}
	quick.Load(w.floats[i][:n], held(dtype), data, 0)
	return w.floats[i][:n]
}
