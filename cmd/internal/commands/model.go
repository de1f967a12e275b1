package commands

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"npulab/npu"
	"npulab/npu/models"
)

// Model says which model to load, and how to quantize it.
type Model struct {
	Spec string
	Quantization
	DType  string   // f32, f16 or bf16; empty for the model's own
	Shapes []string // each NAME=1x3x224x224
	// Kernels are each NAME=FILE.c.
	Kernels []string

	kernels []kernelFile
	options []models.Option
}

// parse finds the faults of usage. It comes before the other methods.
func (m *Model) parse() (err error) {
	if err := m.parseQuant(); err != nil {
		return err
	}
	if m.kernels, err = parseKernels(m.Kernels); err != nil {
		return err
	}
	dtype, err := parseType("--dtype", m.DType, npu.F32, npu.F16, npu.BF16)
	if err != nil {
		return err
	}
	m.options = []models.Option{models.DType(dtype)}
	if isText(m.Calib) {
		m.options = append(m.options, models.ForText())
	}
	seen := map[string]bool{}
	for _, text := range m.Shapes {
		name, dims, ok := parseShape(text)
		switch {
		case !ok:
			return Usagef("--shape %q: write the input's name and its sizes, as in --shape image=1x3x224x224", text)
		case seen[name]:
			return Usagef("--shape is given twice for %q", name)
		}
		seen[name] = true
		m.options = append(m.options, models.Shape(name, dims...))
	}
	return nil
}

// parseType also takes spellings such as float16, fp16 and int8. It gives 0 for an empty text.
func parseType(flag, text string, choices ...npu.DType) (npu.DType, error) {
	dtype, _ := npu.ParseDType(strings.NewReplacer("int", "i", "float", "f", "fp", "f").Replace(strings.ToLower(text)))
	if text == "" || slices.Contains(choices, dtype) {
		return dtype, nil
	}
	var names []string
	for _, choice := range choices {
		names = append(names, choice.String())
	}
	return 0, Usagef("%s cannot be %q; choose from %s", flag, text, strings.Join(names, ", "))
}

// parseShape also takes sizes as NumPy prints them: (1, 3, 224, 224).
func parseShape(text string) (name string, dims []int, ok bool) {
	at := strings.LastIndexByte(text, '=') // a name may hold one too
	if at < 1 {
		return "", nil, false
	}
	sizes := strings.TrimSuffix(strings.Trim(text[at+1:], "()[] "), ",")
	for size := range strings.SplitSeq(strings.NewReplacer("X", "x", ",", "x", "×", "x").Replace(sizes), "x") {
		n, err := strconv.Atoi(strings.TrimSpace(size))
		if err != nil || n < 1 {
			return "", nil, false
		}
		dims = append(dims, n)
	}
	return text[:at], dims, true
}

func (m *Model) loadFloat(ctx context.Context) (*npu.Graph, error) {
	if err := registerKernels(ctx, m.kernels); err != nil {
		return nil, err
	}
	return models.Load(m.Spec, append(m.options, models.WithContext(ctx))...)
}

func (m *Model) load(ctx context.Context) (*npu.Graph, error) {
	g, err := m.loadFloat(ctx)
	if err != nil {
		return nil, err
	}
	return m.quantize(ctx, m.Spec, g)
}
