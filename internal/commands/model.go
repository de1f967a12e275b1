package commands

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/quant"
)

// Model says which model to load, and how to quantize it.
type Model struct {
	Spec   string
	Quant  string // none if empty
	Calib  string
	Shapes []string // each NAME=1x3x224x224

	scheme  quant.Scheme
	options []models.Option
}

// parse finds the faults of usage. It comes before the other methods.
func (m *Model) parse() (err error) {
	if m.Quant != "" {
		if m.scheme, err = quant.ParseScheme(m.Quant); err != nil {
			return Usagef("--quant: %w", err)
		}
	}
	if m.Calib != "" && m.scheme == quant.None {
		return Usagef("--calib needs --quant w8a8 or --quant w4a8")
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

// files returns what is read for the model and the board.
func (m *Model) files(board string) []file {
	if slices.Contains(devices.Names(), strings.ToLower(board)) {
		board = ""
	}
	return []file{{"--spec", m.Spec}, {"--calib", m.Calib}, {"--board", board}}
}

func (m *Model) load(ctx context.Context) (*npu.Graph, error) {
	g, err := models.Load(m.Spec, append(m.options, models.WithContext(ctx))...)
	if err != nil {
		return nil, err
	}
	if m.Calib == "" {
		return quant.Quantize(g, m.scheme, quant.WithContext(ctx))
	}
	samples, err := models.ReadArrays(m.Calib)
	if err != nil {
		return nil, err
	}
	if g, err = quant.Quantize(g, m.scheme, quant.WithContext(ctx), quant.Calibrate(samples)); err != nil {
		return nil, fmt.Errorf("quantizing with %s: %w", m.Calib, err)
	}
	return g, nil
}

// requantize applies --quant to the graph of a saved profile. Quantizing one
// that has no float layers left would do nothing, and say nothing.
func (m *Model) requantize(ctx context.Context, g *npu.Graph) (*npu.Graph, error) {
	for _, v := range g.Nodes() {
		if op := v.Op().Name; op != "QMatMul" && op != "QConv" {
			continue
		}
		has := quant.W8A8
		if v.Inputs()[2].DType() == npu.I4 {
			has = quant.W4A8
		}
		if m.Quant != "" && m.scheme != has {
			return nil, fmt.Errorf("its model is already quantized as %v; for --quant %v, start from the model with --spec", has, m.scheme)
		}
	}
	return quant.Quantize(g, m.scheme, quant.WithContext(ctx))
}
