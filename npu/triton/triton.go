// Package triton reads kernels in Triton's IR, TTIR, and makes operators of them through package tl.
//
// A launch gives the grid and the scalars, so all that depends only on those is worked out first. Pointer arithmetic that is
// then affine in the program ids and the loops' indices becomes boxes in strided views, and the rest becomes gathers.
package triton

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"npulab/internal/fileio"
	"npulab/internal/lists"
	"npulab/npu/internal/mlir"
)

// Kernel is a @triton.jit function, compiled for the types of its arguments and the values of its constexprs.
type Kernel struct {
	file      string
	entry     *mlir.Op
	functions map[string]*mlir.Op
	params    []param
}

type param struct {
	name string
	valueType
}

// Load reads a file of TTIR, as triton.compile(...).asm["ttir"] gives it.
func Load(path string) (*Kernel, error) {
	text, err := fileio.ReadText(path)
	if err != nil {
		return nil, err
	}
	return Parse(filepath.Base(path), text)
}

// Parse is [Load] for a text. Errors call it by the given name.
func Parse(name, text string) (*Kernel, error) {
	const how = `save triton.compile(ASTSource(...), target=GPUTarget("cuda", 80, 32)).asm["ttir"]`
	if !strings.Contains(text, "tt.func") {
		return nil, fmt.Errorf("%s is not Triton's IR, as it has no tt.func; %s", name, how)
	}
	ops, err := mlir.Parse(name, text)
	if err != nil {
		return nil, err
	}
	if len(ops) == 1 && ops[0].Name == "module" && len(ops[0].Regions) == 1 {
		ops = ops[0].Regions[0]
	}
	k := &Kernel{file: name, functions: map[string]*mlir.Op{}}
	for _, op := range ops {
		at := slices.IndexFunc(op.Words, func(word string) bool { return word[0] == '@' })
		if op.Name != "tt.func" || at < 0 || len(op.Regions) != 1 || len(op.Types) < len(op.Operands) {
			return nil, fmt.Errorf("%s:%d: expected a tt.func with a body, not %s; %s", name, op.Line, op.Name, how)
		}
		if k.functions[op.Words[at]] = op; op.Words[0] != "private" {
			if k.entry != nil {
				return nil, fmt.Errorf("%s:%d: this is a second kernel; keep one in each file", name, op.Line)
			}
			k.entry = op
		}
	}
	if k.entry == nil {
		return nil, fmt.Errorf("%s has no public tt.func; %s", name, how)
	}
	return k, k.readParams()
}

func (k *Kernel) readParams() error {
	for i, name := range k.entry.Operands {
		t, err := parseType(k.entry.Types[i])
		if name = name[1:]; i+1 < len(k.entry.Places) && len(k.entry.Places[i].Frames) > 0 {
			name = cmp.Or(k.entry.Places[i].Frames[0].Variable, name)
		}
		if err == nil && t.dims != nil {
			err = errors.New("it is a tile, not an array or a scalar")
		}
		if err != nil {
			return fmt.Errorf("%s:%d: argument %s: %w", k.file, k.entry.Line, name, err)
		}
		k.params = append(k.params, param{name, t})
	}
	return nil
}

// Name returns the name of the Python function.
func (k *Kernel) Name() string {
	return strings.Trim(k.entry.Words[slices.IndexFunc(k.entry.Words, func(word string) bool { return word[0] == '@' })], `@"`)
}

// String gives the name and the arguments, which leave out the constexprs.
func (k *Kernel) String() string {
	return k.Name() + "(" + strings.Join(lists.Map(k.params, func(p param) string {
		if p.pointer {
			return fmt.Sprintf("%s: *%v", p.name, p.dtype)
		}
		return fmt.Sprintf("%s: %v", p.name, p.dtype)
	}), ", ") + ")"
}
