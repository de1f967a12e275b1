package hub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"npulab/internal/spell"
)

const (
	configFile  = "config.json"
	weightsFile = "model.safetensors"
	indexFile   = weightsFile + ".index.json"
)

// Download fetches the files that a model needs, and returns the path of the
// file or the folder to load. checkConfig refuses a config.json that would not
// load, before any weights are fetched for it.
func Download(ctx context.Context, text string, checkConfig func(path string) error) (string, error) {
	name, err := parseName(text)
	if err != nil {
		return "", err
	}
	r, err := open(ctx, name)
	if err != nil {
		return "", err
	}
	chosen := name.file
	if base := path.Base(chosen); base == weightsFile || base == indexFile {
		chosen = strings.TrimSuffix(path.Dir(chosen), ".")
	}
	if r.has(chosen) {
		err = r.fetch(ctx, r.withCompanions(chosen)...)
	} else {
		chosen, err = r.fetchFolder(ctx, chosen, checkConfig)
	}
	if err == nil {
		err = r.remember()
	}
	if err != nil {
		return "", err
	}
	return r.path(chosen), nil
}

func (r *repository) has(name string) bool { return slices.Contains(r.files, name) }

// withCompanions adds an ONNX model's external data, and a spec's weights, by their usual names.
func (r *repository) withCompanions(name string) []string {
	names, stem := []string{name}, strings.TrimSuffix(name, path.Ext(name))
	for _, other := range r.files {
		switch path.Ext(name) {
		case ".onnx":
			if strings.HasPrefix(other, name+"_data") || other == name+".data" || other == stem+".data" {
				names = append(names, other)
			}
		case ".yaml", ".yml":
			if other == stem+".npz" {
				names = append(names, other)
			}
		}
	}
	return names
}

// fetchFolder prefers a language model's safetensors, then the usual ONNX file, then a lone model.
func (r *repository) fetchFolder(ctx context.Context, folder string, checkConfig func(string) error) (string, error) {
	in := func(name string) string { return path.Join(folder, name) }
	inside := slices.DeleteFunc(slices.Clone(r.files), func(name string) bool { return folder != "" && !strings.HasPrefix(name, folder+"/") })
	if len(inside) == 0 && r.offline != nil {
		return "", r.notCached()
	}
	if len(inside) == 0 && folder != "" {
		return "", fmt.Errorf("the repository has no such file%s", spell.Hint(folder, r.files))
	}
	why := errors.New("the repository has no model.safetensors beside a config.json, no ONNX file and no GGUF file")
	if r.offline != nil {
		why = r.notCached()
	}
	if r.has(in(configFile)) && (r.has(in(weightsFile)) || r.has(in(indexFile))) {
		if err := r.fetch(ctx, in(configFile)); err != nil {
			return "", err
		}
		if why = checkConfig(r.path(in(configFile))); why == nil {
			return folder, r.fetchLanguageModel(ctx, in)
		}
	}
	models := slices.DeleteFunc(inside, func(name string) bool { return path.Ext(name) != ".onnx" && path.Ext(name) != ".gguf" })
	for _, usual := range []string{in("model.onnx"), in("onnx/model.onnx")} {
		if r.has(usual) {
			return usual, r.fetch(ctx, r.withCompanions(usual)...)
		}
	}
	switch {
	case len(models) == 0:
		return "", why
	case len(models) == 1 && r.offline == nil: // the cache's only model need not be the repository's
		return models[0], r.fetch(ctx, r.withCompanions(models[0])...)
	}
	const shown = 12
	list := strings.Join(models[:min(len(models), shown)], ", ")
	if len(models) > shown {
		list += fmt.Sprintf(" and %d more", len(models)-shown)
	}
	return "", fmt.Errorf("add /FILE to choose among %s", list)
}

func (r *repository) fetchLanguageModel(ctx context.Context, in func(string) string) error {
	names := slices.DeleteFunc([]string{in("generation_config.json"), in("tokenizer.json"), in(weightsFile)}, func(name string) bool { return !r.has(name) })
	if r.has(in(weightsFile)) {
		return r.fetch(ctx, names...)
	}
	if err := r.fetch(ctx, in(indexFile)); err != nil {
		return err
	}
	var index struct {
		Shards map[string]string `json:"weight_map"`
	}
	text, err := os.ReadFile(r.path(in(indexFile)))
	if err == nil {
		err = json.Unmarshal(text, &index)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", indexFile, err)
	}
	for _, shard := range slices.Compact(slices.Sorted(maps.Values(index.Shards))) {
		names = append(names, in(shard))
	}
	return r.fetch(ctx, names...)
}
