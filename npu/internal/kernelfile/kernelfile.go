// Package kernelfile is the form that users' kernels take in artifacts and profiles.
package kernelfile

import (
	"fmt"

	"npulab/npu"
)

// Stored is a kernel as encoding/json can write it.
type Stored struct {
	Name string `json:"name"`
	Form string `json:"form"`
	Code []byte `json:"code"`
}

var decoders = map[string]func(name string, code []byte) (*npu.Kernel, error){}

// AddForm says how to make a kernel from its Code again. Call it from init, in
// a package that package graphjson or package sim imports.
func AddForm(form string, decode func(name string, code []byte) (*npu.Kernel, error)) {
	decoders[form] = decode
}

// Store describes a kernel.
func Store(k *npu.Kernel) Stored { return Stored{k.Name, k.Form, k.Code} }

// Define makes the kernel's operators known by their full names. It registers nothing under a bare name.
func (s Stored) Define() error {
	decode := decoders[s.Form]
	if decode == nil {
		return fmt.Errorf("kernel %q is of the unknown form %q; a newer release may read it", s.Name, s.Form)
	}
	k, err := decode(s.Name, s.Code)
	if err == nil {
		_, err = npu.DefineKernel(k)
	}
	return err
}
