package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const noticesName = "THIRD-PARTY-LICENSES.txt"

var licenceName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|patents)`)

// writeNotices gathers the licences of all that is linked into the commands, as those licences require.
func writeNotices(target, dir string) error {
	const format = `{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}{{"\t"}}{{.Dir}}{{"\n"}}{{end}}{{end}}`
	listed, err := goFor(target, "list", "-deps", "-f", format, "./cmd/...")
	if err != nil {
		return err
	}
	root, err := goFor(target, "env", "GOROOT")
	if err != nil {
		return err
	}
	var text []byte
	for _, module := range slices.Compact(slices.Sorted(strings.Lines(listed + "Go\t" + root))) {
		name, folder, _ := strings.Cut(strings.TrimSpace(module), "\t")
		files, err := os.ReadDir(folder)
		if err != nil {
			return err
		}
		files = slices.DeleteFunc(files, func(f os.DirEntry) bool { return f.IsDir() || !licenceName.MatchString(f.Name()) })
		if len(files) == 0 {
			fmt.Fprintf(os.Stderr, "release: warning: %s has no licence file in %s\n", name, folder)
		}
		for _, file := range files {
			licence, err := os.ReadFile(filepath.Join(folder, file.Name()))
			if err != nil {
				return err
			}
			text = fmt.Appendf(text, "==== %s: %s\n\n%s\n", name, file.Name(), licence)
		}
	}
	return os.WriteFile(filepath.Join(dir, noticesName), text, 0o644)
}
