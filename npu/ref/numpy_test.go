package ref_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"os"
	"os/exec"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/ref"
	"npulab/test/testenv"
)

var (
	numpySeed  = flag.String("seed", "1", "of the random cases for NumPy")
	numpyCases = flag.String("cases", "200", "random cases for NumPy, for each function")
)

var arrayFunctions = map[string]any{
	"Neg": ref.Neg, "Abs": ref.Abs, "Sign": ref.Sign, "Floor": ref.Floor, "Ceil": ref.Ceil,
	"Round": ref.Round, "Sqrt": ref.Sqrt, "Exp": ref.Exp, "Log": ref.Log, "Log2": ref.Log2,
	"Log10": ref.Log10, "Sin": ref.Sin, "Cos": ref.Cos, "Tanh": ref.Tanh, "IsNaN": ref.IsNaN,
	"IsFinite": ref.IsFinite, "Not": ref.Not, "Add": ref.Add, "Sub": ref.Sub, "Mul": ref.Mul,
	"Div": ref.Div, "FloorDiv": ref.FloorDiv, "Mod": ref.Mod, "Pow": ref.Pow, "Maximum": ref.Maximum,
	"Minimum": ref.Minimum, "Equal": ref.Equal, "NotEqual": ref.NotEqual, "Less": ref.Less, "LessEqual": ref.LessEqual,
	"Greater": ref.Greater, "GreaterEqual": ref.GreaterEqual, "And": ref.And, "Or": ref.Or, "Where": ref.Where,
	"Clip": ref.Clip, "Sum": ref.Sum, "Prod": ref.Prod, "Mean": ref.Mean, "Var": ref.Var,
	"Std": ref.Std, "Max": ref.Max, "Min": ref.Min, "All": ref.All, "Any": ref.Any,
	"ArgMax": ref.ArgMax, "ArgMin": ref.ArgMin, "CumSum": ref.CumSum, "Sort": ref.Sort, "ArgSort": ref.ArgSort,
	"ExpandDims": ref.ExpandDims, "Concatenate": ref.Concatenate, "Stack": ref.Stack, "Zeros": ref.Zeros, "Ones": ref.Ones,
	"Full": ref.Full, "IsClose": ref.IsClose, "AllClose": ref.AllClose, "Index": ref.Index, "Replace": ref.Replace,
	"Reshape": ref.Reshape, "Transpose": ref.Transpose, "Squeeze": ref.Squeeze, "BroadcastTo": ref.BroadcastTo, "MatMul": ref.MatMul,
	"Einsum": ref.Einsum, "AsType": ref.AsType, "Arange": ref.Arange, "Linspace": ref.Linspace, "Eye": ref.Eye,
	"Array": ref.Array,
}

// inexact functions round otherwise than NumPy's; all others must give its very values.
var inexact = strings.Fields("Exp Log Log2 Log10 Sin Cos Tanh Pow Sum Prod Mean Var Std CumSum MatMul Einsum Arange Linspace")

type argument struct {
	Int   *int
	Float *float64
	Bool  *bool
	Str   *string
	DType npu.DType
	Shape []int
	Hex   *string
}

func (a argument) value() any {
	switch {
	case a.Int != nil:
		return *a.Int
	case a.Float != nil:
		return *a.Float
	case a.Bool != nil:
		return *a.Bool
	case a.Str != nil:
		return *a.Str
	case a.Hex == nil:
		return a.DType
	}
	return must(npu.FromBytes(a.DType, must(hex.DecodeString(*a.Hex)), a.Shape...))
}

// failure returns the message with which f panics, or "" if it does not.
func failure(f func()) (message string) {
	defer func() {
		switch r := recover().(type) {
		case runtime.Error:
			message = "CRASH: " + r.Error()
		case nil:
		default:
			message = fmt.Sprint(r)
		}
	}()
	f()
	return ""
}

func TestArraysAgreeWithNumPy(t *testing.T) {
	command := exec.Command(testenv.Python(t, "numpy"), "testdata/array_cases.py", *numpySeed, *numpyCases)
	command.Stderr = os.Stderr
	answered, faults, total := map[string]bool{}, map[string]int{}, 0
	for line := range bytes.Lines(must(command.Output())) {
		var test struct {
			Func, Text, Raises string
			Args               []argument
			Want               argument
		}
		if err := json.Unmarshal(line, &test); err != nil {
			t.Fatal(err)
		}
		var args []reflect.Value
		for _, a := range test.Args {
			args = append(args, reflect.ValueOf(a.value()))
		}
		var got *npu.Tensor
		problem := failure(func() { got = ref.Array(reflect.ValueOf(arrayFunctions[test.Func]).Call(args)[0].Interface()) })
		switch total++; {
		case test.Raises != "" && strings.HasPrefix(problem, "ref."+test.Func+": "):
			continue
		case test.Raises != "":
			problem = fmt.Sprintf("gave %v %s, but NumPy raises %s", got, problem, test.Raises)
		case problem == "":
			want := test.Want.value().(*npu.Tensor)
			if answered[test.Func] = true; !agree(got, want, slices.Contains(inexact, test.Func)) {
				problem = fmt.Sprint(npu.Feed{"got": got, "want": want})
			} else if want.String() != test.Text {
				problem = fmt.Sprintf("%v prints as\n%v\nwant\n%s", want.DType(), want, test.Text)
			}
		}
		if problem != "" {
			if faults[test.Func]++; faults[test.Func] <= 2 {
				t.Errorf("%.500s\n%.900s", line, problem)
			}
		}
	}
	if t.Logf("%d cases, with faults in %v", total, faults); len(answered) != len(arrayFunctions) {
		t.Errorf("%d of %d functions gave a result", len(answered), len(arrayFunctions))
	}
}

func agree(got, want *npu.Tensor, inexact bool) bool {
	if got.DType() != want.DType() || !slices.Equal(got.Shape(), want.Shape()) {
		return false
	}
	if !got.DType().IsFloat() {
		return bytes.Equal(got.Bytes(), want.Bytes())
	}
	tolerance, gots := 0.0, got.Float64s()
	if inexact {
		tolerance = map[npu.DType]float64{npu.F16: 1e-2, npu.F32: 2e-6, npu.F64: 1e-13}[got.DType()]
	}
	scale := 1.0 // a sum that cancels has the error of its terms
	for _, w := range want.Float64s() {
		if math.Abs(w) > scale && !math.IsInf(w, 0) {
			scale = math.Abs(w)
		}
	}
	for i, w := range want.Float64s() {
		if g := gots[i]; g != w && !(math.IsNaN(g) && math.IsNaN(w)) && !(math.Abs(g-w) <= tolerance*scale) {
			return false
		}
	}
	return true
}
