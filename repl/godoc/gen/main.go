// Gen writes outside.zip: the doc comments of the standard and gonum packages
// that cells can import, with the licences under which they are copied.
package main

import (
	"archive/zip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"go/token"
	"go/version"
	"io"
	"log"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"npulab/internal/fileio"
	"npulab/repl/godoc"
	"npulab/repl/internal/cell/library"
)

const archiveName = "outside.zip"

func main() {
	if err := generate(); err != nil {
		log.Fatal(err)
	}
}

func generate() error {
	paths := slices.DeleteFunc(library.Paths(), func(p string) bool { return strings.HasPrefix(p, "npulab/") })
	versions, err := exec.Command("go", "list", "-m", "go", "gonum.org/v1/gonum", "gonum.org/v1/plot").Output()
	if err != nil {
		return err
	}
	// A patch release of Go may reword a comment, which must not make the archive stale.
	modules := strings.Fields(string(versions))
	modules[1] = version.Lang("go" + modules[1])
	stamp := fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, modules, paths)))
	if old, err := zip.OpenReader(archiveName); err == nil {
		old.Close()
		if old.Comment == stamp {
			return nil
		}
	}
	entries, err := collect(paths)
	if err != nil {
		return err
	}
	return fileio.WriteAtomic(archiveName, func(w io.Writer) error { return writeZip(w, entries, stamp) })
}

func collect(paths []string) (map[string][]byte, error) {
	list := exec.Command("go", append([]string{"list", "-find", "-json", "builtin"}, paths...)...)
	list.Env, list.Stderr = append(os.Environ(), "GOOS=linux", "GOARCH=amd64", "CGO_ENABLED=0"), os.Stderr
	listing, err := list.Output()
	if err != nil {
		return nil, err
	}
	entries := map[string][]byte{}
	for decoder := json.NewDecoder(strings.NewReader(string(listing))); decoder.More(); {
		var pkg struct {
			ImportPath, Dir, Root string
			GoFiles               []string
			Module                struct{ Path string }
		}
		if err := decoder.Decode(&pkg); err != nil {
			return nil, err
		}
		comments, err := godoc.Read(os.DirFS(pkg.Dir), pkg.GoFiles)
		if err != nil {
			return nil, err
		}
		maps.DeleteFunc(comments, func(name, _ string) bool {
			return pkg.ImportPath != "builtin" && name != "" && slices.ContainsFunc(strings.Split(name, "."), isPrivate)
		})
		if entries[pkg.ImportPath+".json"], err = json.Marshal(comments); err != nil {
			return nil, err
		}
		if entries[path.Join(pkg.Module.Path, "LICENSE")], err = os.ReadFile(filepath.Join(pkg.Root, "LICENSE")); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

func isPrivate(name string) bool { return !token.IsExported(name) }

func writeZip(w io.Writer, entries map[string][]byte, comment string) error {
	archive := zip.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		entry, err := archive.Create(name)
		if err != nil {
			return err
		}
		if _, err := entry.Write(entries[name]); err != nil {
			return err
		}
	}
	return errors.Join(archive.SetComment(comment), archive.Close())
}
