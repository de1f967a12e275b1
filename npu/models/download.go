package models

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"npulab/internal/lex"
	"npulab/internal/memory"
	"npulab/npu/models/internal/decoder"
	"npulab/npu/models/internal/gguf"
	"npulab/npu/models/internal/hub"
	"npulab/npu/models/internal/safetensors"
	"npulab/npu/models/tokenizer"
)

// Download fetches what [Load] needs of hf:OWNER/NAME[@REVISION][/FILE] into
// Hugging Face's cache, and returns the path of the file or the folder there.
func Download(name string, opts ...Option) (string, error) {
	if _, ok := cutScheme(name, "hf:"); !ok {
		return "", inFile(name, errors.New("only names like hf:OWNER/NAME are downloaded"))
	}
	path, err := localPath(newSettings(opts).ctx, name, hub.Checks{Config: checkConfig, ExternalData: externalDataOf, Parts: gguf.PartNames})
	return path, inFile(name, err)
}

// ForText says that the model's tokenizer will be needed, so that no weights are downloaded if it cannot be read.
func ForText() Option { return func(s *settings) { s.forText = true } }

// localPath downloads an hf: model. Any other path stays as it is.
func localPath(ctx context.Context, path string, checks hub.Checks) (string, error) {
	name, ok := cutScheme(path, "hf:")
	if !ok {
		return path, nil
	}
	return hub.Download(ctx, name, checks)
}

func checkConfig(path string) error { return decoder.CheckRunnable(path, checkDownloaded) }

func externalDataOf(path string) (_ []string, err error) {
	defer memory.BeginGuard().End(&err)
	model, err := memory.MapFile(path)
	return externalFiles(model), err
}

// checks try the loaders on a model's small files and headers.
func (s settings) checks(onlyLanguage bool) hub.Checks {
	return hub.Checks{Config: checkConfig, NoONNX: onlyLanguage, Folder: s.checkFolder, ExternalData: externalDataOf, Parts: gguf.PartNames,
		IfPyTorch: "To convert another kind of model, load it in Python and run: " + exportLine("model.onnx"),
		File:      func(name string, peek hub.Peek) error { return s.checkFile(name, peek, onlyLanguage) }}
}

func (s settings) checkFolder(path string, shards []string, peek hub.Peek) error {
	if peek != nil {
		return decoder.CheckFolder(path, checkDownloaded, shards, func(shard string) (map[string]safetensors.Tensor, error) {
			return parseHead(peek, shard, safetensors.Describe, safetensors.ErrShortHeader)
		})
	}
	if err := decoder.CheckFolder(path, checkDownloaded, shards, nil); err != nil || !s.forText {
		return err
	}
	if _, err := os.Stat(filepath.Join(path, "tokenizer.json")); err != nil {
		return errors.New("it has no tokenizer.json, so it can be timed but cannot read text")
	}
	if _, err := tokenizer.Load(path); err != nil {
		return fmt.Errorf("it can be timed but cannot read text: %w", err)
	}
	return nil
}

func (s settings) checkFile(name string, peek hub.Peek, onlyLanguage bool) error {
	switch extension := strings.ToLower(filepath.Ext(name)); {
	case extension == ".json":
		return nil
	case extension == ".safetensors":
		return errOnlyWeights
	case !onlyLanguage && (isSpec(name) || lex.LevelOfFile(name) != ""):
		return nil
	}
	head, size, err := peek(name, 512)
	if err != nil {
		return err
	}
	switch kind, err := sniff(string(head)); {
	case err != nil:
		return err
	case kind == ggufModel:
	case onlyLanguage:
		return errNotLanguageModel
	case kind == tfliteModel:
		return nil
	default:
		if err := refusePyTorch(kind, name); err != nil {
			return fmt.Errorf("it was not downloaded, as %w", err)
		}
		return checkONNX(kind, size)
	}
	f, err := gguf.Open(name, func(part string) (*gguf.File, error) {
		return parseHead(peek, part, gguf.ParseHead, gguf.ErrShortHeader)
	})
	if err == nil {
		_, err = decoder.FromGGUF(name, f)
	}
	if err == nil && s.forText {
		_, err = f.Tokenizer()
	}
	return err
}

// parseHead gives parse more and more of a file's first bytes, until they hold its header.
// The parsers' limits on a header end that.
func parseHead[T any](peek hub.Peek, name string, parse func([]byte, int64) (T, error), errShort error) (parsed T, err error) {
	for n := 128 << 10; ; n *= 4 {
		head, size, err := peek(name, n)
		if err != nil {
			return parsed, err
		}
		if parsed, err = parse(head, size); !errors.Is(err, errShort) || int64(n) >= size {
			return parsed, err
		}
	}
}
