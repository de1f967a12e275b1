package main

import (
	"encoding/json"
	"maps"
	"os"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/ref"
	"npulab/test/onnxtest"
	"npulab/test/testenv"
)

// TestMain lets a test start this binary as npusim itself.
func TestMain(m *testing.M) {
	if os.Getenv("NPULAB_TEST_AS_NPUSIM") != "" {
		main()
	}
	testenv.CollectRarely()
	m.Run()
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func write(t *testing.T, name string, data []byte) {
	t.Helper()
	if err := os.WriteFile(name, data, 0o666); err != nil {
		t.Fatal(err)
	}
}

func writeArrays(t *testing.T, name string, arrays npu.Feed) {
	t.Helper()
	if err := models.WriteArrays(name, arrays); err != nil {
		t.Fatal(err)
	}
}

// workspace moves to a new folder with a model, its input, and a board too small for it.
func workspace(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "net.onnx", onnxtest.MLP().Bytes())
	writeArrays(t, "x.npz", npu.Feed{"x": ref.Randn(1, 1, 16)})
	tiny := must(devices.Get("systolic"))
	tiny.Name, tiny.Memories[tiny.GlobalMemory].Size = "tiny", 256
	write(t, "tiny.yaml", []byte(tiny.String()))
}

func npusim(t *testing.T, line string) (stdout, stderr string, status int) {
	var out, errs strings.Builder
	status = run(t.Context(), strings.Fields(line), streams{Out: &out, Err: &errs})
	return out.String(), errs.String(), status
}

// succeed returns what the command prints.
func succeed(t *testing.T, line string) string {
	t.Helper()
	stdout, stderr, status := npusim(t, line)
	if status != 0 || stderr != "" {
		t.Fatalf("npusim %s: status %d\n%s", line, status, stderr)
	}
	return stdout
}

func folder() map[string]string {
	files := map[string]string{}
	for _, entry := range must(os.ReadDir(".")) {
		data, _ := os.ReadFile(entry.Name())
		files[entry.Name()] = string(data)
	}
	return files
}

// fail requires the status, one message with all the words, no result, and no change to the folder.
func fail(t *testing.T, wantStatus int, line string, words ...string) {
	t.Helper()
	before := folder()
	stdout, stderr, status := npusim(t, line)
	lines := map[int]int{statusFailed: 1, statusUsage: 2}[wantStatus] // the second points to --help
	if status != wantStatus || stdout != "" || strings.Count(stderr, "\n") != lines || !strings.HasPrefix(stderr, "npusim: ") {
		t.Errorf("npusim %s: status %d, want %d\nstdout: %s\nstderr: %s", line, status, wantStatus, stdout, stderr)
	}
	contains(t, stderr, words...)
	if !maps.Equal(folder(), before) {
		t.Errorf("npusim %s: it failed, and changed the folder", line)
	}
	t.Log(stderr)
}

func contains(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is not in:\n%s", word, text)
		}
	}
}

// decode also requires the text to be one document.
func decode[T any](t *testing.T, text string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return v
}

func TestBadUsage(t *testing.T) {
	workspace(t)
	const compile = "compile --spec net.onnx --board systolic --out a.npu "
	for line, want := range map[string]string{
		"":                                     "give a command",
		"comple --spec net.onnx":               `did you mean "compile"`,
		"compile --board systolic --out a.npu": "--spec is missing",
		"compile --spec net.onnx --out a.npu":  "--board is missing",
		"compile --spec net.onnx --board systolic":              "--out is missing",
		compile + "--qaunt w4a8":                                `did you mean "--quant"`,
		compile + "--quant":                                     "needs an argument",
		compile + "--quant=":                                    "--quant is empty",
		compile + "--quant int8":                                "w8a8",
		compile + "--calib x.npz":                               "--calib needs --quant",
		compile + "--backend cpuref":                            `did you mean "cpu_ref"`,
		compile + "--shape 1x16":                                "--shape image=",
		compile + "--shape x=0x16":                              "--shape image=",
		compile + "--shape x=1xx16":                             "--shape image=",
		compile + "--shape x=1x16 --shape x=2x16":               "twice",
		compile + "extra":                                       `unexpected argument "extra"`,
		"run --artifact a.npu --out y.npz":                      "--input is missing",
		"profile":                                               "--spec",
		"profile --spec net.onnx":                               "--all-boards",
		"profile --spec net.onnx --board systolic --all-boards": "not both",
		"profile --spec net.onnx --board systolic p.json":       "not both",
		"profile --spec net.onnx --board systolic --out p.json": "--roofline",
		"profile p.json --all-boards --shape x=2x16":            "need --spec",
		"profile p.json --quant w4a8":                           "--board",
		"profile show":                                          "P.json",
		"devices systolic xc7z020":                              "unexpected argument",
	} {
		fail(t, statusUsage, line, want)
	}
}

// The examples depend on each other's files, in the order in which the commands are listed here.
func TestExamplesInHelpRun(t *testing.T) {
	workspace(t)
	writeArrays(t, "x.npy", npu.Feed{"": ref.Randn(1, 1, 16)})
	writeArrays(t, "samples.npz", npu.Feed{"x": ref.Randn(2, 20, 16)})
	for _, name := range []string{"", "devices", "compile", "run", "profile", "profile show"} {
		cmd, _, err := rootCommand().Find(strings.Fields(name))
		if err != nil || cmd.Example == "" {
			t.Fatalf("%q has no example (%v)", name, err)
		}
		contains(t, succeed(t, name+" --help"), cmd.Example)
		for example := range strings.Lines(cmd.Example) {
			line, target, redirected := strings.Cut(strings.TrimPrefix(example, "  npusim"), ">")
			if stdout := succeed(t, line); redirected {
				write(t, strings.TrimSpace(target), []byte(stdout))
			}
		}
	}
}

func TestDevices(t *testing.T) {
	workspace(t)
	contains(t, succeed(t, "devices"), devices.Names()...)
	list := decode[[]map[string]any](t, succeed(t, "devices --json"))
	for i, name := range devices.Names() {
		if list[i]["name"] != name || list[i]["clock_mhz"] != must(devices.Get(name)).ClockMHz {
			t.Errorf("%s is listed as %v", name, list[i])
		}
		text := succeed(t, "devices "+strings.ToUpper(name))
		if text != must(devices.Source(name)) {
			t.Errorf("%s is not printed as it is written", name)
		}
		const profile = "profile --spec net.onnx --quant w4a8 --json --board "
		for _, text := range []string{text, succeed(t, "devices --json "+name)} {
			if write(t, "my.yaml", []byte(text)); succeed(t, profile+"my.yaml") != succeed(t, profile+name) {
				t.Errorf("a copy of %s gives another profile", name)
			}
		}
	}
	fail(t, statusFailed, "devices systolc", `did you mean "systolic"`)
	fail(t, statusFailed, "devices net.onnx", "net.onnx")
}
