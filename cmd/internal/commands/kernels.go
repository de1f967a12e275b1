package commands

import (
	"context"
	"strings"

	"npulab/npu/custom"
)

// kernelFile is one --kernel.
type kernelFile struct{ name, path string }

func parseKernels(flags []string) (kernels []kernelFile, err error) {
	seen := map[string]bool{}
	for _, text := range flags {
		name, path, _ := strings.Cut(text, "=")
		switch {
		case name == "" || path == "":
			return nil, Usagef("--kernel %q: write the kernel's name and its file, as in --kernel gelu=gelu.c", text)
		case seen[name]:
			return nil, Usagef("--kernel is given twice for %q", name)
		}
		seen[name], kernels = true, append(kernels, kernelFile{name, path})
	}
	return kernels, nil
}

func registerKernels(ctx context.Context, kernels []kernelFile) error {
	for _, k := range kernels {
		if _, err := custom.RegisterFile(k.name, k.path, custom.WithContext(ctx)); err != nil {
			return err
		}
	}
	return nil
}
