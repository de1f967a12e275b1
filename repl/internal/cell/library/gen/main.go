// Gen writes the export data and the bindings of the packages that cells can
// import. It runs in the library's directory.
//
// The project's packages get two files each, which change only with their
// API. The standard library and gonum are redone when their list or a version
// changes, or with -all. With -check it writes nothing, and fails if it would.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"go/token"
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"

	"npulab/internal/fileio"
)

// An output is the contents of generated files, by name. Nil means no file.
type output map[string][]byte

func main() {
	all := flag.Bool("all", false, "redo the standard library and gonum too")
	check := flag.Bool("check", false, "fail if a generated file is stale")
	flag.Parse()
	if err := generate(*all, *check); err != nil {
		fmt.Fprintln(os.Stderr, "gen:", err)
		os.Exit(1)
	}
}

func generate(all, check bool) error {
	dir, err := goCommand("list", "-find", "-e", "-f", "{{.Dir}}", "npulab/repl/internal/cell/library")
	if err != nil {
		return err
	}
	if err := os.Chdir(dir); err != nil {
		return err
	}
	out := output{}
	if err := errors.Join(out.addProject(), out.addStandard(all)); err != nil {
		return err
	}
	var stale []string
	for _, name := range slices.Sorted(maps.Keys(out)) {
		if old, err := os.ReadFile(name); err == nil && bytes.Equal(old, out[name]) {
			continue
		}
		switch {
		case check:
			stale = append(stale, name)
		case out[name] == nil:
			err = os.Remove(name)
		default:
			err = fileio.WriteBytesAtomic(name, out[name])
		}
		if err != nil {
			return err
		}
	}
	if stale != nil {
		return fmt.Errorf("stale in %s: %s; run go generate ./repl/internal/cell/library", dir, strings.Join(stale, ", "))
	}
	return nil
}

// addProject binds every package that is a library for users.
func (out output) addProject() error {
	for _, pattern := range []string{"project/*.types", "bind_npulab*.go"} {
		old, _ := filepath.Glob(pattern)
		for _, name := range old {
			out[filepath.ToSlash(name)] = nil
		}
	}
	listed, err := goCommand("list", "-find", "-e", "-f", "{{if .GoFiles}}{{.ImportPath}}{{end}}", "npulab/npu/...", "npulab/sim/...", "npulab/viz/...")
	if err != nil {
		return err
	}
	loaded, err := load(slices.DeleteFunc(strings.Fields(listed), isInternal))
	if err != nil {
		return err
	}
	for _, pkg := range loaded {
		base := strings.ReplaceAll(pkg.Path(), "/", "-")
		if out["project/"+base+".types"], err = exportData(pkg); err != nil {
			return err
		}
		var b bindings
		fmt.Fprintf(&b.body, "func init() {\nproject[%q] = []symbol{\n%s}\n}\n", pkg.Path(), b.symbols(pkg))
		if out["bind_"+base+".go"], err = b.file(); err != nil {
			return err
		}
	}
	return nil
}

// isInternal also holds for the engine's parts that are importable only because sim needs them.
func isInternal(path string) bool {
	return slices.ContainsFunc(strings.Split(path, "/"), func(name string) bool {
		return slices.Contains([]string{"internal", "arithmetic", "graphjson", "layout", "machine", "occupancy", "precision", "quick"}, name)
	})
}

// load reads packages as linux/amd64 has them, wherever the generator runs.
func load(paths []string) ([]*types.Package, error) {
	config := &packages.Config{Mode: packages.NeedName | packages.NeedTypes, Env: append(os.Environ(), "GOOS=linux", "GOARCH=amd64")}
	loaded, err := packages.Load(config, paths...)
	if err != nil {
		return nil, err
	}
	var list []*types.Package
	for _, pkg := range loaded {
		if len(pkg.Errors) > 0 {
			return nil, pkg.Errors[0]
		}
		if pkg.Name != "main" {
			list = append(list, pkg.Types)
		}
	}
	slices.SortFunc(list, func(a, b *types.Package) int { return strings.Compare(a.Path(), b.Path()) })
	return list, nil
}

// exportData leaves positions out, so that moving a declaration changes nothing.
func exportData(pkg *types.Package) ([]byte, error) {
	var data bytes.Buffer
	err := gcexportdata.Write(&data, token.NewFileSet(), pkg)
	return data.Bytes(), err
}
