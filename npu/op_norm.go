package npu

func init() { register(KindComposite, normOps...) }

var normOps = []*Op{
	{Name: "ReduceMean", needs: Attrs{"axes": aList}, inputs: 1, floatOnly: true, expand: expandMean},
	{Name: "Softmax", needs: Attrs{"axis": anInt}, inputs: 1, floatOnly: true, expand: expandSoftmax},
	{Name: "LayerNorm", needs: Attrs{"epsilon": aFloat}, inputs: 3, optional: 1, floatOnly: true, expand: expandLayerNorm},
	{Name: "RMSNorm", needs: Attrs{"epsilon": aFloat}, inputs: 2, optional: 1, floatOnly: true, expand: expandRMSNorm},
}

func expandMean(in []*Value, attrs Attrs) (*Value, error) {
	// The count, and the sum, could be too large for a narrow float.
	x := Cast(in[0], in[0].dtype.Accumulator())
	sum := apply("ReduceSum", attrs, x)
	count := x.graph.Scalar(x.dtype, float64(x.shape.Len()/sum.shape.Len()))
	return Cast(Div(sum, count), in[0].dtype), nil
}

func expandSoftmax(in []*Value, attrs Attrs) (*Value, error) {
	x, axis := Cast(in[0], in[0].dtype.Accumulator()), attrs.Int("axis")
	e := Exp(Sub(x, ReduceMax(x, axis)))
	return Cast(Div(e, ReduceSum(e, axis)), in[0].dtype), nil
}

func expandLayerNorm(in []*Value, attrs Attrs) (*Value, error) {
	x := Cast(in[0], in[0].dtype.Accumulator())
	centred := Sub(x, ReduceMean(x, -1))
	variance := ReduceMean(Mul(centred, centred), -1)
	deviation := Sqrt(Add(variance, x.graph.Scalar(x.dtype, attrs.Float("epsilon"))))
	y := Mul(Cast(Div(centred, deviation), in[0].dtype), in[1])
	if len(in) > 2 {
		y = Add(y, in[2])
	}
	return y, nil
}

func expandRMSNorm(in []*Value, attrs Attrs) (*Value, error) {
	x := Cast(in[0], in[0].dtype.Accumulator())
	rms := Sqrt(Add(ReduceMean(Mul(x, x), -1), x.graph.Scalar(x.dtype, attrs.Float("epsilon"))))
	y := Cast(Div(x, rms), in[0].dtype)
	if len(in) > 1 {
		y = Mul(y, in[1])
	}
	return y, nil
}

// Softmax normalizes exp(x) along an axis.
func Softmax(x *Value, axis int) *Value { return apply("Softmax", Attrs{"axis": axis}, x) }

// LayerNorm gives the last axis zero mean and unit variance, then applies gain
// and bias. The bias may be nil.
func LayerNorm(x, gain, bias *Value, epsilon float64) *Value {
	return apply("LayerNorm", Attrs{"epsilon": epsilon}, withOptional(x, gain, bias)...)
}

// RMSNorm divides the last axis by its root mean square, then applies gain, which may be nil.
func RMSNorm(x, gain *Value, epsilon float64) *Value {
	return apply("RMSNorm", Attrs{"epsilon": epsilon}, withOptional(x, gain)...)
}
