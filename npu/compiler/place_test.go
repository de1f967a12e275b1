package compiler_test

import (
	"fmt"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/ref"
	"npulab/sim"
)

// squareKernel takes statements that make c from a and b.
const squareKernel = `module square
tensor x: f32[256]
tensor w: f32[256]
tensor y: f32[256]
input x = x[16x16]
input w = w[16x16]
output y = y[16x16]
kernel k(x: f32, w: f32, y: f32)
  tile a: f32[16, 16]
  tile b: f32[16, 16]
  tile c: f32[16, 16]
  tile d: f32[16, 16]
  a[:16, :16] <- x[:16, :16]
  b[:16, :16] <- w[:16, :16]%s
  y[:16, :16] <- c[:16, :16]
call k
  x = x[16, 16]
  w = w[16, 16]
  y = y[16, 16]
`

// On systolic both units work in one memory, so nothing has to be moved between them.
func TestATileThatTwoUnitsWriteStaysCoherent(t *testing.T) {
	feed := npu.Feed{"x": ref.Randn(1, 16, 16), "w": ref.Randn(2, 16, 16)}
	for name, test := range map[string]struct{ body, refusal string }{
		"a product replaces some rows": {body: `
  c[:16, :16] = matmul(a[:16, :16], b[:16, :16])
  c[:16, :16] = Relu.f32(c[:16, :16])
  c[:8, :16] = matmul(b[:8, :16], a[:16, :16])`},
		"a product replaces loaded rows": {body: `
  c[:16, :16] <- x[:16, :16]
  c[8+:8, :16] = matmul(a[:8, :16], b[:16, :16])`},
		"a running sum is read": {body: `
  c[:16, :16] = f32(1)
  d[:16, :16] = f32(0)
  for p in 3 step 1
    d[:16, :16] = Add.f32(d[:16, :16], c[:16, :16])
    c[:16, :16] = matmul(a[:16, :16], b[:16, :16]) over p
  c[:16, :16] = Neg.f32(d[:16, :16])`},
		"a running sum is scaled": {refusal: "no route back into l0c", body: `
  c[:16, :16] = f32(0)
  for p in 3 step 1
    c[:16, :16] = Mul.f32(c[:16, :16], 0.5)
    c[:16, :16] = matmul(a[:16, :16], b[:16, :16]) over p`},
	} {
		text := fmt.Sprintf(squareKernel, test.body)
		want := must(sim.Run(must(compiler.CompileText(text, board("systolic"))), feed)).Outputs["y"]
		for _, device := range []string{"ascend-a2", "ascend-950"} {
			p, err := compiler.CompileText(text, board(device))
			if err != nil {
				if test.refusal == "" || !strings.Contains(err.Error(), test.refusal) {
					t.Errorf("%s, on %s: %v", name, device, err)
				}
			} else if c := ref.Compare(must(sim.Run(p, feed)).Outputs["y"], want); !c.Identical {
				t.Errorf("%s, on %s: %v", name, device, c)
			}
		}
	}
}

func TestCoresCannotBothTakeTripsAndShareRows(t *testing.T) {
	d := board("ascend-a2")
	text := strings.Replace(must(compiler.Compile(stack(1, 256, 256), d)).String(), "split vec", "split core", 1)
	if _, err := compiler.CompileText(text, d); err == nil || !strings.Contains(err.Error(), `and not over "core"`) {
		t.Errorf("error = %v", err)
	}
}
