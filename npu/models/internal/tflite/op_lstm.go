package tflite

import (
	"math"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/affine"
	"npulab/npu/models/internal/reading"
)

// The places of an LSTM's inputs. A group has one for each gate; the peepholes have none for the candidate.
const (
	inputWeights, stateWeights, peepholes, gateBiases = 1, 5, 9, 12
	projectionWeights, projectionBias                 = 16, 17
	stateInput, cellInput, normGains                  = 18, 19, 20
)

const (
	inputGate = iota
	forgetGate
	candidateGate
	outputGate
	gateCount
)

// stackOrder has the gates as their weights are stacked, with all that take the logistic function side by side. It is its own inverse.
var stackOrder = [gateCount]int{inputGate, forgetGate, outputGate, candidateGate}

// The places of the options that both LSTM operators have.
const lstmActivation, cellLimit, projectionLimit, lstmAsymmetric = 0, 1, 2, 4

// lstm unrolls a recurrence. The weights of all gates are stacked, so that a step has one product.
type lstm struct {
	*node
	first, width         int // the first gate that it has, and the size of each
	fromInput, fromState product
	state, cell          *npu.Value
}

// lstmStep reads the operator that takes one step.
func lstmStep(n *node) *npu.Value {
	const basicKernel = 3
	if n.options.flag(basicKernel) {
		refuse("the basic kernel is not supported; convert the model to UNIDIRECTIONAL_SEQUENCE_LSTM")
	}
	return withoutAxes(n.unroll(withAxis(n.ofRank(0, 2), 0)), 0)
}

func sequenceLSTM(n *node) *npu.Value {
	const timeMajor, diagonal = 3, 5
	if n.options.flag(diagonal) {
		refuse("diagonal recurrent weights are not supported")
	}
	x := n.ofRank(0, 3)
	if n.options.flag(timeMajor) {
		return n.unroll(x)
	}
	return npu.Transpose(n.unroll(npu.Transpose(x, 1, 0, 2)), 1, 0, 2)
}

// unroll takes [steps, batch, inputs], and gives the state after each step.
func (n *node) unroll(x *npu.Value) *npu.Value {
	steps, batch := x.Shape()[0], x.Shape()[1]
	l := &lstm{node: n}
	if !n.has(inputWeights) { // The input gate is then what the forget gate leaves.
		l.first = forgetGate
	}
	l.fromInput, l.fromState = n.dense(l.stacked(inputWeights), nil), n.dense(l.stacked(stateWeights), nil)
	l.width = l.fromInput.w.Shape()[1] / (gateCount - l.first)
	l.state, l.cell = n.initial(stateInput, batch, l.fromState.w.Shape()[0]), n.initial(cellInput, batch, l.width)
	prepare := l.onReals
	if n.quantized() {
		prepare = l.onIntegers
	}
	inputs, step := prepare(npu.Reshape(x, steps*batch, -1))
	n.budget.Afford(min(steps, reading.MaxListed) * 16 * reading.NodeCost) // No step has fewer nodes.
	states := reading.Tabulate(steps, func(t int) *npu.Value {
		step(reading.Slice(inputs, 0, t*batch, batch, 1))
		n.budget.PayFor(valid(l.state))
		n.budget.Spend(len(l.fromState.weights.scales))
		return l.state
	})
	n.input(stateInput).value, n.input(cellInput).value = l.state, l.cell
	return npu.Reshape(reading.Concat(0, states), steps, batch, -1)
}

// initial returns a state before the first step. One that is reset suits any batch.
func (n *node) initial(i, batch, width int) *npu.Value {
	if t := n.input(i); t.variable && t.value == nil {
		t.shape = npu.Shape{batch, width}
	}
	return valid(npu.Reshape(n.in(i), batch, width))
}

// stacked joins the constants of a group along their first axis, with a scale for each row.
func (l *lstm) stacked(group int) *tensor {
	like := l.input(group + outputGate)
	if len(like.shape) == 0 || like.dtype == npu.I4 {
		refuse("its input %d, of %v%v, is not supported", group+outputGate+1, like.dtype, like.shape)
	}
	all := &tensor{name: l.names.unique(like.name + "_stacked"), dtype: like.dtype, shape: slices.Clone(like.shape)}
	all.shape[0] *= gateCount - l.first
	for _, gate := range stackOrder[l.first:] {
		t := l.input(group + gate)
		if t.value != nil && t.value.Data() == nil || t.dtype != like.dtype || !slices.Equal(t.shape, like.shape) {
			refuse("its inputs %d to %d must be constants of one type and shape", group+l.first+1, group+gateCount)
		}
		l.constant(t)
		all.data = append(all.data, t.data...)
		if t.quantized() {
			scales, zeros := t.channels(0)
			l.budget.Spend(16 * t.shape[0])
			all.scales = append(all.scales, slices.Repeat(scales, max(0, t.shape[0])/len(scales))...)
			all.zeros = []int{zeros[0] + t.shift()}
		}
	}
	return all
}

func (l *lstm) gate(all *npu.Value, gate int) *npu.Value {
	return npu.Slice(all, -1, (stackOrder[gate]-l.first)*l.width, l.width, 1)
}

// onReals is for floats and hybrid layers. It returns the input's share of all steps' gates, and what takes a step.
func (l *lstm) onReals(x *npu.Value) (inputs *npu.Value, step func(input *npu.Value)) {
	asymmetric, biases := l.options.flag(lstmAsymmetric), l.value(l.stacked(gateBiases))
	l.fromInput.asymmetric, l.fromState.asymmetric = asymmetric, asymmetric
	normalized := l.has(normGains + forgetGate)
	if !normalized {
		l.fromInput.bias = biases
	}
	squash := npu.Tanh
	if l.options.enum(lstmActivation) != tanhActivation {
		squash = l.activation(lstmActivation).apply
	}
	limited := func(v *npu.Value, option int) *npu.Value {
		if limit := l.options.float(option); limit > 0 {
			return activation{-limit, limit}.apply(v)
		}
		return v
	}
	return l.fromInput.real(x), func(input *npu.Value) {
		all := npu.Add(l.fromState.real(l.state), input)
		sum := func(gate int) *npu.Value {
			y := l.gate(all, gate)
			if peephole := peepholes + min(gate, candidateGate); gate != candidateGate && l.has(peephole) {
				y = npu.Add(y, npu.Mul(l.cell, l.reals(l.input(peephole))))
			}
			if normalized {
				const epsilon = 1e-8
				return npu.LayerNorm(y, l.in(normGains+gate), l.gate(biases, gate), epsilon)
			}
			return y
		}
		forget := npu.Sigmoid(sum(forgetGate))
		var admit *npu.Value
		if l.first == inputGate {
			admit = npu.Sigmoid(sum(inputGate))
		} else {
			admit = npu.Sub(scalar(forget, 1), forget)
		}
		l.cell = limited(npu.Add(npu.Mul(forget, l.cell), npu.Mul(admit, squash(valid(sum(candidateGate))))), cellLimit)
		l.state = npu.Mul(npu.Sigmoid(sum(outputGate)), squash(l.cell))
		if l.has(projectionWeights) {
			projection := l.dense(l.input(projectionWeights), l.optional(projectionBias))
			projection.asymmetric = asymmetric
			l.state = limited(projection.real(l.state), projectionLimit)
		}
	}
}

// onIntegers follows TFLite Micro. The gates' sums are Q3.12, their results Q0.15, and the cell is I16.
func (l *lstm) onIntegers(x *npu.Value) (inputs *npu.Value, step func(input *npu.Value)) {
	extras := slices.Concat(lists.Range(peepholes, gateBiases), []int{projectionWeights, projectionBias}, lists.Range(normGains, normGains+gateCount))
	if l.first != inputGate || slices.ContainsFunc(extras, l.has) || l.options.enum(lstmActivation) != tanhActivation {
		refuse("on integers it takes four gates and tanh, with no peepholes, projection or layer norm; quantize only its weights")
	}
	sums, results := affine.NewFormat(npu.I16, 0x1p-12, 0), affine.NewFormat(npu.I16, 0x1p-15, 0)
	stateFormat, cellFormat := l.fixed(stateInput).Format, l.fixed(cellInput).Format
	// The tanh of the cell takes its scale for a power of two.
	squashed, limited := affine.NewFormat(npu.I16, math.Exp2(math.Round(math.Log2(cellFormat.Scale))), 0), cellFormat
	if cellFormat.DType != npu.I16 {
		refuse("its cell must be i16, not %v", cellFormat.DType)
	}
	if limit := l.options.float(cellLimit); limit > 0 {
		limited.Largest = int(min(limit/cellFormat.Scale, math.MaxInt16))
		limited.Least = -limited.Largest
	}
	l.fromInput.bias = l.value(l.stacked(gateBiases))
	inputs = l.fromInput.fixed(affine.Fixed{Values: x, Format: l.fixed(0).Format}, sums).Values
	return inputs, func(input *npu.Value) {
		recalled := l.fromState.fixed(affine.Fixed{Values: l.state, Format: stateFormat}, sums)
		all := sums.Saturate(npu.Add(recalled.Centred(), npu.Cast(input, npu.I32))).Values
		candidate := affine.Tanh(affine.Fixed{Values: valid(l.gate(all, candidateGate)), Format: sums}, results)
		others := affine.Logistic(affine.Fixed{Values: npu.Slice(all, -1, 0, stackOrder[candidateGate]*l.width, 1), Format: sums}, results)
		gate := func(gate int) affine.Fixed { return affine.Fixed{Values: l.gate(others.Values, gate), Format: results} }
		kept := affine.Mul(gate(forgetGate), affine.Fixed{Values: l.cell, Format: cellFormat}, cellFormat)
		added := affine.Mul(gate(inputGate), candidate, cellFormat)
		l.cell = limited.Saturate(npu.Add(kept.Centred(), added.Centred())).Values
		l.state = affine.Mul(affine.Tanh(affine.Fixed{Values: l.cell, Format: squashed}, results), gate(outputGate), stateFormat).Values
	}
}
