package library

import (
	"encoding/json"
	"io/fs"
	"sync"

	"npulab/internal/godoc"
)

var comments sync.Map // godoc.Comments, by import path

// Comments returns the doc comments of a package, or nil if there are none.
// The path may also be "builtin" or "prelude".
func Comments(importPath string) godoc.Comments {
	c, ok := comments.Load(importPath)
	if !ok {
		c = readComments(importPath)
		comments.Store(importPath, c)
	}
	return c.(godoc.Comments)
}

// readComments ignores errors, since tests read all that is embedded.
func readComments(importPath string) (c godoc.Comments) {
	if stub, ok := stubs()[importPath]; ok {
		c, _ = godoc.Read(func(string) ([]byte, error) { return stub, nil }, importPath)
	} else if importPath == "prelude" {
		c, _ = godoc.Read(shims.ReadFile, preludeFile)
	} else if data, err := fs.ReadFile(standardFiles(), importPath+".json"); err == nil {
		_ = json.Unmarshal(data, &c)
	}
	return c
}
