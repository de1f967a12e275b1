package models

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"npulab/internal/fileio"
)

// All of a model's files count as inputs, even those that a job does not read, so that no result overwrites one.

// noteExternalData counts as inputs all the files that an ONNX model names, also those
// of unused weights and of branches that are not taken, which the reader never decodes.
func noteExternalData(model []byte, folder string) error {
	key := []byte("\x0a\x08location\x12") // An external_data entry starts so, and its value follows.
	for {
		_, rest, found := bytes.Cut(model, key)
		if !found {
			return nil
		}
		model = rest
		location, _ := protowire.ConsumeBytes(rest[:min(len(rest), 4096)])
		if name := filepath.FromSlash(strings.ReplaceAll(string(location), `\`, "/")); filepath.IsLocal(name) {
			if err := fileio.Note(filepath.Join(folder, name)); err != nil {
				return fmt.Errorf("its external data %q: %w", location, errors.Unwrap(err))
			}
		}
	}
}

var checkpointFile = regexp.MustCompile(`\.safetensors|^(tokenizer|chat_template|(config|generation_config|special_tokens_map|added_tokens|vocab)\.json$|merges\.txt$)`)

// noteCheckpoint counts as inputs the files that transformers saves in a folder.
func noteCheckpoint(folder string) {
	for _, name := range namesIn(folder) {
		if checkpointFile.MatchString(name) {
			_ = fileio.Note(filepath.Join(folder, name)) // The write is refused in its turn.
		}
	}
}
