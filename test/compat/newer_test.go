package compat

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"npulab/internal/container"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/isa/pccx"
	"npulab/npu/models"
	"npulab/npu/program"
	"npulab/repl/history"
	"npulab/sim"
	"npulab/sim/sweep"
	"npulab/sim/vectors"
)

const newer = 99

var versionField = regexp.MustCompile(`(version"?:? ?|, format )\d+`)

// raise gives a text the newer version, in the first place that states one.
func raise(text []byte) []byte {
	at := versionField.FindSubmatchIndex(text)
	return fmt.Appendf(nil, "%s%d%s", text[:at[3]], newer, text[at[1]:])
}

func raiseArtifact(data []byte) []byte {
	binary.LittleEndian.PutUint32(data[8:], newer)
	return data
}

// raiseKernel changes only the version of an artifact's nth kernel.
func raiseKernel(n int) func([]byte) []byte {
	return func(data []byte) []byte {
		blobs, _, err := container.Read(bytes.NewReader(data), int64(len(data)), newer)
		check(err)
		var builder container.Builder
		for _, blob := range blobs[:len(blobs)-1] {
			builder.Add(blob)
		}
		manifest := blobs[len(blobs)-1]
		code := regexp.MustCompile(`"code":"([^"]+)"`).FindAllSubmatch(manifest, -1)[n][1]
		raised := base64.StdEncoding.AppendEncode(nil, raise(must(base64.StdEncoding.AppendDecode(nil, code))))
		var out bytes.Buffer
		check(builder.Write(context.Background(), &out, 1, bytes.ReplaceAll(manifest, code, raised)))
		return out.Bytes()
	}
}

func failure[T any](open func(path string) (T, error)) func(string) error {
	return func(path string) error {
		_, err := open(path)
		return err
	}
}

// raisedCopy copies the folder of the oldest release that has a file, and edits that.
func raisedCopy(t *testing.T, pattern string, edit func([]byte) []byte) string {
	dir := t.TempDir()
	release := strings.Split(kept(t, pattern)[0], string(filepath.Separator))[1]
	check(os.CopyFS(dir, os.DirFS(filepath.Join("testdata", release))))
	path := must(filepath.Glob(filepath.Join(dir, pattern)))[0]
	check(os.WriteFile(path, edit(must(os.ReadFile(path))), 0o600))
	return path
}

func TestNewerFilesAreRefused(t *testing.T) {
	model := func(path string) error { _, err := models.Load(path); return err }
	text := func(path string) error {
		_, err := compiler.CompileFile(path, must(devices.Get(textBoard)))
		return err
	}
	listing := func(path string) error { _, err := pccx.Assemble(path, string(must(os.ReadFile(path)))); return err }
	merge := func(path string) error { _, err := sweep.Merge(filepath.Dir(path)); return err }
	checkVectors := func(path string) error { _, err := vectors.Check(filepath.Dir(path), nil); return err }
	for _, c := range []struct {
		pattern string
		edit    func([]byte) []byte
		open    func(path string) error
	}{
		{"w8a8.npu", raiseArtifact, failure(program.LoadArtifact)},
		{"kernels.npu", raiseKernel(0), failure(program.LoadArtifact)},
		{"kernels.npu", raiseKernel(1), failure(program.LoadArtifact)},
		{"kernels.npu", raiseKernel(2), failure(program.LoadArtifact)},
		{"*.profile.json", raise, failure(sim.LoadProfile)},
		{"*.device.yaml", raise, failure(devices.Get)},
		{"spec.yaml", raise, model},
		{"graph.ir", raise, model},
		{"tiles.ir", raise, text},
		{"program.ir", raise, text},
		{"w4a8.pccx", raise, listing},
		{"kept.sweep/*.json", raise, merge},
		{"kept.vectors/manifest.json", raise, checkVectors},
	} {
		path := raisedCopy(t, c.pattern, c.edit)
		message := fmt.Sprint(c.open(path))
		for _, want := range []string{filepath.Base(path), fmt.Sprint("has format version ", newer), "upgrade npulab"} {
			if !strings.Contains(message, want) || strings.Contains(message, "damaged") {
				t.Errorf("%s: want %q, and no word of damage, in: %s", c.pattern, want, message)
			}
		}
	}
}

// Several versions may share one history, so a session must not fail over it.
func TestNewerHistoryIsPassedOver(t *testing.T) {
	if all := history.Open(raisedCopy(t, "history.jsonl", raise)).All(); len(all) > 0 {
		t.Errorf("it holds %v", all)
	}
}
