package parallel

import (
	"slices"
	"strconv"
	"strings"

	"npulab/npu"
)

// The types of the sources at whose results chips may exchange their shares.
const (
	productType    = "MatMul"
	activationType = "Activation"
	embeddingType  = "Embedding"
	expertsType    = "Experts" // the results of all blocks of all groups
	combineType    = "Combine" // each token's sum of those
)

// Graph is a step's graph, in the form that any split starts from.
type Graph struct {
	original *npu.Graph
	nodes    []*node // each after its operands
	outputs  []output
	layers   int
	// hidden is the width of the residual stream.
	hidden int
	// expertGroups is how many the graph was built for, or 0 in a dense model.
	expertGroups int
}

type output struct {
	name string
	*node
}

// node is an operator, with what the graph would otherwise copy at each question.
type node struct {
	*npu.Value
	index    int
	operands []*node
	readers  []*node
	attrs    npu.Attrs
	all      box
	// shapesOnly says that a weight that it comes from is.
	shapesOnly bool
	// ends says that it is the last node of its source, and so that one's result.
	ends bool
	// layer is the latest that it depends on, or -1 if it does not depend on the tokens' embeddings: a mask, say, which any stage can make.
	layer int
}

// Prepare readies a step's graph for [Graph.Plan].
func Prepare(step *npu.Graph) (*Graph, error) {
	if err := step.Err(); err != nil {
		return nil, err
	}
	values := step.Nodes()
	g, nodes, last := &Graph{original: step}, make(map[*npu.Value]*node, len(values)), map[string]*node{}
	for i, v := range values {
		n := &node{Value: v, index: i, attrs: v.Attrs(), all: whole(v.Shape()), layer: -1}
		n.shapesOnly = v.Op().Kind == npu.KindConst && v.Data() == nil
		for _, in := range v.Inputs() {
			operand := nodes[in]
			n.operands, operand.readers = append(n.operands, operand), append(operand.readers, n)
			n.shapesOnly, n.layer = n.shapesOnly || operand.shapesOnly, max(n.layer, operand.layer)
		}
		if !n.IsConstant() && (n.layer >= 0 || n.is(embeddingType)) {
			n.layer = max(n.layer, layerOf(v.Source().Name))
			last[v.Source().Name] = n
		}
		g.nodes, nodes[v], g.layers = append(g.nodes, n), n, max(g.layers, n.layer+1)
	}
	for _, n := range last {
		n.ends = len(n.all) > 0
	}
	if i := slices.IndexFunc(g.nodes, func(n *node) bool { return n.ends && n.is(embeddingType) }); i >= 0 {
		g.hidden = g.nodes[i].width()
	}
	if i := slices.IndexFunc(g.nodes, func(n *node) bool { return n.ends && n.is(expertsType) }); i >= 0 {
		g.expertGroups = g.nodes[i].all[0].hi
	}
	for _, o := range step.Outputs() {
		g.outputs = append(g.outputs, output{o.Name, nodes[o.Value]})
	}
	return g, nil
}

// Layers returns the number of the model's layers.
func (g *Graph) Layers() int { return g.layers }

// layerOf returns the N of a name "layers.N.part", or 0.
func layerOf(name string) int {
	rest, inLayer := strings.CutPrefix(name, "layers.")
	number, _, _ := strings.Cut(rest, ".")
	if layer, err := strconv.Atoi(number); inLayer && err == nil {
		return layer
	}
	return 0
}

func (n *node) is(sourceType string) bool { return n.Source().Type == sourceType }

func (n *node) lastAxis() int { return len(n.all) - 1 }

func (n *node) width() int { return n.all[n.lastAxis()].hi }

// byWeights reports whether the node is part of a product by weights.
func (n *node) byWeights() bool { return n.is(productType) && n.Source().Role != npu.Attention }
