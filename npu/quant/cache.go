package quant

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"npulab/internal/container"
	"npulab/internal/fileio"
	"npulab/internal/lists"
	"npulab/internal/memory"
	"npulab/internal/simd"
	"npulab/internal/version"
	"npulab/npu"
)

// The cache keeps the rounded weights of language models on disk, a file for each model and recipe. A file's
// name is a digest of all that its content depends on, and it has a checksum. One that cannot be read is made again.
const (
	// recipeVersion must rise with any change to the weights that a recipe gives, or to a file's layout.
	recipeVersion = 1
	// A model with fewer weights than leastCached takes seconds at most.
	leastCached = 1 << 22
	// Past mostCachedBytes, the files that were used longest ago are removed.
	mostCachedBytes = 16 << 30
	cacheEnding     = ".weights"
)

// cacheFolder returns "" if there is no cache.
func cacheFolder() string {
	if dir, isSet := os.LookupEnv("NPULAB_CACHE"); isSet {
		return dir
	}
	if dir, err := os.UserCacheDir(); err == nil {
		return filepath.Join(dir, "npulab")
	}
	return ""
}

// cachePath returns the file for g's weights, or "" if they are not to be kept.
func (s *settings) cachePath(g *npu.Graph, layers []layer) string {
	dir, size := cacheFolder(), 0
	for _, l := range layers {
		size += l.weights.Shape().Len()
	}
	// Fixed scales are not in the file, and a user's kernel may change under its name.
	if dir == "" || size < leastCached || !s.fold && !s.clip && !s.needsHessians() || s.ranging != dynamic || !isLanguageModel(g) ||
		slices.ContainsFunc(layers, func(l layer) bool { return l.shapesOnly }) ||
		slices.ContainsFunc(g.Nodes(), func(v *npu.Value) bool { return v.Op().Kernel != nil }) {
		return ""
	}
	// All other settings count, so that a new one cannot be forgotten.
	bare, digest := *s, sha256.New()
	bare.ctx, bare.feeds, bare.overrides, bare.folding, bare.folded = nil, nil, nil, nil, nil
	fmt.Fprintf(digest, "%d %s %+v\n", recipeVersion, version.String(), bare)
	for _, o := range s.overrides {
		fmt.Fprintf(digest, "%q %d\n", o.pattern, o.bits)
	}
	var tensors []*npu.Tensor
	for _, feed := range s.feeds {
		for _, name := range slices.Sorted(maps.Keys(feed)) {
			if t := feed[name]; t != nil {
				fmt.Fprintln(digest, name, t.DType(), t.Shape())
				tensors = append(tensors, t)
			}
		}
	}
	for _, v := range g.Nodes() {
		fmt.Fprintln(digest, v.Name(), v.Source(), v.Op().Name, v.DType(), v.Shape(), v.Attrs(), lists.Map(v.Inputs(), (*npu.Value).Name))
		if v.Data() != nil {
			tensors = append(tensors, v.Data())
		}
	}
	sums := make([][sha256.Size]byte, len(tensors))
	simd.Each(s.ctx, len(tensors), size/len(tensors), func(i int) {
		sums[i] = sha256.Sum256(tensors[i].Bytes())
		memory.ReleaseMapped(tensors[i].Bytes())
	})
	fmt.Fprintln(digest, sums)
	return filepath.Join(dir, fmt.Sprintf("%x%s", digest.Sum(nil), cacheEnding))
}

// cachedWeights gives the numbers of the blobs of one set of weights.
type cachedWeights struct{ Values, Scales, Bias, Sums, Smooth int }

// cacheIndex is a file's last blob.
type cacheIndex struct {
	Name    string // of the file, in case it is copied over another
	Weights []cachedWeights
}

// store keeps the plan's weights at path. A full or read-only disk only costs the next run its time, so it is no error.
func (s *settings) store(p *Plan, path string) {
	if path == "" || os.MkdirAll(filepath.Dir(path), 0o700) != nil {
		return
	}
	var blobs container.Builder
	index := cacheIndex{Name: filepath.Base(path), Weights: make([]cachedWeights, len(p.weights))}
	for i, w := range p.weights {
		if f := w.forms[w.bits]; f != nil {
			index.Weights[i] = cachedWeights{
				blobs.Add(f.values.Bytes()), blobs.Add(f.scales.Bytes()),
				blobs.Add(simd.Bytes(f.bias)), blobs.Add(simd.Bytes(f.sums)), blobs.Add(simd.Bytes(w.input.smooth)),
			}
		}
	}
	last, _ := json.Marshal(index) // it has only text and integers
	if fileio.WriteAtomic(path, func(w io.Writer) error { return blobs.Write(s.ctx, w, recipeVersion, last) }) == nil {
		trimCache(path, mostCachedBytes)
	}
}

// load gives the plan the weights that are kept at path, and reports whether they were there, and whole.
func (s *settings) load(p *Plan, layers []layer, path string) bool {
	blobs, index := readCached(path)
	if index.Name != filepath.Base(path) {
		return false
	}
	outline, shapes := &Plan{byKey: map[string]*weights{}}, slices.Clone(layers)
	for i := range shapes {
		shapes[i].shapesOnly = true
	}
	for _, site := range sites(shapes) {
		if s.prepareSite(outline, site, nil, false) != nil {
			return false
		}
	}
	if len(index.Weights) != len(outline.weights) {
		return false
	}
	for i, w := range outline.weights {
		if w.bits > 0 && !w.restore(index.Weights[i], blobs) {
			return false
		}
	}
	p.weights, p.byKey = outline.weights, outline.byKey
	_ = os.Chtimes(path, time.Time{}, time.Now()) // only the order of removal depends on it
	return true
}

func readCached(path string) (blobs [][]byte, index cacheIndex) {
	file, err := os.Open(path)
	if err != nil {
		return nil, index
	}
	defer file.Close()
	info, err := file.Stat()
	if err == nil {
		blobs, _, err = container.Read(file, info.Size(), recipeVersion)
	}
	if err != nil || json.Unmarshal(blobs[len(blobs)-1], &index) != nil {
		return nil, cacheIndex{}
	}
	return blobs, index
}

func (w *weights) restore(at cachedWeights, blobs [][]byte) bool {
	if all := []int{at.Values, at.Scales, at.Bias, at.Sums, at.Smooth}; slices.Min(all) < 0 || slices.Max(all) >= len(blobs) {
		return false
	}
	floats := func(blob, n int) []float32 {
		if len(blobs[blob]) != 4*n || n == 0 {
			return nil
		}
		return simd.As[float32](blobs[blob])
	}
	f := w.forms[w.bits]
	scaleShape := w.at.scaleShape(f.group)
	if f.perTensor {
		scaleShape = nil
	}
	f.values, _ = npu.FromBytes(f.elements, blobs[at.Values], w.at.shape...) // nil if the size is wrong
	f.scales, _ = npu.FromBytes(f.scaleType, blobs[at.Scales], scaleShape...)
	f.bias, f.sums, w.input.smooth = floats(at.Bias, w.at.stack*w.at.n), floats(at.Sums, w.at.stack*w.at.n), floats(at.Smooth, w.input.channels)
	return f.values != nil && f.scales != nil && w.input.smoothed == (w.input.smooth != nil)
}

// trimCache removes the files beside the newest, least lately used first, until all take at most limit bytes.
func trimCache(newest string, limit int64) {
	entries, _ := os.ReadDir(filepath.Dir(newest)) // those that can be listed
	var others []os.FileInfo
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || filepath.Ext(entry.Name()) != cacheEnding || len(entry.Name()) != len(filepath.Base(newest)) {
			continue
		}
		if limit -= info.Size(); entry.Name() != filepath.Base(newest) {
			others = append(others, info)
		}
	}
	slices.SortFunc(others, func(a, b os.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, info := range others {
		if limit < 0 && os.Remove(filepath.Join(filepath.Dir(newest), info.Name())) == nil {
			limit += info.Size()
		}
	}
}
