package kernel

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"npulab/test/testenv"
)

var (
	long  = flag.Bool("long", os.Getenv("NPULAB_REQUIRE_PEERS") != "", "also run the browser and load tests (the default in CI)")
	match = flag.String("k", "", "run only the Python tests that match this pytest expression")
)

// installed installs the kernel as a user of the checkout would, and returns
// an environment in which Jupyter finds it and writes only to temporary folders.
func installed(t testing.TB) []string {
	t.Helper()
	dir := t.TempDir()
	install := exec.Command("go", "run", "npulab/cmd/npukernel", "install", "--prefix", dir)
	if out, err := install.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	env := append(os.Environ(), "JUPYTER_PATH="+filepath.Join(dir, "share", "jupyter"), "PYTHONDONTWRITEBYTECODE=1")
	for _, name := range []string{"JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR", "NPULAB_HISTORY"} {
		env = append(env, name+"="+filepath.Join(dir, name))
	}
	return env
}

func needLong(t *testing.T) {
	if !*long {
		t.Skip("takes a while; run it with -long")
	}
}

// TestJupyter runs the Python tests in testdata, which drive the kernel with Jupyter's own programs.
func TestJupyter(t *testing.T) {
	testenv.Python(t, "pytest", "jupyter_client")
	env := installed(t)
	if _, err := os.ReadDir("testdata"); err != nil { // so that the test cache notices an edit there
		t.Fatal(err)
	}
	pytest := func(t *testing.T, tests string, modules []string, extraEnv ...string) {
		run := exec.Command(testenv.Python(t, modules...), "-m", "pytest", "-q", "-s", "-p", "no:cacheprovider", "-k", *match, filepath.Join("testdata", tests))
		run.Env = slices.Concat(env, extraEnv)
		out, err := run.CombinedOutput()
		if t.Logf("%s", out); err != nil {
			t.Error(err)
		}
	}
	t.Run("protocol", func(t *testing.T) { pytest(t, "test_protocol.py", nil) })
	t.Run("main job", func(t *testing.T) { pytest(t, "test_main_job.py::test_built_in_a_cell", []string{"nbclient"}) })
	t.Run("main job on a model", func(t *testing.T) {
		pytest(t, "test_main_job.py::test_loaded_from_onnx", []string{"nbclient"}, "NPULAB_MODEL="+testenv.Data(t, "models", "mnist"))
	})
	t.Run("conformance", func(t *testing.T) { pytest(t, "test_conformance.py", []string{"jupyter_kernel_test"}) })
	t.Run("lab", func(t *testing.T) {
		needLong(t)
		pytest(t, "test_lab.py", []string{"jupyterlab", "playwright"}, "NPULAB_CHROMIUM="+testenv.Chromium(t))
	})
	t.Run("load", func(t *testing.T) {
		needLong(t)
		pytest(t, "test_load.py", []string{"psutil"})
	})
	t.Run("notebooks", func(t *testing.T) { pytest(t, "test_notebooks.py", []string{"nbclient", "nbconvert", "papermill"}) })
}

// BenchmarkBesideIPykernel reports, for both kernels, the time from launch to
// the first result and a trivial cell's round trip.
func BenchmarkBesideIPykernel(b *testing.B) {
	python, env := testenv.Python(b, "jupyter_client", "ipykernel"), installed(b)
	var ms map[string]float64
	for b.Loop() {
		run := exec.Command(python, filepath.Join("testdata", "benchmark.py"), "7")
		run.Env, run.Stderr = env, os.Stderr
		out, err := run.Output()
		if err == nil {
			err = json.Unmarshal(out, &ms)
		}
		if err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(0, "ns/op")
	for name, value := range ms {
		b.ReportMetric(value, name+"-ms")
	}
	for _, figure := range []string{"start", "trip"} {
		b.ReportMetric(ms["npulab-"+figure]/ms["ipykernel-"+figure], figure+"-ratio")
	}
}
