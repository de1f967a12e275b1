package main

import (
	"archive/zip"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/build"
	"go/format"
	"go/parser"
	"go/token"
	"go/version"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"

	"npulab/internal/fileio"
	"npulab/internal/godoc"
)

// generic packages are embedded as source.
var generic = []string{"cmp", "maps", "slices"}

// compiled is the standard library, less what differs between platforms,
// changes the process merely by being linked, or is too special to be worth
// every user's build time; and the core of gonum.
var compiled = strings.Fields(`
	archive/tar archive/zip bufio bytes compress/bzip2 compress/flate compress/gzip compress/lzw compress/zlib
	container/heap container/list container/ring context
	crypto crypto/aes crypto/cipher crypto/hmac crypto/md5 crypto/rand crypto/sha1 crypto/sha256 crypto/sha3
	crypto/sha512 crypto/subtle crypto/tls crypto/x509
	encoding encoding/ascii85 encoding/base32 encoding/base64 encoding/binary encoding/csv encoding/gob
	encoding/hex encoding/json encoding/pem encoding/xml errors flag fmt
	go/ast go/constant go/format go/parser go/printer go/scanner go/token go/types
	hash hash/adler32 hash/crc32 hash/crc64 hash/fnv hash/maphash html html/template
	image image/color image/color/palette image/draw image/gif image/jpeg image/png index/suffixarray
	io io/fs io/ioutil iter log log/slog math math/big math/bits math/cmplx math/rand math/rand/v2
	mime mime/multipart net net/http net/netip net/url os os/exec os/signal path path/filepath
	reflect regexp regexp/syntax runtime runtime/debug runtime/metrics runtime/pprof sort strconv strings structs
	sync sync/atomic text/scanner text/tabwriter text/template time unicode unicode/utf16 unicode/utf8

	gonum.org/v1/gonum/floats gonum.org/v1/gonum/floats/scalar gonum.org/v1/gonum/mat
	gonum.org/v1/gonum/stat gonum.org/v1/gonum/stat/distuv
	gonum.org/v1/plot gonum.org/v1/plot/font gonum.org/v1/plot/palette gonum.org/v1/plot/palette/moreland
	gonum.org/v1/plot/plotter gonum.org/v1/plot/plotutil gonum.org/v1/plot/text
	gonum.org/v1/plot/vg gonum.org/v1/plot/vg/draw gonum.org/v1/plot/vg/vgimg gonum.org/v1/plot/vg/vgsvg`)

const archiveName = "standard.zip"

// stamp identifies what the archive is made from. A patch release of Go has
// the same API, so it does not count.
func stamp() (string, error) {
	versions, err := exec.Command("go", "list", "-m", "go", "gonum.org/v1/gonum", "gonum.org/v1/plot", "golang.org/x/tools").Output()
	if err != nil {
		return "", err
	}
	fields := strings.Fields(string(versions))
	fields[1] = version.Lang("go" + fields[1])
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, fields, generic, compiled, platformConstants))), nil
}

// An archive has the contents of files, by name.
type archive map[string][]byte

func writeStandard() error {
	want, err := stamp()
	if err != nil {
		return err
	}
	if old, err := zip.OpenReader(archiveName); err == nil {
		if old.Close(); old.Comment == want {
			return nil
		}
	}
	loaded, err := load(packages.NeedTypes, compiled)
	if err != nil {
		return err
	}
	files := archive{}
	for _, pkg := range loaded {
		// Positions are left out, since the source is not there to point at.
		var data bytes.Buffer
		if err := gcexportdata.Write(&data, token.NewFileSet(), pkg.Types); err != nil {
			return err
		}
		files[pkg.PkgPath+".types"] = data.Bytes()
	}
	if err := files.addSources(); err != nil {
		return err
	}
	return errors.Join(writeBindings("standard", loaded, fmt.Sprintf("var generic = %#v", generic)), files.write(want))
}

// addSources adds each package's comments, the code of the generic ones, and
// the licences under which both are copied.
func (files archive) addSources() error {
	loaded, err := load(packages.NeedFiles|packages.NeedModule, slices.Concat(compiled, generic, []string{"builtin", "unsafe"}))
	if err != nil {
		return err
	}
	for _, pkg := range loaded {
		comments, err := godoc.Read(os.ReadFile, pkg.GoFiles...)
		if err != nil {
			return err
		}
		maps.DeleteFunc(comments, func(name, _ string) bool {
			return pkg.PkgPath != "builtin" && name != "" && slices.ContainsFunc(strings.Split(name, "."), isPrivate)
		})
		if files[pkg.PkgPath+".json"], err = json.Marshal(comments); err != nil {
			return err
		}
		module := cmp.Or(pkg.Module, &packages.Module{Dir: build.Default.GOROOT})
		if files[path.Join(module.Path, "LICENSE")], err = os.ReadFile(filepath.Join(module.Dir, "LICENSE")); err != nil {
			return err
		}
		if !slices.Contains(generic, pkg.PkgPath) {
			continue
		}
		for _, name := range pkg.GoFiles {
			if files[pkg.PkgPath+"/"+filepath.Base(name)], err = checkableSource(name); err != nil {
				return err
			}
		}
	}
	return nil
}

func isPrivate(name string) bool { return !token.IsExported(name) }

// checkableSource gives a body to each function that the run time supplies.
// The machine replaces these functions.
func checkableSource(name string) ([]byte, error) {
	fset := token.NewFileSet()
	file, err := parser.ParseFile(fset, name, nil, parser.ParseComments)
	if err != nil {
		return nil, err
	}
	for _, decl := range file.Decls {
		if fn, ok := decl.(*ast.FuncDecl); ok && fn.Body == nil {
			fn.Body = &ast.BlockStmt{List: []ast.Stmt{&ast.SelectStmt{Body: &ast.BlockStmt{}}}}
		}
	}
	var text bytes.Buffer
	err = format.Node(&text, fset, file)
	return text.Bytes(), err
}

func (files archive) write(comment string) error {
	return fileio.WriteAtomic(archiveName, func(out io.Writer) error {
		w := zip.NewWriter(out)
		for _, name := range slices.Sorted(maps.Keys(files)) {
			entry, err := w.Create(name)
			if err != nil {
				return err
			}
			if _, err := entry.Write(files[name]); err != nil {
				return err
			}
		}
		return errors.Join(w.SetComment(comment), w.Close())
	})
}
