package quant

import (
	"cmp"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
)

// Round asks for plain rounding to nearest, with symmetric scales, in place of the default recipe.
func Round() Option { return func(s *settings) { s.plain = true } }

// defaults are the settings that only the default recipe makes.
type defaults struct {
	openScales    bool            // no option says where activations get their scales
	triesIntegers bool            // see [settings.tryIntegers]
	symmetricRows bool            // a MatMul's run-time scales have no zero point
	small         map[string]bool // the keys of the layers that get 8 bits
	byChannel     bool            // 4-bit weights have no groups
	synthetic     string          // the calibration data, if they were made up
	doubt         float32         // see [solve.Moments.Doubt]
	mostSamples   int             // that the weights are fitted to, or 0 for all
	mostInputs    int             // of a layer that GPTQ or Qronos round, or 0 for no limit
}

const (
	// A 4-bit layer with fewer weights than smallLayer gets 8 bits, the smallest first, while the model stays within meanBits.
	smallLayer, meanBits = 1 << 14, 6
	// widestFit is the most inputs that the default recipe factors: 256 MiB of products, and some seconds.
	widestFit = 1 << 13
	// These bound the MACs of fitting weights. With data, that is about a minute on two cores. Without, it is some
	// seconds for 4 bits, and one or two for 8, in which only the thin layers of small networks gain.
	budgetWithData, budget4Bits, budget8Bits = 1e12, 2e11, 2e10
	// fewestSamples is what a fit needs to do better than rounding.
	fewestSamples = 8
)

// chooseRecipe fills in what the options leave open. Naming any method, or [Round], turns the default recipe off.
func (s *settings) chooseRecipe(g *npu.Graph, layers []layer) error {
	isDefault := !s.plain && len(s.methods()) == 0
	s.zeroPoints = s.zeroPoints && s.scheme != W8A16
	if !isDefault || s.scheme == None || s.keeps || len(products(layers)) == 0 || s.languageRecipe(g, layers) {
		return nil
	}
	shapesOnly := !slices.ContainsFunc(layers, func(l layer) bool { return !l.shapesOnly })
	layers = products(layers)
	s.clip, s.mostInputs = true, widestFit
	if integerActivations[s.scheme] != 0 {
		s.chooseActivations(g, layers, shapesOnly)
	} else if s.scheme == FP8 && s.openScales && (shapesOnly || s.calibrate) {
		s.ranging = minMax // A float has range to spare, so one scale serves a whole tensor.
	}
	if weightBits[s.scheme] == 4 && !s.mixed {
		s.widenSmall(layers)
	}
	switch cost := fitMACs(layers); {
	case shapesOnly:
	case s.calibrate:
		s.chooseFit(layers, cost)
	case s.dataUser() != "":
	case s.isCoarse():
		return s.synthesize(g, layers, int(budget4Bits/cost))
	default:
		return s.synthesize(g, layers, int(budget8Bits/cost))
	}
	return nil
}

// isCoarse reports whether weights lose so much that their errors outweigh those of the activations.
func (s *settings) isCoarse() bool { return weightBits[s.scheme] == 4 || s.sparsity != 0 }

// chooseFit picks the method that rounds with data, and how many samples it gets. In 8 bits, the errors of
// earlier layers are mostly the activations' noise, which Qronos cannot cancel and would only fit itself to.
func (s *settings) chooseFit(layers []layer, cost float64) {
	const qronosCost, heldAtOnce = 3, 4 // over GPTQ's; tensors of a sample
	s.bias, s.gptq = true, cost*fewestSamples <= budgetWithData
	if s.isCoarse() && qronosCost*cost*fewestSamples <= budgetWithData {
		s.qronos, cost = true, qronosCost*cost
	}
	largest := slices.Max(lists.Map(layers, func(l layer) int { return npu.F32.Bytes(l.node.Shape().Len()) }))
	s.mostSamples = max(fewestSamples, min(int(budgetWithData/cost), maxHeldBytes/(heldAtOnce*largest)))
}

func (s *settings) chooseActivations(g *npu.Graph, layers []layer, shapesOnly bool) {
	if s.openScales && shapesOnly {
		s.integers, s.ranging = true, leastError
	}
	s.triesIntegers = s.openScales && s.calibrate && !shapesOnly
	if s.scheme != W8A16 {
		// A row with a scale of its own gains little by a zero point, and an array that quantizes its operands cannot apply one.
		s.symmetricRows, s.pairs = true, len(findPairs(g, layers)) > 0
		s.zeroPoints = s.pairs || s.triesIntegers || s.ranging != dynamic || slices.ContainsFunc(layers, func(l layer) bool { return l.weights.role == ofConv })
	}
	s.equalize = slices.ContainsFunc(layers, layer.isDepthwise)
	// Groups need floats in the middle of a sum. Transformers, which seldom stand integers throughout, gain enough to keep them.
	s.byChannel = !s.hasGroup && !s.evenGroups && (s.integers || s.triesIntegers && !s.pairs)
}

// widenSmall gives 8 bits to layers such as the first and the depthwise ones. They cost few bytes, and each
// of their outputs has too few weights for the errors to cancel.
func (s *settings) widenSmall(layers []layer) {
	all := distinctBy(layers, byKey)
	slices.SortStableFunc(all, func(a, b layer) int { return cmp.Compare(a.weights.Shape().Len(), b.weights.Shape().Len()) })
	var spare int64
	for _, l := range all {
		w := s.newWeights(l, nil, false)
		spare += meanBits*int64(w.at.shape.Len())/8 - w.bytes(w.bits)
	}
	small := map[string]bool{}
	for _, l := range all {
		if w := s.newWeights(l, nil, true); w.bits == 4 && !w.pinned && !w.embedding && w.at.shape.Len() < smallLayer {
			if spare -= w.bytes(8) - w.bytes(4); spare < 0 {
				break
			}
			small[l.key] = true
		}
	}
	s.small = small
}

// fitMACs is about what one sample costs GPTQ: the layers themselves, and the products of their inputs.
func fitMACs(layers []layer) (macs float64) {
	const copyCost = 100 // MACs that take as long as gathering one element of a patch
	for _, l := range layers {
		at := l.layout()
		inputs := float64(l.node.Shape().Len()/at.n) * float64(at.k)
		if macs += inputs * float64(at.n); at.k <= widestFit {
			macs += inputs * (float64(at.k)/2 + copyCost)
		}
	}
	return macs
}

// affordable returns the settings for one site, without the methods that the default recipe cannot afford there.
func (s *settings) affordable(site []layer) *settings {
	if s.qronos && site[0].ids != nil { // The float model may send a token elsewhere, so no row of it is the like of ours.
		cheaper := *s
		cheaper.gptq, cheaper.qronos = true, false
		return cheaper.affordable(site)
	}
	if s.mostInputs == 0 || !slices.ContainsFunc(site, func(l layer) bool { return l.layout().k > s.mostInputs }) {
		return s
	}
	cheaper := *s
	cheaper.gptq, cheaper.qronos = false, false
	return &cheaper
}
