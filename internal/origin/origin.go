// Package origin lets a graph or a tensor remember the files that it was loaded from, with no
// exported method. Package userfile asks before it lets such a value replace a file.
package origin

import (
	"reflect"
	"slices"
)

// File stands for a file, and is comparable.
type File any

// Files makes the struct that embeds it a [Holder].
type Files struct{ list []File }

func (f *Files) files() *Files { return f }

func (f *Files) add(file File) {
	if !slices.Contains(f.list, file) {
		f.list = append(f.list, file)
	}
}

// Holder is a pointer to a value that knows its files.
type Holder interface{ files() *Files }

func isNil(h Holder) bool { return h == nil || reflect.ValueOf(h).IsNil() }

// graph is *npu.Graph, whose package imports this one.
type graph[Node any] interface {
	Holder
	Nodes() []Node
}

// Mark says that a new graph, if it is not nil, and its weights came from a file.
func Mark[G graph[Node], Node interface{ Data() T }, T Holder](g G, file File) {
	if isNil(g) {
		return
	}
	g.files().add(file)
	for _, v := range g.Nodes() {
		if t := v.Data(); !isNil(t) {
			t.files().add(file)
		}
	}
}

// Inherit adds the files of one value to those of another.
func Inherit(to, from Holder) {
	for _, file := range from.files().list {
		to.files().add(file)
	}
}

// Lacks reports whether there is a value, and it did not come from the file.
func Lacks(h Holder, file File) bool { return !isNil(h) && !slices.Contains(h.files().list, file) }
