package compiler_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/ref"
	"npulab/sim"
)

const errorMark = "# ERROR "

// transcript returns a file's lines, and the same with the bad ones blank.
func transcript(name string) (all, good []string) {
	all = strings.Split(strings.ReplaceAll(string(must(os.ReadFile(filepath.Join("testdata", "text", name)))), "\r\n", "\n"), "\n")
	for _, line := range all {
		if strings.Contains(line, errorMark) {
			line = ""
		}
		good = append(good, line)
	}
	return all, good
}

var transcripts = []string{"graph.txt", "tiles.txt", "picks.txt", "program.txt"}

func TestBadLinesAreNamed(t *testing.T) {
	d := must(devices.Get("systolic"))
	for _, name := range transcripts {
		all, good := transcript(name)
		if _, err := compiler.CompileText(strings.Join(good, "\n"), d); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		replaced := 0
		for i, line := range all {
			bad, want, isBad := strings.Cut(line, errorMark)
			if !isBad {
				replaced = i
				continue
			}
			lines := slices.Clone(good)
			lines[replaced], lines[i] = "", bad
			_, err := compiler.CompileText(strings.Join(lines, "\n"), d)
			if got := fmt.Sprint(err); !strings.Contains(got, want) ||
				!strings.HasPrefix(got, fmt.Sprintf("text:%d: ", i+1)) && !strings.Contains(got, fmt.Sprintf("(text:%d)", i+1)) {
				t.Errorf("%s:%d: error = %v, want %s", name, i+1, err, want)
			}
		}
	}
}

func TestHandWrittenProgramRunsHoweverItIsSaved(t *testing.T) {
	_, lines := transcript("program.txt")
	text, x := strings.Join(lines, "\n"), ref.Randn(1, 1000)
	for _, text := range []string{
		text, "\ufeff" + strings.ReplaceAll(text, "\n", " \r\n"), strings.ReplaceAll(text, "  ", "\t"), strings.ReplaceAll(text, "\n", "\n\t\t"),
		strings.NewReplacer("for ", "FOR ", "Relu.f32", "RELU.F32", "wait", "Wait").Replace(text),
	} {
		p, err := compiler.CompileText(text, must(devices.Get("systolic")))
		if err != nil {
			t.Fatalf("%v\n%s", err, text)
		}
		for i, got := range must(sim.Run(p, npu.Feed{"x": x})).Outputs["y"].Float64s() {
			if want := max(x.Float64s()[i], 0); got != want {
				t.Fatalf("y[%d] = %v, want %v", i, got, want)
			}
		}
	}
}

// FuzzCompileText requires that no text panics, and that what compiles prints as a text that reads back.
func FuzzCompileText(f *testing.F) {
	for _, name := range transcripts {
		_, good := transcript(name)
		f.Add(strings.Join(good, "\n"))
	}
	d := must(devices.Get("systolic"))
	f.Fuzz(func(t *testing.T, text string) {
		ctx, stop := context.WithTimeout(t.Context(), time.Second)
		defer stop()
		p, err := compiler.CompileText(text, d, compiler.WithContext(ctx))
		if err != nil {
			if strings.Contains(err.Error(), "internal error") {
				t.Fatal(err)
			}
			return
		}
		back, err := compiler.CompileText(p.String(), d)
		if err != nil {
			t.Fatalf("%v\n%v", err, p)
		}
		sameText(t, back.String(), p.String())
	})
}
