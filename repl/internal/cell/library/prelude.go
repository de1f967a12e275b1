package library

import (
	"io/fs"

	"npulab/repl/godoc"
)

// PreludeComment returns the doc comment of a function that every cell has.
func PreludeComment(name string) string {
	names, _ := fs.Glob(files, "shims/prelude/*.go")
	comments, _ := godoc.Read(files, names)
	return comments[name]
}
