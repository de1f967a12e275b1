package custom_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/custom"
	"npulab/npu/internal/sandbox"
	"npulab/npu/ref"
	"npulab/sim"
)

func TestFaultsOfCNameTheKernelAndTheLine(t *testing.T) {
	needC(t)
	const head = "#include <npulab.h>\n#include <assert.h>\n#include <stdio.h>\nNPU_KERNEL(bad, \"f32 -> f32\") {\n" +
		"const float *x = npu_input_f32(call, 0); float *y = npu_output_f32(call, 0); int n = npu_count(call);\n"
	for body, want := range map[string]string{
		"y[0] = x[0] +;":                           "bad.c:6:14: error: expected expression",
		"for (int i = 0; i <= n; i++) y[i] = 1;":   "bad.c:6: it wrote element 1021 of output 0, which has 1021",
		"y[0] = x[-1];":                            "bad.c:6: it read element -1 of input 0",
		"*(float *)0 = 1;":                         "bad.c:6: it wrote through a NULL pointer",
		"while (n > 0) {}":                         "bad.c:6: it was stopped",
		"for (int i = 1; i < n; i++) y[i] = 1;":    "it left element 0 of output 0 unwritten",
		"assert(n == 3);":                          "bad.c:6: it failed: assert(n == 3)",
		"y[0] = npu_input_f16(call, 0)[0];":        "bad.c:6: it failed: that input is not f16",
		"static float s; y[0] = s += x[0];":        "bad.c:6: it wrote to a global variable",
		"for (int i = 0; i < n; i++) y[i] = x[0];": "tiling would change them",
		`puts("hello");`:                           "cannot print",
	} {
		_, err := custom.RegisterC("bad", head+body+"\n}")
		wantError(t, err, "kernel bad: ", want)
	}
	if npu.LookupKernel("bad") != nil {
		t.Error("a faulty kernel was registered")
	}
}

func TestOverrunsOfAKernelsOwnArrays(t *testing.T) {
	needC(t)
	const head = "#include <string.h>\nstatic const float T[5] = {1, 2, 3, 4, 5}, U[5] = {6, 7, 8, 9, 10};\n" +
		"__attribute__((noinline)) float at(const float *p, int i) { return p[i]; }\n" +
		"__attribute__((noinline)) void set(float *p, int n, float x) { while (n--) *p++ = x; }\n" +
		"float own(float x, float y) { int i = fabsf(y) < 99 ? 1 : y;\n"
	for _, c := range []struct {
		body string
		// The index is 1 on the sample, then last, which is right, and then bad.
		last, bad float32
		want      string
	}{
		{"return T[i - (i > 1) * 100] + U[i & 3];", 104, 105, "own.c:6: it used index 5 of a const float[5]"},
		{"return T[i - (i > 1) * 100LL];", 100, 99, "own.c:6: it used index -1 of a const float[5]"},
		{"static const char G[2][3] = {{1, 2, 3}, {4, 5, 6}}; return G[0][i % 100];", 102, 103, "own.c:6: it used index 3 of a const char[3]"},
		{"float a[4] = {0}; a[i % 100] = x; return a[1] + 1;", 103, 104, "own.c:6: it used index 4 of a float[4]"},
		{"const float *p = x > 9 ? T : U; return p[i % 1000];", 1004, 1500, "own.c:6: it went outside an array through a pointer"},
		{"return at(T, i % 100) + at(U, 0);", 104, 105, "own.c:3: it read at byte 20 of T, which has 20"},
		{"return at(T, 0) + at(U, i - (i > 1) * 100);", 100, 99, "own.c:3: it read at byte -4 of U, which has 20"},
		{"float a[5], b[5]; set(b, 5, x); set(a, i % 100, x); return at(a, 0) + at(b, 0);", 105, 106, "own.c:4: it wrote outside a local array"},
		{"float a[300]; set(a, 300, x); return at(a, i - (i > 1) * 100);", 100, 99, "own.c:3: it read outside a local array"},
		{"float a[2 + (x > 0)]; set(a, i % 100, x); return at(a, 0);", 103, 104, "own.c:4: it wrote outside a local array"},
		{`static const char *N[] = {"a", "bcdef"}; return strlen(N[i % 100]);`, 101, 102, "own.c:6: it used index 2 of a const char *[2]"},
		{"float a[8]; memcpy(a, T, 4 * (i % 100)); return at(a, 0);", 105, 106, "own.c:6: it read at byte 20 of T"},
	} {
		k, err := custom.RegisterC("own", head+c.body+"\n}")
		if err != nil {
			t.Errorf("%s: %v", c.body, err)
			continue
		}
		g := npu.NewGraph("net")
		g.Output("z", k.Apply(g.Input("x", npu.F32, 1), g.Input("y", npu.F32, 1)))
		run := func(index float32) error {
			_, err := ref.Run(g, npu.Feed{"x": must(npu.FromFloat32s([]float32{1}, 1)), "y": must(npu.FromFloat32s([]float32{index}, 1))})
			return err
		}
		if err := run(c.last); err != nil {
			t.Errorf("%s: %v", c.body, err)
		}
		wantError(t, run(c.bad), "kernel own: ", c.want)
	}
}

// The wrapper stands for a toolchain that has dropped the older name of the target.
func TestAToolchainWithOnlyWASIPreview1(t *testing.T) {
	needC(t)
	if runtime.GOOS == "windows" || os.Getenv("NPULAB_CC") != "" {
		t.Skip("it wraps Debian's clang in a shell script")
	}
	wrapper := filepath.Join(t.TempDir(), "clang")
	const script = "#!/bin/sh\ncase \"$*\" in *=wasm32-wasip1*) exec clang \"$@\" --target=wasm32-wasi;; esac\nexec clang \"$@\" -nostdinc\n"
	if err := os.WriteFile(wrapper, []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("NPULAB_CC", wrapper)
	if _, err := custom.RegisterC("f", "float f(float x) { return expf(x); }"); err != nil {
		t.Error(err)
	}
}

func TestAMissingCompilerSaysHowToInstallOne(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	t.Setenv("NPULAB_CC", "")
	_, err := custom.RegisterC("f", "float f(float x) { return x; }")
	if wantError(t, err, "kernel f", "wasi-sdk"); !errors.Is(err, sandbox.ErrNoCompiler) {
		t.Errorf("got %v", err)
	}
}

func TestBadRegistrationsAreRefused(t *testing.T) {
	identity := func(x float64) float64 { return x }
	for want, err := range map[string]error{
		"it is a func(int) int":         second(custom.Register("f", func(x int) int { return x })),
		"it is a <nil>":                 second(custom.Register("f", nil)),
		"a kernel's name":               second(custom.Register("my kernel", identity)),
		"positive number":               second(custom.Register("f", identity, custom.Cost(-1))),
		`unknown element type "f33"`:    second(custom.Register("f", identity, custom.Signature("f33 -> f32"))),
		"no input gives the size of m":  second(custom.Register("f", cumulative, custom.Signature("f32[n] -> f32[m]"))),
		"cannot have axes":              second(custom.Register("f", identity, custom.Signature("f32[n] -> f32[n]"))),
		"must take 3 slices":            second(custom.Register("f", cumulative, custom.Signature("f32[n], f32 -> f32[n]"))),
		"tiling would change them":      second(custom.Register("f", cumulative)),
		"faults_test.go:":               second(custom.Register("f", func(y, x []float32) { y[len(x)] = 0 })),
		"element 0 of output 0 unwritt": second(custom.Register("f", func(y, x []float32) { copy(y[1:], x) })),
		"has no function missing":       second(custom.RegisterFile("missing", "testdata/kernels.go")),
	} {
		wantError(t, err, want)
	}
}

func second(_ *npu.Kernel, err error) error { return err }

func TestBadUsesAreFaultsOfTheGraph(t *testing.T) {
	k := must(custom.Register("dot", func(y, a, b []float32) { y[0] = a[0] * b[0] }, custom.Signature("f32[n], f32[n] -> f32")))
	for want, build := range map[string]func(x *npu.Value) *npu.Value{
		"it takes 2 inputs, not 1": func(x *npu.Value) *npu.Value { return k.Apply(x) },
		"must have size 4":         func(x *npu.Value) *npu.Value { return k.Apply(x, npu.Transpose(x, 1, 0)) },
		"but has 0 axes":           func(x *npu.Value) *npu.Value { return k.Apply(x, x.Graph().Scalar(npu.F32, 1)) },
		"do not broadcast":         func(x *npu.Value) *npu.Value { return k.Apply(x, npu.Slice(x, 0, 0, 2, 1)) },
		"must be f32[n], not i32":  func(x *npu.Value) *npu.Value { return k.Apply(x, npu.Cast(x, npu.I32)) },
		`"kernel Relu"`:            func(x *npu.Value) *npu.Value { return custom.Apply("Relu", x) },
	} {
		g := npu.NewGraph("g")
		g.Output("y", build(g.Input("x", npu.F32, 3, 4)))
		wantError(t, g.Err(), want)
	}
}

func TestAFaultAtRunTimeStopsBothBackEnds(t *testing.T) {
	goKernel("root") // it is tried on positive numbers once it has failed on others
	g, feed := unaryGraph("root", 100000), npu.Feed{"x": ref.Randn(1, 100000)}
	const want = `node "root_1" (root): kernel root: kernels.go:17: panic: no root`
	_, err := ref.Run(g, feed)
	wantError(t, err, want)
	_, err = sim.Run(must(compiler.Compile(g, systolic())), feed)
	wantError(t, err, want)
}

func TestAContextStopsAKernelThatWaits(t *testing.T) {
	ctx, cancel := context.WithCancel(context.Background())
	release := make(chan struct{})
	defer close(release)
	_, err := custom.Register("waits", func(x float64) float64 { cancel(); <-release; return x }, custom.WithContext(ctx))
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
