package ref_test

import (
	"fmt"

	"npulab/npu/ref"
)

func Example() {
	x := ref.Reshape(ref.Arange(6.0), 2, 3)
	e := ref.Exp(ref.Sub(x, ref.Max(x, -1, ref.KeepDims)))
	fmt.Println(ref.Div(e, ref.Sum(e, -1, ref.KeepDims)))
	fmt.Println(ref.Index(x, "::-1, 1:"), ref.ArgMax(x))
	// Output:
	// [[0.09003057 0.24472848 0.66524094]
	//  [0.09003057 0.24472848 0.66524094]]
	// [[4. 5.]
	//  [1. 2.]] 5
}

func ExampleCompare() {
	want := ref.Reshape(ref.Arange(32.0), 4, 8)
	got := ref.Replace(want, []float64{5.5, 13.25, 21.001, 28}, ":, 5")
	fmt.Println(ref.Compare(got, want))
	// Output:
	// max abs error  1
	// cosine         0.999939
	// SQNR           39.0 dB
	// identical      false
	//
	// Largest errors
	//   at       got  want  error
	//   [3 5]     28    29     -1
	//   [0 5]    5.5     5    0.5
	//   [1 5]  13.25    13   0.25
	//
	// Errors by size
	//   up to  elements
	//   1             3  ███
	//   0.001         1  █
	//   equal        28  ███████████████████████████
	//
	// Squared error by axis
	//   axis  worst index  its share  if even
	//      0            3      76.2%      25%
	//      1            5       100%    12.5%
}
