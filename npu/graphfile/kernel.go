package graphfile

import (
	"fmt"

	"npulab/npu"
	"npulab/npu/internal/traced"
	"npulab/npu/internal/usercode"
)

// kernel is a user's kernel that the text names.
type kernel struct {
	Name string `json:"name"`
	Form string `json:"form"`
	Code []byte `json:"code"`
}

// decoders make a kernel of each form from its code. Even a profile needs the sandbox
// for C, since timing it on another device counts the operations that it executes.
var decoders = map[string]func(name string, code []byte) (*npu.Kernel, error){
	traced.Form:             traced.Decode,
	usercode.FormC:          usercode.Decode,
	usercode.FormTranslated: usercode.Decode,
	usercode.FormAsIs:       usercode.Decode,
}

func kernelsOf(g *npu.Graph) (kernels []kernel) {
	seen := map[*npu.Kernel]bool{}
	for _, v := range g.Nodes() {
		if k := v.Op().Kernel; k != nil && !seen[k] {
			seen[k], kernels = true, append(kernels, kernel{k.Name, k.Form, k.Code})
		}
	}
	return kernels
}

// define makes the kernel's operators known by their full names. It registers nothing under a bare name.
func (k kernel) define() error {
	decode := decoders[k.Form]
	if decode == nil {
		return fmt.Errorf("kernel %q is of the unknown form %q; a newer release may read it", k.Name, k.Form)
	}
	decoded, err := decode(k.Name, k.Code)
	if err == nil {
		_, err = npu.DefineKernel(decoded)
	}
	return err
}
