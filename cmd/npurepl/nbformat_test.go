package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"npulab/test/testenv"
)

// everyOutput has no ids, although its version needs them.
const everyOutput = `{"nbformat": 4, "nbformat_minor": 5, "metadata": {"mine": {"a": 1.50}}, "cells": [
 {"cell_type": "markdown", "id": "kept", "source": "# é"},
 {"cell_type": "code", "metadata": {"tags": ["parameters"]}, "source": "n := 1"},
 {"cell_type": "code", "source": "fmt.Print(\"gone\"); clearOutput(); fmt.Print(\"\\xff\\n\"); println(2); updateDisplay(\"d\", 1); updateDisplay(\"d\", n)\nn"},
 {"cell_type": "code", "source": "type rich struct{}\nfunc (rich) MIMEBundle() (map[string][]byte, error) { return map[string][]byte{\"application/json\": []byte(\"[1]\"), \"image/png\": {0xff}, \"image/svg+xml\": []byte(\"<svg/>\")}, nil }\nrich{}"},
 {"cell_type": "code", "source": "panic(1)"},
 {"cell_type": "code", "source": ""}
]}`

// Warnings are errors, since nbformat mends a missing id with only a warning.
const checkWithNbformat = `
import json, nbformat
text = open("out.ipynb", encoding="utf-8").read()
nbformat.validate(json.loads(text))
nb = nbformat.reads(text, as_version=4)
assert nb.metadata.mine == {"a": 1.5} and nb.cells[0].id == "kept"
_, _, injected, streams, rich, failed, _ = nb.cells
assert injected.source == "// Parameters\nn = 7"
assert [o.get("text") or o.data["text/plain"] for o in streams.outputs] == ["\ufffd\n", "2\n", "7", "7"], streams
assert rich.outputs[0].data == {"application/json": [1], "image/png": "/w==", "image/svg+xml": "<svg/>", "text/plain": "{}"}
assert (failed.execution_count, failed.outputs[0].ename) == (5, "Panic")
`

func TestNbformatAcceptsWhatIsWritten(t *testing.T) {
	python := testenv.Python(t, "nbformat")
	dir, env := workspace(t)
	if err := os.WriteFile(filepath.Join(dir, "in.ipynb"), []byte(everyOutput), 0o666); err != nil {
		t.Fatal(err)
	}
	for _, command := range []*exec.Cmd{
		exec.Command("sh", "-c", "npurepl in.ipynb -p n=7 --allow-errors --out out.ipynb"),
		exec.Command(python, "-W", "error", "-c", checkWithNbformat),
	} {
		command.Dir, command.Env = dir, env
		if out, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
	}
}
