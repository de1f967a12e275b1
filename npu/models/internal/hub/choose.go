package hub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"npulab/internal/lists"
	"npulab/internal/spell"
)

const (
	configFile  = "config.json"
	weightsFile = "model.safetensors"
	indexFile   = weightsFile + ".index.json"
)

var pyTorchFile = regexp.MustCompile(`\.(safetensors|pt|pth|pt2|ckpt)$|pytorch_model.*\.bin$`)

// Checks refuse a model that would not load, before its weights are fetched. Folder and File may be nil.
type Checks struct {
	// Config is given the path of a config.json. If it refuses, an ONNX or a GGUF file may be taken instead.
	Config func(path string) error
	// Folder is given a folder that has all but its weights, and their files' names within it.
	// It is called first with no peek, so that what the small files show costs no further request.
	Folder func(path string, shards []string, peek Peek) error
	// File is given a model that is one file.
	File func(name string, peek Peek) error
	// ExternalData returns the files that an ONNX model names, from its own folder.
	ExternalData func(path string) ([]string, error)
	// Parts returns the names of all the files of a model that is split, or else the one that it is given.
	Parts func(name string) []string
	// IfPyTorch follows the refusal of a repository that has only PyTorch's weights.
	IfPyTorch string
	// NoONNX says that only a language model will do.
	NoONNX bool
}

// Download fetches the files that a model needs, and returns the path of the file or the folder to load.
func Download(ctx context.Context, text string, checks Checks) (path string, err error) {
	name, err := parseName(text)
	if err != nil {
		return "", err
	}
	// The listing is tried again only if the cache cannot stand in for it.
	err = retry(ctx, func() error {
		r, err := open(ctx, name)
		if err == nil {
			path, err = r.fetchModel(ctx, checks)
		}
		return err
	})
	return path, err
}

func (r *repository) fetchModel(ctx context.Context, checks Checks) (_ string, err error) {
	chosen := r.name.file
	if base := path.Base(chosen); base == weightsFile || base == indexFile {
		chosen = strings.TrimSuffix(path.Dir(chosen), ".")
	}
	if r.has(chosen) {
		err = r.fetchFile(ctx, chosen, checks)
	} else {
		chosen, err = r.fetchFolder(ctx, chosen, checks)
	}
	if err == nil {
		err = r.remember()
	}
	if err != nil {
		return "", err
	}
	return r.path(chosen), nil
}

func (r *repository) fetchFile(ctx context.Context, name string, checks Checks) error {
	var check func(Peek) error
	if checks.File != nil {
		check = func(peek Peek) error { return checks.File(name, peek) }
	}
	if err := r.fetch(ctx, check, r.partsOf(name, checks)...); err != nil {
		return err
	}
	var companions []string
	switch extension := path.Ext(name); strings.ToLower(extension) {
	case ".onnx":
		named, err := checks.ExternalData(r.path(name))
		if err != nil {
			return err
		}
		companions = lists.Map(named, func(file string) string { return path.Join(path.Dir(name), file) })
	case ".yaml", ".yml":
		companions = []string{strings.TrimSuffix(name, extension) + ".npz"}
	}
	// What the repository lacks is for the loader to report.
	return r.fetch(ctx, nil, slices.DeleteFunc(companions, func(file string) bool { return !r.has(file) })...)
}

// partsOf leaves out those that the repository lacks, which are for the loader to report.
func (r *repository) partsOf(name string, checks Checks) []string {
	return slices.DeleteFunc(checks.Parts(name), func(part string) bool { return !r.has(part) })
}

func (r *repository) has(name string) bool { return slices.Contains(r.files, name) }

// fetchFolder prefers a language model's safetensors, then the usual ONNX file, then a lone model.
func (r *repository) fetchFolder(ctx context.Context, folder string, checks Checks) (string, error) {
	in := func(name string) string { return path.Join(folder, name) }
	inside := slices.DeleteFunc(slices.Clone(r.files), func(name string) bool { return folder != "" && !strings.HasPrefix(name, folder+"/") })
	if len(inside) == 0 && r.offline != nil {
		return "", r.notCached()
	}
	if len(inside) == 0 && folder != "" {
		return "", fmt.Errorf("the repository has no such file%s", spell.Slip(folder, r.files))
	}
	why := errors.New("the repository has no model.safetensors beside a config.json, no ONNX file and no GGUF file")
	if checks.NoONNX {
		why = errors.New("the repository has no model.safetensors beside a config.json, and no GGUF file")
	}
	if r.offline != nil {
		why = r.notCached()
	}
	if r.has(in(configFile)) && (r.has(in(weightsFile)) || r.has(in(indexFile))) {
		if err := r.fetch(ctx, nil, in(configFile)); err != nil {
			return "", err
		}
		if why = checks.Config(r.path(in(configFile))); why == nil {
			return folder, r.fetchLanguageModel(ctx, folder, checks)
		}
	}
	if checks.IfPyTorch != "" && !checks.NoONNX && r.offline == nil && slices.ContainsFunc(inside, pyTorchFile.MatchString) {
		why = fmt.Errorf("%w. %s", why, checks.IfPyTorch)
	}
	models := slices.DeleteFunc(inside, func(name string) bool {
		return (checks.NoONNX || path.Ext(name) != ".onnx") && path.Ext(name) != ".gguf" || checks.Parts(name)[0] != name
	})
	for _, usual := range []string{in("model.onnx"), in("onnx/model.onnx")} {
		if slices.Contains(models, usual) {
			return usual, r.fetchFile(ctx, usual, checks)
		}
	}
	switch {
	case len(models) == 0:
		return "", why
	case len(models) == 1 && r.offline == nil: // the cache's only model need not be the repository's
		return models[0], r.fetchFile(ctx, models[0], checks)
	}
	const shown = 12
	list := strings.Join(models[:min(len(models), shown)], ", ")
	if len(models) > shown {
		list += fmt.Sprintf(" and %d more", len(models)-shown)
	}
	return "", fmt.Errorf("add /FILE to choose among %s", list)
}

func (r *repository) fetchLanguageModel(ctx context.Context, folder string, checks Checks) error {
	in := func(names ...string) []string {
		return lists.Map(names, func(name string) string { return path.Join(folder, name) })
	}
	small := in("generation_config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja", "chat_template.json")
	small = slices.DeleteFunc(small, func(name string) bool { return !r.has(name) })
	if err := r.fetch(ctx, nil, small...); err != nil {
		return err
	}
	shards, err := r.shards(ctx, folder)
	if err != nil {
		return err
	}
	if checks.Folder == nil || !slices.ContainsFunc(in(shards...), func(name string) bool { return !isFile(r.path(name)) }) {
		return r.fetch(ctx, nil, in(shards...)...)
	}
	if err := checks.Folder(r.path(folder), shards, nil); err != nil {
		return err
	}
	return r.fetch(ctx, func(peek Peek) error {
		return checks.Folder(r.path(folder), shards, func(name string, n int) ([]byte, int64, error) { return peek(path.Join(folder, name), n) })
	}, in(shards...)...)
}

// shards returns the names of a folder's weight files.
func (r *repository) shards(ctx context.Context, folder string) ([]string, error) {
	if r.has(path.Join(folder, weightsFile)) {
		return []string{weightsFile}, nil
	}
	name := path.Join(folder, indexFile)
	if err := r.fetch(ctx, nil, name); err != nil {
		return nil, err
	}
	var index struct {
		Shards map[string]string `json:"weight_map"`
	}
	text, err := os.ReadFile(r.path(name))
	if err == nil {
		err = json.Unmarshal(text, &index)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", indexFile, err)
	}
	shards := slices.Compact(slices.Sorted(maps.Values(index.Shards)))
	if i := slices.IndexFunc(shards, func(shard string) bool { return !isLocal(path.Join(folder, shard)) }); i >= 0 {
		return nil, fmt.Errorf("%s: %q is not a path within the repository", indexFile, shards[i])
	}
	return shards, nil
}
