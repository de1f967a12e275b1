// Gen writes the types, comments and bindings of the packages that cells can
// import. It runs in the library's directory.
//
// The project's packages are those of packages.txt. They get two text files,
// which change only with what cells can see. The standard library and gonum
// are redone when their list or a version changes, or if their archive is gone.
package main

import (
	"errors"
	"log"
	"os"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

func main() {
	if err := errors.Join(writeProject(), writeStandard()); err != nil {
		log.Fatal(err)
	}
}

// load reads packages as linux/amd64 has them, wherever the generator runs.
func load(mode packages.LoadMode, paths []string) ([]*packages.Package, error) {
	config := &packages.Config{Mode: packages.NeedName | mode, Env: append(os.Environ(), "GOOS=linux", "GOARCH=amd64")}
	loaded, err := packages.Load(config, paths...)
	if err != nil {
		return nil, err
	}
	if packages.PrintErrors(loaded) > 0 {
		return nil, errors.New("some packages do not compile")
	}
	slices.SortFunc(loaded, func(a, b *packages.Package) int { return strings.Compare(a.PkgPath, b.PkgPath) })
	return loaded, nil
}
