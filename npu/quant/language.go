package quant

import (
	"fmt"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
)

// language is the settings that serve language models.
type language struct {
	fold    bool // see [Fold]
	folding *folding
	folded  *foldedGraph // while a plan is being prepared
	// ownTokens is how much text the model writes to calibrate on, or 0.
	ownTokens int
	widensKV  bool // see [settings.widenKV]
}

type foldedGraph struct {
	*npu.Graph
	freeSmoothing map[*npu.Value]bool // the activations whose smoothing costs nothing at run time
}

const (
	// The most weights in a model's blocks for which the default recipe affords Qronos, and then GPTQ and folding.
	mostForQronos, mostForGPTQ = 500e6, 1500e6
	// mostBlockBits bounds the mean width of the blocks' weights when some layers are widened.
	mostBlockBits = 4.5
	// A model writes tokensPerInput tokens for each input of its widest layer, up to mostOwnTokens, and then to the end of a window.
	tokensPerInput, ownWindow, mostOwnTokens = 5, 1024, 8192
)

// isLanguageModel reports whether g predicts tokens: it has a KV cache, or gives a logit for each row of its longest table.
func isLanguageModel(g *npu.Graph) bool {
	vocabulary := 0
	for _, v := range g.Nodes() {
		if v.Op().Name == "Gather" {
			vocabulary = max(vocabulary, v.Inputs()[0].Shape()[0])
		}
	}
	return g.Author() != nil || slices.ContainsFunc(g.Outputs(), func(o npu.Output) bool {
		return g.PortRole(o.Name) == npu.KVCache || o.Name == "logits" && len(o.Value.Shape()) == 3 && lastSize(o.Value) == vocabulary
	})
}

// languageRecipe chooses the default methods if g is a language model, and reports whether it is.
// It goes by shapes alone, so that timing without weights gives the form that would be deployed.
func (s *settings) languageRecipe(g *npu.Graph, layers []layer) bool {
	if !isLanguageModel(g) {
		return false
	}
	size, widest := 0.0, 0
	for _, l := range distinctBy(products(layers), byKey) {
		if !l.embedding {
			size, widest = size+float64(l.weights.Shape().Len()), max(widest, l.layout().k)
		}
	}
	if s.scheme.isMinifloat() && s.sparsity == 0 {
		// A float's error follows each value's size, so a rotation gains it nothing, and only spreads the errors of large channels.
		s.clip, s.gptq = true, s.calibrate && size <= mostForGPTQ && widest <= maxHessian
		return true
	}
	if !s.isCoarse() {
		s.fold = size <= mostForGPTQ
		return true
	}
	s.widensKV = !s.mixed && !s.scheme.isMicroscaled()
	// Folding brings back the large channels that a norm's gains hide. In 4 bits, only GPTQ keeps errors out of those.
	canWrite := g.Author() != nil && s.dataUser() == ""
	if s.clip = true; size > mostForGPTQ || widest > maxHessian || !s.calibrate && !canWrite {
		return true
	}
	s.fold, s.awq, s.gptq, s.qronos = true, true, true, size <= mostForQronos
	if !s.calibrate {
		s.synthetic, s.ownTokens = "its own text", min(mostOwnTokens, tokensPerInput*widest)
	}
	return true
}

// widenKV gives 8 bits to the projections of values and then of keys, the last first, where grouped heads make them
// narrow. Each error in them reaches several heads, and they cost few bytes.
func (s *settings) widenKV(g *npu.Graph, layers []layer) {
	values := slices.DeleteFunc(findBases(g, true).valueLayers, func(l layer) bool { return 2*l.layout().n > l.layout().k })
	beside := map[operand]layer{}
	for _, l := range values {
		beside[l.activation] = l
	}
	var keys []layer
	spare := 0.0
	for _, l := range distinctBy(products(layers), byKey) {
		if w := s.newWeights(l, nil, false); !l.embedding {
			spare += mostBlockBits*float64(w.at.shape.Len())/8 - float64(w.bytes(w.bits))
		}
		if v, ok := beside[l.activation]; ok && v.node != l.node && v.layout().n == l.layout().n {
			keys = append(keys, l)
		}
	}
	small := map[string]bool{}
	for _, l := range slices.Backward(slices.Concat(keys, values)) {
		if w := s.newWeights(l, nil, true); w.bits == 4 && !w.pinned {
			if spare -= float64(w.bytes(8) - w.bytes(4)); spare >= 0 {
				small[l.key] = true
			}
		}
	}
	s.small = small
}

// surveyed returns the graph whose layers are to be rounded, and those.
func (s *settings) surveyed(g *npu.Graph, layers []layer) (_ *npu.Graph, _ []layer, err error) {
	if s.fold && s.scheme != None {
		g, layers, err = s.foldLayers(g, layers)
	}
	if s.widensKV && err == nil {
		s.widenKV(g, layers)
		s.widensKV = false
	}
	return g, layers, err
}

// foldLayers returns the folded graph and its layers. A model that writes its own text reads it in windows, whatever step g is.
func (s *settings) foldLayers(g *npu.Graph, layers []layer) (_ *npu.Graph, _ []layer, err error) {
	if s.folding == nil {
		s.folding = newFolding(g, s.timing)
	}
	author, hasValues := g.Author(), slices.ContainsFunc(layers, func(l layer) bool { return !l.shapesOnly })
	if s.ownTokens > 0 && hasValues {
		if g, err = author.Window(ownWindow); err != nil {
			return nil, nil, err
		}
	}
	if g, err = s.folding.apply(s.ctx, g); err != nil {
		return nil, nil, err
	}
	layers = survey(g)
	for i := range layers {
		layers[i].shapesOnly = layers[i].shapesOnly || s.timing
	}
	s.folded = &foldedGraph{g, freelySmoothed(g, layers)}
	return g, layers, nil
}

// ownSamples has the author write the calibration text, and cuts it into feeds for g, one of its windows.
func (s *settings) ownSamples(author npu.Author, g *npu.Graph) ([]npu.Feed, error) {
	input := g.Inputs()[0]
	window := input.Shape().Len()
	ids, err := author.Write(s.ctx, (s.ownTokens+window-1)/window*window)
	if err != nil {
		return nil, fmt.Errorf("writing text to calibrate on (--method round, or quant.Round, needs none): %w", err)
	}
	var feeds []npu.Feed
	for part := range slices.Chunk(ids, window) {
		t, err := npu.FromValues(input.DType(), lists.Map(part, func(id int) float64 { return float64(id) }), input.Shape()...)
		if err != nil {
			return nil, err
		}
		feeds = append(feeds, npu.Feed{input.Name(): t})
	}
	return feeds, nil
}

// spare takes from a site's input what [Fold] has made needless, and the smoothing that would be its only work at run time.
func (s *settings) spare(in *input, l layer) {
	if l.arrivesRotated() {
		in.smoothed, in.rotation = false, 0
	} else if s.fold && in.rotation == 0 {
		in.smoothed = in.smoothed && s.folded.freeSmoothing[l.activation.Value]
	}
}
