package models_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/models"
)

// parameters counts the weights of a shapes-only language model, as a graph for so many tokens uses them.
func parameters(t *testing.T, path string, tokens int) (n int64) {
	g := orFatal(models.Load(path, models.Shape("input_ids", 1, tokens)))(t)
	for _, v := range orFatal(g.Primitives())(t).Nodes() {
		if v.Op().Kind == npu.KindConst && v.Data() == nil {
			n += int64(v.Shape().Len())
		}
	}
	return n
}

// The file has the sizes from each model's config.json. language_peer.py holds its counts to those of transformers.
func publishedModels(t *testing.T) (published map[string]publishedModel) {
	orFatal(0, json.Unmarshal(orFatal(os.ReadFile("testdata/published_configs.json"))(t), &published))(t)
	return published
}

type publishedModel struct {
	Parameters int64
	Buffers    int64 // stored, but not learned by gradient, as is the bias of DeepSeek's routers
	Config     json.RawMessage
}

func (p publishedModel) file(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "config.json")
	orFatal(0, os.WriteFile(path, p.Config, 0o600))(t)
	return path
}

func TestPublishedConfigsGiveThePublishedParameterCounts(t *testing.T) {
	for name, p := range publishedModels(t) {
		paths := []string{p.file(t)}
		if strings.HasPrefix(name, "zoo:") {
			paths = append(paths, name)
		}
		for _, path := range paths {
			if got := parameters(t, path, 1); got != p.Parameters+p.Buffers {
				t.Errorf("%s, from %s, has %d parameters, want %d", name, path, got, p.Parameters+p.Buffers)
			}
		}
	}
}
