package vectors

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/test/testenv"
)

func TestTheVerilogArray(t *testing.T) {
	example := func(name string) string { return filepath.Join(testenv.Root(t), "examples", "verilog", name) }
	feed := npu.Feed{"x": ref.Randn(1, 1, 3, 9, 9)}
	g := must(quant.Quantize(must(models.Load(example("net.yaml"))), quant.W8A8, quant.Round()))
	b, _ := replay(t, must(compiler.Compile(g, must(devices.Get(example("array.yaml"))))), feed)
	products := slices.DeleteFunc(slices.Clone(b.stream), func(in Instruction) bool { return in.Kind != "matmul" || in.Host })
	padded := func(in Instruction) bool {
		return !in.Host && in.Kind == "copy" && in.In[0].Layout != nil && len(b.Layouts[*in.In[0].Layout].Guards) > 0
	}
	if !slices.ContainsFunc(products, func(in Instruction) bool { return in.Adds }) || !slices.ContainsFunc(b.stream, padded) {
		t.Fatal("no product adds to its sums, or no load pads, so this does not test that")
	}
	for _, simulator := range []struct{ build, run []string }{
		{[]string{"verilator", "--binary", "--unroll-count", "1", "-MAKEFLAGS", "OPT_FAST=-O0 OPT_GLOBAL=-O0"}, []string{"./obj_dir/Vtestbench"}},
		{[]string{"iverilog", "-g2012"}, []string{"vvp", "a.out"}},
	} {
		t.Run(simulator.build[0], func(t *testing.T) {
			if _, err := exec.LookPath(simulator.build[0]); err != nil {
				testenv.Missing(t, "%v", err)
			}
			dir := t.TempDir()
			run := func(command []string, args ...string) {
				t.Helper()
				cmd := exec.CommandContext(t.Context(), command[0], slices.Concat(command[1:], args)...)
				cmd.Dir = dir
				if out, err := cmd.CombinedOutput(); err != nil {
					t.Fatalf("%v: %v\n%s", cmd, err, out)
				}
			}
			run(simulator.build, "-I"+b.dir, example("testbench.sv"), example("array.sv"))
			trace, dram, sums := filepath.Join(dir, "trace.txt"), filepath.Join(dir, "dram.hex"), "sums="+filepath.Join(dir, "sums.hex")

			run(simulator.run, "+vectors="+b.dir)
			if r := passes(t, b.dir, trace); r.Seen != r.Writers {
				t.Error(r)
			}
			passes(t, b.dir, dram, sums)

			names := func(want int, opts []Option, files ...string) {
				t.Helper()
				if r := must(Check(b.dir, files, opts...)); r.Difference == nil || r.Difference.Instruction.Number != want || r.Difference.Index[2]%4 != 1 || r.Difference.Actual == "" {
					t.Errorf("column 1 of instruction %d is wrong, and the report is: %v", want, r)
				}
			}
			last := products[len(products)-1].Number
			run(simulator.run, "+vectors="+b.dir, fmt.Sprint("+fault=", last))
			names(last, nil, trace)
			names(last, nil, dram, sums)
			if d := must(Check(b.dir, []string{dram})).Difference; d == nil || d.Instruction.Unit != "store" || !slices.Equal(d.Sources, []int{last}) {
				t.Errorf("global memory alone gives %+v", d)
			}

			// Later instructions overwrite an early one's sums, so its dump is taken soon after.
			early, stop := products[2].Number, products[3].Number+1
			run(simulator.run, "+vectors="+b.dir, fmt.Sprint("+fault=", early), fmt.Sprint("+stop=", stop))
			names(early, []Option{Instructions(stop)}, trace)
			names(early, []Option{Instructions(stop)}, dram, sums)
		})
	}
}
