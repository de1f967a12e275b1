package decoder

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"npulab/internal/mapped"
	"npulab/internal/textfile"
	"npulab/npu"
	"npulab/npu/models/internal/gguf"
	"npulab/npu/models/internal/safetensors"
)

// Limits on the JSON files, far above any real one's.
const (
	MaxConfigBytes = 1 << 20
	maxIndexBytes  = 2 << 20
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
	fields, err := f.object("config.json", MaxConfigBytes)
	if err != nil {
		return nil, err
	}
	c, err := newConfig(fields)
	switch {
	case err != nil:
		return nil, fmt.Errorf("config.json: %w", err)
	case c.experts.count > 0 || families[c.family].naming == nil:
		return nil, errors.New("a mixture of experts can be timed but not run; give its config.json in place of the folder")
	case fields["quantization_config"] != nil:
		return nil, errors.New("config.json: quantization_config is not supported; give the float model, a GGUF file, or config.json alone for timing")
	}
	if err := f.readStopTokens(c); err != nil {
		return nil, err
	}
	tensors, err := f.tensors()
	if err != nil {
		return nil, err
	}
	weights := textWeights(tensors, families[c.family].naming)
	c.dtype = cmp.Or(c.dtype, weights.commonType(), npu.F32) // as in transformers, the config comes first
	return withWeights(name, c, weights)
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
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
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
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, err
	}
	return parseObject([]byte(text))
}

// readStopTokens prefers generation_config.json's, as transformers does.
func (f folder) readStopTokens(c *config) error {
	const name = "generation_config.json"
	if !f.has(name) {
		return nil
	}
	fields, err := f.object(name, MaxConfigBytes)
	if err != nil {
		return err
	}
	if stop := stopTokens(settings{fields, &err}); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	} else if stop != nil {
		c.stop = stop
	}
	return nil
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
	index, err := f.object(indexFile, maxIndexBytes)
	if err != nil {
		return nil, err
	}
	places, _ := index["weight_map"].(object)
	shards := map[string]bool{}
	for tensor, place := range places {
		name, _ := place.(string)
		if !filepath.IsLocal(name) {
			return nil, fmt.Errorf("%s: %q is in %s, which is not a file inside the folder", indexFile, tensor, show(place))
		}
		shards[filepath.Clean(name)] = true
	}
	if len(shards) == 0 {
		return nil, fmt.Errorf("%s: it has no weight_map", indexFile)
	}
	return slices.Sorted(maps.Keys(shards)), nil
}

func (f folder) tensors() (npu.Feed, error) {
	shards, err := f.shards()
	if err != nil {
		return nil, err
	}
	all := npu.Feed{}
	for _, shard := range shards {
		if err := f.read(shard, func(path string) error { return addShard(all, path) }); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func addShard(all npu.Feed, path string) error {
	data, err := mapped.File(path)
	if err != nil {
		return err
	}
	tensors, err := safetensors.Parse(data)
	for name, t := range tensors {
		if all[name] != nil {
			return fmt.Errorf("tensor %q is in an earlier shard too", name)
		}
		all[name] = t
	}
	return err
}

// textWeights takes the language model's tensors, whatever class of transformers wrapped it, and drops the wrapper's prefix.
func textWeights(tensors npu.Feed, names *naming) *checkpoint {
	prefix := ""
	for _, known := range []string{"model.", "transformer.", "language_model.model.", "model.language_model."} {
		if tensors[known+names.translate("embed_tokens.weight")] != nil {
			prefix = known
		}
	}
	c := &checkpoint{naming: names, tensors: map[string]gguf.Tensor{}}
	for name, t := range tensors {
		short, isText := strings.CutPrefix(name, prefix)
		if !isText {
			short = strings.TrimPrefix(name, "language_model.")
		}
		if isText || strings.HasPrefix(short, "lm_head.") {
			c.tensors[short] = gguf.Tensor{Shape: t.Shape(), Data: t}
		}
	}
	return c
}
