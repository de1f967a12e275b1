package sim_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/sim"
	"npulab/test/synth"
)

// partialProduct is rows lo to hi of a·b, over its first terms.
func partialProduct(feed npu.Feed, lo, hi, terms int) (sums []float32) {
	a, b := feed["a"].Float32s(), feed["b"].Float32s()
	for i := lo; i < hi; i++ {
		for j := range 20 {
			var sum float32
			for p := range terms {
				sum = float32(math.FMA(float64(a[i*30+p]), float64(b[p*20+j]), float64(sum)))
			}
			sums = append(sums, sum)
		}
	}
	return sums
}

func TestDebuggerShowsPartialSums(t *testing.T) {
	for _, board := range []string{"systolic", "ascend-a2", "ascend-950"} {
		p, feed, productLine, _ := exponentOfProduct(board)
		d := must(sim.Debug(p, feed))
		must(d.RunTo(productLine + " when i=1 j=2"))
		if shown := d.String(); !strings.Contains(shown, "before "+productLine) || !strings.Contains(shown, "iteration 2 of 0 to 3: indices 16 to 23") {
			t.Errorf("%s: it shows\n%s", board, shown)
		}
		if !slices.Equal(must(d.Buffer("acc")).Float32s(), partialProduct(feed, 16, 32, 16)) {
			t.Errorf("%s: acc is not the sum of two iterations", board)
		}
		must(d.StepLine())
		if !slices.Equal(must(d.Buffer("acc")).Float32s(), partialProduct(feed, 16, 32, 24)) {
			t.Errorf("%s: after the line, acc is not the sum of three iterations", board)
		}
		must(must(d.RunTo("matmul( when i=2, j=3")).Step())
		if !slices.Equal(must(d.Result()).Float32s(), partialProduct(feed, 32, 40, 30)) {
			t.Errorf("%s: the last product does not give the last 8 rows", board)
		}
	}
}

func TestDebuggerStopsAtTextLinesAndRefusesOthers(t *testing.T) {
	p, feed, productLine, expLine := exponentOfProduct("systolic")
	d := must(sim.Debug(p, feed))
	for want, try := range map[string]func() error{
		"there are some at " + productLine: func() error { _, err := d.RunTo("9999"); return err },
		"has iterations 0 to 2, not 3":     func() error { _, err := d.RunTo(expLine + " when i=3"); return err },
		`no loop named "j"`:                func() error { _, err := d.RunTo(expLine + " when j=0"); return err },
		`did you mean "acc"`:               func() error { _, err := d.Buffer("ac"); return err },
		"not [9]":                          func() error { _, err := d.Buffer("acc", 9); return err },
		"no operation has run":             func() error { _, err := d.Result(); return err },
		"has not ended":                    func() error { _, err := d.Outputs(); return err },
	} {
		if err := try(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want %q", err, want)
		}
	}
	stopped, stop := context.WithCancel(t.Context())
	stop()
	if _, err := d.Finish(sim.WithContext(stopped)); !errors.Is(err, context.Canceled) {
		t.Errorf("an interrupt gives %v", err)
	}
	number := 1 + slices.IndexFunc(strings.Split(p.String(), "\n"), func(line string) bool { return strings.Contains(line, "Exp.f32") })
	for iteration := range 3 {
		if shown := must(d.RunTo(fmt.Sprint("text:", number))).String(); !strings.Contains(shown, "before "+expLine) || !strings.Contains(shown, fmt.Sprint("iteration ", iteration)) {
			t.Errorf("on visit %d it shows\n%s", iteration, shown)
		}
	}
	if _, err := d.RunTo(expLine); err == nil || !d.Done() {
		t.Errorf("running past the end gives %v", err)
	}
}

func TestDebuggedRunsGiveTheSameOutputs(t *testing.T) {
	for seed := range 8 {
		p, feed := synth.Program(t, seed)
		d := must(sim.Debug(p, feed))
		for !d.Done() {
			must(must(d.Step()).Result())
		}
		for name, want := range must(sim.Run(p, feed)).Outputs {
			if !bytes.Equal(must(d.Outputs())[name].Bytes(), want.Bytes()) {
				t.Errorf("seed %d: output %s differs", seed, name)
			}
		}
	}
}
