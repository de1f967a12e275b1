package decoder

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"npulab/internal/fileio"
	"npulab/internal/memory"
	"npulab/npu"
	"npulab/npu/models/internal/gguf"
	"npulab/npu/models/internal/safetensors"
)

// Limits on the JSON files, above any real one's.
const (
	MaxConfigBytes = 1 << 20
	maxIndexBytes  = 16 << 20 // DeepSeek-V3 lists 92,000 tensors
	maxValues      = 1 << 19  // in either, since each takes far more memory than its text
)

const (
	weightsFile = "model.safetensors"
	indexFile   = weightsFile + ".index.json"
)

// FromConfig returns the shapes-only model that a config.json describes.
func FromConfig(name string, data []byte) (*Model, error) {
	fields, err := decodeObject(data, MaxConfigBytes)
	if err != nil {
		return nil, err
	}
	c, err := newConfig(fields)
	if err != nil {
		return nil, err
	}
	c.dtype = c.storedType
	return &Model{Name: name, config: c}, nil
}

// FromFolder reads a folder as transformers saves it. Its errors name files
// relative to the folder. screen may refuse a file before it is parsed.
func FromFolder(name, path string, screen func(path string) error) (*Model, error) {
	f := folder{path, screen}
	c, err := f.config()
	if err != nil {
		return nil, err
	}
	shards, err := f.shards()
	if err != nil {
		return nil, err
	}
	tensors, err := merge(shards, f.tensors)
	if err != nil {
		return nil, err
	}
	return c.withTensors(name, tensors)
}

// CheckRunnable refuses a config.json that no weights could make runnable.
func CheckRunnable(path string, screen func(path string) error) error {
	_, err := folder{filepath.Dir(path), screen}.design()
	return err
}

// Describer returns the tensors in the header of a weight file that is not yet in its folder.
type Describer func(shard string) (map[string]safetensors.Tensor, error)

// CheckFolder refuses what [FromFolder] would, while the folder still lacks its shards.
// With no describer it goes by the names in the index, if there is one.
func CheckFolder(path string, screen func(path string) error, shards []string, describe Describer) error {
	f := folder{path, screen}
	c, err := f.config()
	if err != nil || describe == nil && slices.Equal(shards, []string{weightsFile}) {
		return err
	}
	var tensors map[string]gguf.Tensor
	if describe == nil {
		tensors, err = f.listed()
	} else {
		tensors, err = merge(shards, func(shard string) (map[string]gguf.Tensor, error) {
			described, err := describe(shard)
			tensors := map[string]gguf.Tensor{}
			for name, t := range described {
				tensors[name] = gguf.Tensor{Shape: t.Shape, DType: t.DType}
			}
			return tensors, inFile(shard, err)
		})
	}
	if err == nil {
		_, err = c.withTensors("", tensors)
	}
	return err
}

func inFile(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", name, err)
}

func (c *config) withTensors(name string, tensors map[string]gguf.Tensor) (*Model, error) {
	weights := textWeights(tensors, families[c.family].naming)
	c.dtype = cmp.Or(c.dtype, weights.commonType(), npu.F32) // as in transformers, the config comes first
	return withWeights(name, c, weights)
}

// design reads config.json.
func (f folder) design() (*config, error) {
	fields, err := f.object("config.json", MaxConfigBytes)
	if err != nil {
		return nil, err
	}
	c, err := newConfig(fields)
	return c, inFile("config.json", err)
}

type folder struct {
	path   string
	screen func(path string) error
}

func (f folder) has(name string) bool {
	_, err := os.Lstat(filepath.Join(f.path, name))
	return err == nil
}

// read hands a file's path to use, and names the file in any error.
func (f folder) read(name string, use func(path string) error) error {
	path := filepath.Join(f.path, name)
	err := f.screen(path)
	if err == nil {
		err = use(path)
	}
	return inFile(name, fileio.Cause(err))
}

func (f folder) object(name string, limit int) (fields object, err error) {
	err = f.read(name, func(path string) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		data, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
		if err == nil {
			fields, err = decodeObject(data, limit)
		}
		return err
	})
	return fields, err
}

func decodeObject(data []byte, limit int) (object, error) {
	if len(data) > limit {
		return nil, fmt.Errorf("it is over the limit of %d MiB for such a file", limit>>20)
	}
	if bytes.Count(data, []byte(","))+bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > maxValues {
		return nil, fmt.Errorf("it is over the limit of %d values for such a file", maxValues)
	}
	text, err := fileio.DecodeText(data)
	if err != nil {
		return nil, err
	}
	return parseObject([]byte(text))
}

// config is design with the stop tokens of generation_config.json, which transformers prefers.
func (f folder) config() (*config, error) {
	const name = "generation_config.json"
	c, err := f.design()
	if err != nil || !f.has(name) {
		return c, err
	}
	fields, err := f.object(name, MaxConfigBytes)
	if err != nil {
		return nil, err
	}
	if stop := stopTokens(settings{fields, &err}); stop != nil {
		c.stop = stop
	}
	return c, inFile(name, err)
}

// shards returns the names of the weight files.
func (f folder) shards() ([]string, error) {
	switch {
	case f.has(weightsFile):
		return []string{weightsFile}, nil
	case f.has(indexFile):
	case f.has("pytorch_model.bin") || f.has("pytorch_model.bin.index.json"):
		return nil, errors.New("its weights are pickled, which is not supported; save them as safetensors, or give its config.json for timing")
	default:
		return nil, fmt.Errorf("it has neither %s nor %s; for timing without weights, give its config.json", weightsFile, indexFile)
	}
	places, err := f.places()
	if err != nil {
		return nil, err
	}
	shards := map[string]bool{}
	for tensor, place := range places {
		name, _ := place.(string)
		if !filepath.IsLocal(name) {
			return nil, fmt.Errorf("%s: %q is in %s, which is not a file inside the folder", indexFile, tensor, show(place))
		}
		shards[filepath.Clean(name)] = true
	}
	return slices.Sorted(maps.Keys(shards)), nil
}

// places returns the index's shard for each tensor.
func (f folder) places() (object, error) {
	index, err := f.object(indexFile, maxIndexBytes)
	places, _ := index["weight_map"].(object)
	if err == nil && len(places) == 0 {
		err = fmt.Errorf("%s: it has no weight_map", indexFile)
	}
	return places, err
}

// listed returns the index's tensors, of which only the names are known.
func (f folder) listed() (map[string]gguf.Tensor, error) {
	places, err := f.places()
	tensors := map[string]gguf.Tensor{}
	for name := range places {
		tensors[name] = gguf.Tensor{}
	}
	return tensors, err
}

func (f folder) tensors(shard string) (map[string]gguf.Tensor, error) {
	tensors := map[string]gguf.Tensor{}
	return tensors, f.read(shard, func(path string) error {
		data, err := memory.MapFile(path)
		if err != nil {
			return err
		}
		parsed, err := safetensors.Parse(data)
		for name, t := range parsed {
			tensors[name] = gguf.Tensor{Shape: t.Shape(), DType: t.DType(), Data: t}
		}
		return err
	})
}

// merge joins the tensors that read gives for each shard.
func merge(shards []string, read func(shard string) (map[string]gguf.Tensor, error)) (map[string]gguf.Tensor, error) {
	all := map[string]gguf.Tensor{}
	for _, shard := range shards {
		tensors, err := read(shard)
		if err != nil {
			return nil, err
		}
		for name, t := range tensors {
			if _, twice := all[name]; twice {
				return nil, fmt.Errorf("%s: tensor %q is in an earlier shard too", shard, name)
			}
			all[name] = t
		}
	}
	return all, nil
}

// wrappers are the prefixes that transformers' classes give to the weights below the head.
var wrappers = []string{"model.", "transformer.", "gpt_neox.", "decoder.", "model.decoder.", "language_model.model.", "model.language_model."}

// textWeights takes the language model's tensors, whatever class of transformers wrapped it, and drops the wrapper's prefix.
func textWeights(tensors map[string]gguf.Tensor, names *naming) *checkpoint {
	prefix := ""
	for _, known := range wrappers {
		if _, ok := tensors[known+names.translate("embed_tokens.weight")]; ok {
			prefix = known
		}
	}
	c, head := &checkpoint{naming: names, tensors: map[string]gguf.Tensor{}}, names.translate("lm_head.")
	for name, t := range tensors {
		short, isText := strings.CutPrefix(name, prefix)
		if !isText {
			short = strings.TrimPrefix(name, "language_model.")
		}
		if part, isHead := strings.CutPrefix(short, "lm_head."); isHead { // transformers 5 calls every head so
			short = head + part
		}
		if isText || strings.HasPrefix(short, head) {
			c.tensors[short] = t
		}
	}
	return c
}
