// Package library holds the packages that cells can import: their types, their
// comments and their compiled symbols. No Go toolchain is needed at run time.
//
// Generic code has no compiled form. The packages that are wholly generic are
// embedded as source, and single generic functions have stand-ins in shims.
package library

//go:generate go run ./gen

import (
	"archive/zip"
	"bytes"
	"embed"
	"fmt"
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"maps"
	"path"
	"reflect"
	"slices"
	"sync"

	"golang.org/x/tools/go/gcexportdata"

	"npulab/internal/spell"
)

var (
	//go:embed standard.zip
	standardZip []byte
	//go:embed shims
	shims embed.FS
)

const preludeFile = "shims/prelude/prelude.go"

// standardFiles has the export data and the comments of the standard library
// and gonum, and the source of the generic packages.
var standardFiles = sync.OnceValue(func() fs.FS {
	archive, err := zip.NewReader(bytes.NewReader(standardZip), int64(len(standardZip)))
	if err != nil {
		panic(err)
	}
	return archive
})

// Paths lists the import paths that cells can use.
func Paths() []string {
	paths := slices.Concat(slices.Collect(maps.Keys(standard)), slices.Collect(maps.Keys(project)), generic, []string{"unsafe"})
	slices.Sort(paths)
	return paths
}

// Preloaded returns, by name, the paths of the packages that every session has imported.
func Preloaded() map[string]string {
	paths := map[string]string{"fmt": "fmt", "math": "math"}
	for _, p := range []string{"npu", "npu/ref", "npu/models", "npu/quant", "npu/devices", "npu/custom", "npu/tl", "npu/triton", "npu/compiler", "sim", "sim/llm", "viz"} {
		paths[path.Base(p)] = "npulab/" + p
	}
	return paths
}

// A Source is a type-checked package whose code is to be interpreted.
type Source struct {
	Package *types.Package
	Files   []*ast.File
	Info    *types.Info
}

// NewInfo returns an Info that records all that lowering needs.
func NewInfo() *types.Info {
	return &types.Info{
		Types:        map[ast.Expr]types.TypeAndValue{},
		Defs:         map[*ast.Ident]types.Object{},
		Uses:         map[*ast.Ident]types.Object{},
		Implicits:    map[ast.Node]types.Object{},
		Instances:    map[*ast.Ident]types.Instance{},
		Scopes:       map[ast.Node]*types.Scope{},
		Selections:   map[*ast.SelectorExpr]*types.Selection{},
		FileVersions: map[*ast.File]string{},
	}
}

// A Library imports packages for one session.
type Library struct {
	Fset     *token.FileSet
	packages map[string]*types.Package
	sources  map[*types.Package]*Source
}

// New returns a Library that has imported nothing yet.
func New() *Library {
	return &Library{
		Fset:     token.NewFileSet(),
		packages: map[string]*types.Package{"unsafe": types.Unsafe},
		sources:  map[*types.Package]*Source{},
	}
}

// Import implements [types.Importer].
func (l *Library) Import(importPath string) (*types.Package, error) {
	if slices.Contains(generic, importPath) {
		return l.importSource(importPath, standardFiles(), importPath+"/*.go")
	}
	if _, ok := project[importPath]; ok {
		return stubImporter{l}.Import(importPath)
	}
	if _, ok := standard[importPath]; !ok && importPath != "unsafe" {
		return nil, notAvailable(importPath)
	}
	if pkg := l.packages[importPath]; pkg != nil && pkg.Complete() {
		return pkg, nil
	}
	data, err := fs.ReadFile(standardFiles(), importPath+".types")
	if err != nil {
		return nil, err
	}
	pkg, err := gcexportdata.Read(bytes.NewReader(data), l.Fset, l.packages, importPath)
	if err == nil {
		localizeConstants(pkg)
	}
	return pkg, err
}

func notAvailable(importPath string) error {
	hint := spell.Hint(importPath, Paths())
	for _, p := range Paths() {
		if path.Base(p) == path.Base(importPath) {
			hint = fmt.Sprintf("; did you mean %q?", p)
		}
	}
	return fmt.Errorf("package %q is not available in cells%s\n\tCells have most of the standard library, gonum's mat, stat, floats and plot, and the packages under npulab/npu, npulab/sim and npulab/viz",
		importPath, hint)
}

// localizeConstants corrects the constants that depend on the platform, such
// as os.O_CREATE: the export data is that of linux/amd64.
func localizeConstants(pkg *types.Package) {
	for _, s := range standard[pkg.Path()] {
		c, ok := pkg.Scope().Lookup(s.name).(*types.Const)
		if !ok {
			continue
		}
		var value constant.Value
		switch v := reflect.ValueOf(s.value); {
		case v.CanInt():
			value = constant.MakeInt64(v.Int())
		case v.CanUint():
			value = constant.MakeUint64(v.Uint())
		default:
			value = constant.MakeString(v.String())
		}
		*c = *types.NewConst(c.Pos(), pkg, c.Name(), c.Type(), value)
	}
}

func (l *Library) importSource(importPath string, fsys fs.FS, pattern string) (*types.Package, error) {
	// Export data may hold a partial package under the same path.
	key := "source " + importPath
	if pkg := l.packages[key]; pkg != nil {
		return pkg, nil
	}
	names, err := fs.Glob(fsys, pattern)
	if err != nil {
		return nil, err
	}
	source := &Source{Info: NewInfo()}
	for _, name := range names {
		text, err := fs.ReadFile(fsys, name)
		if err != nil {
			return nil, err
		}
		file, err := parser.ParseFile(l.Fset, name, text, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		source.Files = append(source.Files, file)
	}
	config := types.Config{Importer: l}
	if source.Package, err = config.Check(importPath, l.Fset, source.Files, source.Info); err != nil {
		return nil, err
	}
	l.packages[key], l.sources[source.Package] = source.Package, source
	return source.Package, nil
}

// Source returns the source of pkg, or nil if it is compiled.
func (l *Library) Source(pkg *types.Package) *Source { return l.sources[pkg] }

// Prelude returns the package of must, display and the functions that the
// session calls on a cell's behalf.
func (l *Library) Prelude() (*types.Package, error) {
	return l.importSource("prelude", shims, preludeFile)
}

// Shim returns the stand-in for a generic function of a compiled package, or
// nil if there is none.
func (l *Library) Shim(fn *types.Func) types.Object {
	dir := "shims/" + fn.Pkg().Name()
	if _, err := fs.Stat(shims, dir); err != nil {
		return nil
	}
	pkg, err := l.importSource(dir, shims, dir+"/*.go")
	if err != nil {
		return nil
	}
	return pkg.Scope().Lookup(fn.Name())
}
