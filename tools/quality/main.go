// Quality prints the perplexity table of docs/quantizing-language-models.md. Finished
// rows are kept in a folder, so a run that is stopped goes on where it was.
//
//	go run ./tools/quality -text test.txt -calib valid.txt [-windows 8]
package main

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"npulab/internal/fileio"
	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/quant"
	"npulab/sim/llm"
)

const (
	window     = 1024
	allModels  = "hf:distilbert/distilgpt2,hf:openai-community/gpt2,hf:HuggingFaceTB/SmolLM2-135M"
	allRecipes = "none,w8a8,w4a8,w4a8+calib,w4a8+round,w4a8+clip,w4a8+calib+smoothquant,w4a8+calib+awq,w4a8+hadamard,w4a8+calib+gptq"
)

var methods = map[string]quant.Option{
	"clip": quant.ClipSearch(), "smoothquant": quant.SmoothQuant(0.5), "awq": quant.AWQ(), "gptq": quant.GPTQ(), "hadamard": quant.Hadamard(),
	"round": quant.Round(), "fold": quant.Fold(), "qronos": quant.Qronos(), "group64": quant.GroupSize(64), "even": quant.EvenGroups(),
	"minmax": quant.MinMax(), "percentile": quant.Percentile(99.99), "mse": quant.MSE(), "floathead": quant.EmbeddingBits(0), "head4": quant.EmbeddingBits(4),
	"keys8": quant.LayerBits("*.k_proj", 8), "values8": quant.LayerBits("*.v_proj", 8),
}

type job struct {
	text, calib, cache, board string
	windows, calibWindows     int
}

type row struct {
	llm.Score
	BlockBits, AllBits float64
	QuantizeSeconds    float64
}

func main() {
	var j job
	specs, recipes := flag.String("models", allModels, "the models"), flag.String("recipes", allRecipes, "the rows: a scheme, then calib for data, and any methods")
	flag.StringVar(&j.text, "text", "", "the text to score")
	flag.StringVar(&j.calib, "calib", "", "the text to calibrate on")
	flag.StringVar(&j.cache, "cache", "quality-rows", "the folder of finished rows; empty it when the code changes")
	flag.StringVar(&j.board, "board", "", "run on this board's simulator rather than on cpu_ref")
	flag.IntVar(&j.windows, "windows", 0, "score only this many windows of 1,024 tokens")
	flag.IntVar(&j.calibWindows, "calib-windows", 16, "calibrate on this many")
	flag.Parse()
	if err := j.run(strings.Split(*specs, ","), strings.Split(*recipes, ",")); err != nil {
		fmt.Fprintln(os.Stderr, "quality:", err)
		os.Exit(1)
	}
}

func (j job) run(specs, recipes []string) (err error) {
	if j.text == "" || j.calib == "" {
		return errors.New("give the two texts with -text and -calib")
	}
	if j.text, err = fileio.ReadText(j.text); err != nil {
		return err
	}
	if j.calib, err = fileio.ReadText(j.calib); err != nil {
		return err
	}
	if err := os.MkdirAll(j.cache, 0o777); err != nil {
		return err
	}
	fmt.Print("| model | recipe | bits in blocks | bits in all | windows | perplexity | rise | seconds to quantize |\n|", strings.Repeat(" --- |", 8), "\n")
	for _, spec := range specs {
		var float row
		for _, recipe := range recipes {
			r, err := j.cached(spec, recipe)
			if err != nil {
				return fmt.Errorf("%s, %s: %w", spec, recipe, err)
			}
			if recipe == "none" {
				float = r
			}
			rise := ""
			if float.Perplexity > 0 {
				rise = fmt.Sprintf("%+.1f%%", 100*(r.Perplexity/float.Perplexity-1))
			}
			fmt.Printf("| %s | %s | %.2f | %.2f | %d | %.4f | %s | %.0f |\n",
				filepath.Base(spec), recipe, cmp.Or(r.BlockBits, 32), cmp.Or(r.AllBits, 32), r.Windows, r.Perplexity, rise, r.QuantizeSeconds)
		}
	}
	return nil
}

func (j job) cached(spec, recipe string) (r row, err error) {
	key := sha256.Sum256(fmt.Append(nil, spec, j.text, j.calib, j.board, j.windows, j.calibWindows))
	path := filepath.Join(j.cache, fmt.Sprintf("%s-%s-%x.json", filepath.Base(spec), recipe, key[:4]))
	if data, err := os.ReadFile(path); err == nil {
		return r, json.Unmarshal(data, &r)
	}
	if r, err = j.measure(spec, recipe); err != nil {
		return r, err
	}
	data, err := json.Marshal(r)
	if err != nil {
		return r, err
	}
	return r, fileio.WriteBytesAtomic(path, data)
}

func (j job) measure(spec, recipe string) (r row, err error) {
	m, err := models.LoadLanguageModel(spec, models.DType(npu.F32)) // so that a row's rise is its recipe's alone
	if err != nil {
		return r, err
	}
	start := time.Now()
	plan, err := j.prepare(m, strings.Split(recipe, "+"))
	if err != nil {
		return r, err
	}
	r.QuantizeSeconds, r.AllBits, r.BlockBits = time.Since(start).Seconds(), plan.BitsPerWeight(), plan.BlockBitsPerWeight()
	var device *devices.Device
	if j.board != "" {
		if device, err = devices.Get(j.board); err != nil {
			return r, err
		}
	}
	score, err := llm.Perplexity(m, device, j.text, llm.Plan(plan), llm.TextWindows(window, j.windows))
	if err == nil {
		r.Score = *score
	}
	return r, err
}

func (j job) prepare(m *models.LanguageModel, recipe []string) (*quant.Plan, error) {
	scheme, err := quant.ParseScheme(recipe[0])
	if err != nil {
		return nil, err
	}
	g, feeds, err := llm.Calibration(m, j.calib, llm.TextWindows(window, j.calibWindows))
	if err != nil {
		return nil, err
	}
	var opts []quant.Option
	for _, name := range recipe[1:] {
		switch {
		case name == "calib":
			opts = append(opts, quant.Calibrate(feeds...))
		case methods[name] == nil:
			return nil, fmt.Errorf("unknown method %q", name)
		default:
			opts = append(opts, methods[name])
		}
	}
	return quant.Prepare(g, scheme, opts...)
}
