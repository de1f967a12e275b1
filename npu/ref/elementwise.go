package ref

import (
	"npulab/internal/simd"
	"npulab/npu"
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
func (e *evaluator) elementwise(s *step) strided {
	stages := make([]stage, len(s.chain))
	var stored []strided
	for i, link := range s.chain {
		in := make([]strided, len(link.in))
		for j, operand := range link.in {
			if operand.passedOn {
				in[j].dtype = operand.DType()
			} else {
				in[j] = e.operand(link, j)
			}
		}
		stages[i] = stage{in: in, dtype: link.DType(), cost: 1, apply: e.watched(link, operatorFunction(link.Op(), link.DType(), in))}
		if table := link.Attrs().Ints("table"); table != nil {
			stages[i].apply = lookupFunction(table, link.DType(), in[0].dtype)
		}
		if link.DType().Working() != npu.F32 {
			stages[i].cost = 8
		}
		for j := range in {
			if in[j].store != nil {
				in[j] = in[j].broadcast(s.shape)
				stored = append(stored, in[j])
			}
		}
	}
	order := leadingOrder(stored)
	out := e.allocate(s.DType(), s.shape, order)
	e.eachChunk(out, order, stages...)
	return out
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

// operatorFunction applies an element-wise operator.
func operatorFunction(op *npu.Op, result npu.DType, in []strided) chunkFunction {
	return func(dst []byte, operands [3][]byte, w *workspace) {
		n := len(dst) / held(result).Bytes(1)
		var xs [3]npu.Elements
		for i, x := range in {
			xs[i] = w.elements(i, x.dtype, operands[i], n)
		}
		w.produce(result, dst, n, func(y npu.Elements) { op.Apply(y, xs[:len(in)]...) })
	}
}

func lookupFunction(table npu.Table, result, operand npu.DType) chunkFunction {
	return func(dst []byte, operands [3][]byte, w *workspace) {
		n := len(dst) / held(result).Bytes(1)
		w.produce(result, dst, n, func(y npu.Elements) { table.Apply(y, w.elements(0, operand, operands[0], n)) })
	}
}

// elements returns n stored elements as operators take them: where they lie, or else in space number i.
func (w *workspace) elements(i int, dtype npu.DType, data []byte, n int) npu.Elements {
	if dtype.Working() == dtype {
		return npu.Elements{DType: dtype, Data: data[:dtype.Bytes(n)]}
	}
	return npu.Elements{DType: dtype, Data: simd.Bytes(w.float32s(i, dtype, data, n))}
}

// produce has an operator fill n elements, and leaves them stored in dst.
func (w *workspace) produce(dtype npu.DType, dst []byte, n int, fill func(npu.Elements)) {
	if dtype.Working() == dtype {
		fill(npu.Elements{DType: dtype, Data: dst[:dtype.Bytes(n)]})
		return
	}
	fill(npu.Elements{DType: dtype, Data: simd.Bytes(w.floats[3][:n])})
	held(dtype).StoreFloat32s(dst, 0, w.floats[3][:n])
}

// encode rounds values to dtype, and stores them as a strided tensor holds them.
func encode(dtype npu.DType, dst []byte, values []float64) {
	if dtype.Bits() == 4 {
		for i, v := range values {
			values[i] = dtype.Round(v)
		}
	}
	held(dtype).Encode(dst, 0, values)
}

// float32s returns n elements as float32: where they lie, or else in space number i.
func (w *workspace) float32s(i int, dtype npu.DType, data []byte, n int) []float32 {
	if dtype == npu.F32 {
		return floats(data)[:n]
	}
	held(dtype).LoadFloat32s(w.floats[i][:n], data, 0)
	return w.floats[i][:n]
}
