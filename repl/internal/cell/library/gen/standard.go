package main

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"go/ast"
	"go/format"
	"go/parser"
	"go/token"
	"go/version"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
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

const (
	archiveName  = "standard.zip"
	bindingsName = "bind_standard.go"
)

func goCommand(args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command("go", args...)
	cmd.Stderr = &stderr
	text, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", args[0], err, &stderr)
	}
	return strings.TrimSpace(string(text)), nil
}

// stamp identifies what the archive is made from. A patch release of Go has
// the same API, so it does not count.
func stamp() (string, error) {
	versions, err := goCommand("list", "-m", "go", "gonum.org/v1/gonum", "gonum.org/v1/plot", "golang.org/x/tools")
	if err != nil {
		return "", err
	}
	fields := strings.Fields(versions)
	fields[1] = version.Lang("go" + fields[1])
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, fields, generic, compiled, platformConstants))), nil
}

func (out output) addStandard(always bool) error {
	want, err := stamp()
	if err != nil {
		return err
	}
	if old, err := zip.OpenReader(archiveName); err == nil {
		defer old.Close()
		if old.Comment == want && !always {
			return nil
		}
	}
	loaded, err := load(compiled)
	if err != nil {
		return err
	}
	entries := output{}
	var b bindings
	fmt.Fprintf(&b.body, "var generic = %#v\n\nvar standard = map[string][]symbol{\n", generic)
	for _, pkg := range loaded {
		fmt.Fprintf(&b.body, "%q: {\n%s},\n", pkg.Path(), b.symbols(pkg))
		if entries[pkg.Path()+".types"], err = exportData(pkg); err != nil {
			return err
		}
	}
	b.body.WriteString("}\n")
	if out[bindingsName], err = b.file(); err != nil {
		return err
	}
	if err := entries.addGenericSource(); err != nil {
		return err
	}
	out[archiveName], err = entries.zip(want)
	return err
}

// addGenericSource copies the generic packages, under Go's licence.
func (out output) addGenericSource() error {
	root, err := goCommand("env", "GOROOT")
	if err != nil {
		return err
	}
	if out["LICENSE"], err = os.ReadFile(filepath.Join(root, "LICENSE")); err != nil {
		return err
	}
	for _, pkg := range generic {
		names, _ := filepath.Glob(filepath.Join(root, "src", pkg, "*.go"))
		for _, name := range names {
			if strings.HasSuffix(name, "_test.go") {
				continue
			}
			if out[pkg+"/"+filepath.Base(name)], err = checkableSource(name); err != nil {
				return err
			}
		}
	}
	return nil
}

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

func (out output) zip(comment string) ([]byte, error) {
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	for _, name := range slices.Sorted(maps.Keys(out)) {
		w, err := archive.Create(name)
		if err != nil {
			return nil, err
		}
		if _, err := w.Write(out[name]); err != nil {
			return nil, err
		}
	}
	if err := archive.SetComment(comment); err != nil {
		return nil, err
	}
	err := archive.Close()
	return data.Bytes(), err
}
