package models

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"npulab/internal/fileio"
	"npulab/internal/memory"
	"npulab/npu/models/internal/chat"
	"npulab/npu/models/internal/decoder"
	"npulab/npu/models/internal/gguf"
	"npulab/npu/models/internal/hub"
	"npulab/npu/models/internal/zoo"
	"npulab/npu/models/tokenizer"
)

// LoadLanguageModel reads a Hugging Face folder, hf:OWNER/NAME or a GGUF file.
// A config.json or zoo:NAME gives a model of shapes only, which can be timed but not run.
func LoadLanguageModel(path string, opts ...Option) (_ *LanguageModel, err error) {
	defer memory.BeginGuard().End(&err)
	s := newSettings(opts)
	if err := s.checkDType(); err != nil {
		return nil, err
	}
	m, err := loadLanguageModel(path, s)
	if err != nil {
		return nil, inFile(path, err)
	}
	m.model = m.model.In(s.dtype)
	return m, nil
}

var (
	errOnlyWeights      = errors.New("it holds only weights; give the folder that has it beside a config.json")
	errNotLanguageModel = errors.New("it is not a language model; give a Hugging Face folder, its config.json or a GGUF file")
)

// isLanguageModel says whether a path is of a kind that only language models come in.
func isLanguageModel(path string) bool {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		has := func(suffix string) bool {
			return slices.ContainsFunc(namesIn(path), func(name string) bool { return strings.HasSuffix(name, suffix) })
		}
		return has("config.json") && (has(".safetensors") || !has(".onnx")) // an ONNX export has a config too
	}
	return slices.Contains([]string{".gguf", ".json", ".safetensors"}, strings.ToLower(filepath.Ext(path)))
}

func loadLanguageModel(path string, s settings) (*LanguageModel, error) {
	if name, ok := cutScheme(path, "zoo:"); ok {
		model, err := zoo.LanguageModel(name)
		if err != nil {
			return nil, err
		}
		return &LanguageModel{model, func() (*tokenizer.Tokenizer, error) { return nil, errors.New("the zoo's models have no tokenizer") }, nil}, nil
	}
	path, err := localPath(s.ctx, path, s.checks(true))
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return loadFolder(path)
	}
	f, err := open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	switch name := strings.ToLower(filepath.Base(path)); {
	case f.kind == ggufModel || filepath.Ext(name) == ".gguf":
		return loadGGUF(path)
	case name == "model.safetensors" || name == "model.safetensors.index.json":
		return loadFolder(filepath.Dir(path))
	case filepath.Ext(name) == ".safetensors":
		return nil, errOnlyWeights
	case filepath.Ext(name) == ".json":
		return loadConfig(path, f)
	}
	return nil, errNotLanguageModel
}

func loadFolder(path string) (*LanguageModel, error) {
	model, err := decoder.FromFolder(folderName(path), path, checkDownloaded)
	if err != nil {
		return nil, err
	}
	return &LanguageModel{model, tokenizerIn(path), templateIn(path)}, nil
}

// checkDownloaded refuses what a failed download leaves in a file's place.
func checkDownloaded(path string) error {
	f, err := open(path)
	if err != nil {
		return err
	}
	return f.Close()
}

func loadConfig(path string, f *file) (*LanguageModel, error) {
	data, err := io.ReadAll(io.NewSectionReader(f, 0, decoder.MaxConfigBytes+1))
	if err != nil {
		return nil, err
	}
	name := stem(path)
	if strings.EqualFold(name, "config") {
		name = folderName(filepath.Dir(path))
	}
	model, err := decoder.FromConfig(name, data)
	if err != nil {
		return nil, err
	}
	return &LanguageModel{model, tokenizerIn(filepath.Dir(path)), templateIn(filepath.Dir(path))}, nil
}

func loadGGUF(path string) (*LanguageModel, error) {
	f, err := gguf.Open(path, func(part string) (*gguf.File, error) {
		if err := checkDownloaded(part); err != nil {
			return nil, fileio.Cause(err)
		}
		data, err := memory.MapFile(part)
		if err != nil {
			return nil, err
		}
		return gguf.Parse(data)
	})
	if err != nil {
		return nil, err
	}
	model, err := decoder.FromGGUF(modelName(gguf.WholeName(path)), f)
	if err != nil {
		return nil, err
	}
	return &LanguageModel{model, sync.OnceValues(func() (*tokenizer.Tokenizer, error) {
		t, err := f.Tokenizer()
		return t, inFile(path, err)
	}), sync.OnceValues(func() (*chat.Template, error) { return chat.FromGGUF(f), nil })}, nil
}

func tokenizerIn(folder string) func() (*tokenizer.Tokenizer, error) {
	noteCheckpoint(folder)
	folder = absolute(folder) // the session may move before it is read
	return sync.OnceValues(func() (*tokenizer.Tokenizer, error) { return tokenizer.Load(folder) })
}

func templateIn(folder string) func() (*chat.Template, error) {
	folder = absolute(folder)
	return sync.OnceValues(func() (*chat.Template, error) { return chat.FromFolder(folder, checkDownloaded) })
}

// folderName gives a snapshot in Hugging Face's cache the name of its repository.
func folderName(path string) string {
	return cmp.Or(hub.CachedName(absolute(path)), filepath.Base(absolute(path)))
}

func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil {
		return full
	}
	return path
}
