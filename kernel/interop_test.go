package kernel

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"npulab/internal/testenv"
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
	pytest := func(t *testing.T, file string, modules []string, extraEnv ...string) {
		file = filepath.Join("testdata", file)
		if _, err := os.Stat(file); err != nil { // this also tells the test cache about the file
			t.Fatal(err)
		}
		run := exec.Command(testenv.Python(t, modules...), "-m", "pytest", "-q", "-s", "-p", "no:cacheprovider", "-k", *match, file)
		run.Env = append(extraEnv, env...)
		out, err := run.CombinedOutput()
		if t.Logf("%s", out); err != nil {
			t.Error(err)
		}
	}
	t.Run("protocol", func(t *testing.T) { pytest(t, "test_protocol.py", nil) })
	t.Run("load", func(t *testing.T) {
		needLong(t)
		pytest(t, "test_load.py", []string{"psutil"})
	})
	t.Run("notebooks", func(t *testing.T) { pytest(t, "test_notebooks.py", []string{"nbclient", "nbconvert", "papermill"}) })
}
