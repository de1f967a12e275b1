// Package chat finds a language model's chat template, and renders it as transformers does.
package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"npulab/internal/fileio"
	"npulab/npu/models/internal/gguf"
)

// Template is Jinja that turns messages into a model's prompt.
type Template struct {
	Source string
	// Tokens has the text of each variable such as bos_token.
	Tokens map[string]string
}

// FromGGUF returns a file's template, or nil if it has none.
func FromGGUF(f *gguf.File) *Template {
	source, _ := f.Metadata["tokenizer.chat_template"].Scalar().(string)
	if source == "" {
		return nil
	}
	t, tokens := &Template{source, map[string]string{}}, f.Metadata["tokenizer.ggml.tokens"].Strings()
	for variable, key := range map[string]string{"bos_token": "bos", "eos_token": "eos", "unk_token": "unknown", "pad_token": "padding"} {
		if id, ok := f.Metadata["tokenizer.ggml."+key+"_token_id"].Scalar().(float64); ok && id >= 0 && id < float64(len(tokens)) {
			t.Tokens[variable] = tokens[int(id)]
		}
	}
	return t
}

// FromFolder returns the template in a Hugging Face folder, or nil if it has none.
// Each file overrules those before it. screen may refuse a file before it is read.
func FromFolder(folder string, screen func(path string) error) (*Template, error) {
	t := &Template{Tokens: map[string]string{}}
	var found json.RawMessage
	for _, name := range []string{"special_tokens_map.json", "chat_template.json", "tokenizer_config.json", "chat_template.jinja"} {
		var fields map[string]json.RawMessage
		text, err := read(filepath.Join(folder, name), screen)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
		case filepath.Ext(name) == ".jinja":
			t.Source = text
			return t, nil
		default:
			err = json.Unmarshal([]byte(text), &fields)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, fileio.Cause(err))
		}
		for key, value := range fields {
			var token struct{ Content string }
			switch {
			case string(value) == "null":
			case key == "chat_template":
				found = value
			case strings.HasSuffix(key, "_token") && (json.Unmarshal(value, &token.Content) == nil || json.Unmarshal(value, &token) == nil):
				t.Tokens[key] = token.Content
			}
		}
	}
	var err error
	if t.Source, err = defaultOf(found); t.Source == "" {
		return nil, err
	}
	return t, nil
}

// defaultOf reads a chat_template field, which is one template or a list of named ones.
func defaultOf(field json.RawMessage) (source string, err error) {
	if field == nil || json.Unmarshal(field, &source) == nil {
		return source, nil
	}
	var list []struct{ Name, Template string }
	if json.Unmarshal(field, &list) == nil {
		for _, named := range list {
			if named.Name == "default" {
				return named.Template, nil
			}
		}
	}
	return "", errors.New(`its chat_template is neither a string nor a list with one named "default"`)
}

// mostBytes is far above any real file's size, though a tokenizer's config lists all its added tokens.
const mostBytes = 64 << 20

func read(path string, screen func(path string) error) (string, error) {
	if _, err := os.Lstat(path); err != nil {
		return "", err
	}
	if err := screen(path); err != nil {
		return "", err
	}
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, mostBytes+1))
	if err != nil {
		return "", err
	}
	if len(data) > mostBytes {
		return "", fmt.Errorf("it is over the limit of %d MiB", mostBytes>>20)
	}
	return fileio.DecodeText(data)
}
