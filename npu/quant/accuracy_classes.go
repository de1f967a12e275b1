package quant

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"regexp"
	"slices"

	"npulab/npu"
)

// ClassAxis tells [Accuracy] which axis of the first output holds classes; -1 is the last.
// By default it is the one that the labels lack. With no labels, it is one along which the
// values are probabilities, or that of a lone output named logits, or that of a sample's or a
// token's vector unless that is an embedding or has an input's shape. Targets that are real values
// mean regression, unless this option says that they are the scores of classes.
func ClassAxis(axis int) Option {
	return func(s *settings) { s.classes = classChoice{given: true, axis: axis} }
}

// NoClasses tells [Accuracy] that the first output holds no classes.
func NoClasses() Option {
	return func(s *settings) { s.classes = classChoice{given: true, none: true} }
}

type classChoice struct {
	given, none bool
	axis        int
}

// classAxis is an axis of n classes, whose scores lie stride apart.
type classAxis struct{ n, stride int }

// rows gives the scores at each position, in a slice that it reuses.
func (a classAxis) rows(values []float64) iter.Seq[[]float64] {
	return func(yield func([]float64) bool) {
		row := make([]float64, a.n)
		for position := range len(values) / a.n {
			a.gather(row, values, position)
			if !yield(row) {
				return
			}
		}
	}
}

func (a classAxis) gather(row, values []float64, position int) {
	first := position/a.stride*a.stride*a.n + position%a.stride
	for i := range row {
		row[i] = values[first+i*a.stride]
	}
}

// sumsToOne reports whether each row does, after f.
func (a classAxis) sumsToOne(values []float64, f func(float64) float64) bool {
	for row := range a.rows(values) {
		sum := 0.0
		for _, v := range row {
			if sum += f(v); f(v) < 0 {
				return false
			}
		}
		if !(math.Abs(sum-1) < 0.01) {
			return false
		}
	}
	return true
}

func (a classAxis) holdsProbabilities(values []float64) bool {
	return a.sumsToOne(values, func(v float64) float64 { return v })
}

// candidates returns the axes that may hold classes, the likeliest first.
func (c classChoice) candidates(shape npu.Shape, batch int) (axes []classAxis, err error) {
	order := []int{len(shape) - 1, 1, 0}
	switch {
	case c.none:
		return nil, nil
	case c.given && (c.axis < -len(shape) || c.axis >= len(shape)):
		return nil, fmt.Errorf("the first output has shape %v, so it has no axis %d", shape, c.axis)
	case c.given:
		order = []int{(c.axis + len(shape)) % len(shape)}
	case len(shape) > 3: // An image's channels come first.
		order = []int{1, len(shape) - 1}
	}
	for _, i := range order {
		if i >= 0 && i < len(shape) && shape[i] > 1 && (i > 0 || batch == 1 || shape[0]%batch != 0) {
			axes = append(axes, classAxis{shape[i], shape[i+1:].Len()})
		}
	}
	if c.given && axes == nil {
		return nil, fmt.Errorf("axis %d of the first output, of shape %v, is the batch's or has one class", c.axis, shape)
	}
	return axes, nil
}

var embeddingName = regexp.MustCompile(`(?i)emb|hidden|pooler|feat|latent`)

// guessClasses is for data with no labels. It returns no axis for a detector's head, an image, an embedding or a reconstruction.
func guessClasses(set dataSet, axes []classAxis, values []float64) classAxis {
	output := set.graph.Outputs()[0]
	for _, a := range axes {
		if a.holdsProbabilities(values) || a.sumsToOne(values, math.Exp) {
			return a
		}
	}
	shape := output.Value.Shape()
	isReconstruction := slices.ContainsFunc(set.graph.Inputs(), func(in *npu.Value) bool {
		return !isDiscrete(in.DType()) && slices.Equal(in.Shape(), shape)
	})
	for _, a := range axes {
		isVector := len(sampleShape(shape, set.batch)) == 1 && !isReconstruction
		followsTokens := a.stride == 1 && tokenInput(set.graph, shape.Len()/a.n) != nil
		isUnit := a.sumsToOne(values, func(v float64) float64 { return v * v })
		if (isVector || followsTokens || givesLogits(set.graph)) && !isUnit && !embeddingName.MatchString(output.Name) {
			return a
		}
	}
	return classAxis{}
}

// givesLogits asks for a lone output, since a detector has boxes too.
func givesLogits(g *npu.Graph) bool { return len(g.Outputs()) == 1 && g.Outputs()[0].Name == "logits" }

// tokenInput returns the first input of integers that has one for each position, or nil.
func tokenInput(g *npu.Graph, positions int) *npu.Value {
	for _, in := range g.Inputs() {
		if isDiscrete(in.DType()) && in.Shape().Len() == positions {
			return in
		}
	}
	return nil
}

// judge scores the first output's answers.
type judge struct {
	*Score
	// axis has one class if the output holds the classes' numbers, and none if it holds no classes.
	axis classAxis
	// labels and targets are those that are left.
	labels, targets []float64
	answers         int // the targets so far
	// binary says that each value is the probability of class 1, or with logits its logit.
	binary, logits bool
}

// unlabelled marks a position that does not count.
const unlabelled = -1

// newJudge looks at the float graph's first output, from the first run.
func newJudge(s *Score, set dataSet, choice classChoice, labels, first *npu.Tensor) (*judge, error) {
	j := &judge{Score: s}
	axes, err := choice.candidates(first.Shape(), set.batch)
	if isDiscrete(first.DType()) && !choice.given {
		axes, choice.given = []classAxis{{1, 1}}, true
	}
	switch {
	case err != nil:
	case labels != nil:
		err = j.readLabels(set, choice, axes, labels)
	case choice.given && axes != nil:
		j.axis = axes[0]
	default:
		j.axis = guessClasses(set, axes, first.Float64s())
	}
	classes := j.axis.n
	if j.binary {
		classes = 2
	}
	s.places, s.floatPlaces = make([]int, classes), make([]int, classes)
	return j, err
}

func (j *judge) readLabels(set dataSet, choice classChoice, axes []classAxis, labels *npu.Tensor) error {
	j.labels = labels.Float64s()
	shape := set.graph.Outputs()[0].Value.Shape()
	isTarget := len(j.labels) == set.total(shape.Len())
	for _, a := range axes {
		if len(j.labels) == set.total(shape.Len()/a.n) {
			j.axis, j.Labelled = a, true
			j.shiftTokens(set, tokenInput(set.graph, shape.Len()/a.n))
			return j.checkClasses()
		}
		if isTarget && (choice.given || a.holdsProbabilities(j.labels)) {
			j.takeBest(a)
			return nil
		}
	}
	if j.HasTargets = isTarget; isTarget {
		j.targets = j.labels
		j.binary = !choice.none && !slices.ContainsFunc(j.labels, func(v float64) bool { return v != 0 && v != 1 })
		j.Labelled, j.logits = j.binary, givesLogits(set.graph)
		return nil
	}
	each := sampleShape(shape, set.batch)
	if len(each) == 1 && len(axes) > 0 {
		return fmt.Errorf("the labels have shape %v, but the inputs give %d samples of %d classes", labels.Shape(), j.Samples, each[0])
	}
	return fmt.Errorf("the labels have shape %v, but the inputs give %d samples of shape %v; give a class for each position or a value for each element, or leave the labels out",
		labels.Shape(), j.Samples, each)
}

// takeBest turns labels that have a value for each class into the classes' numbers.
func (j *judge) takeBest(a classAxis) {
	var classes []float64
	for row := range a.rows(j.labels) {
		classes = append(classes, float64(best(row)))
	}
	j.axis, j.labels, j.Labelled = a, classes, true
}

// shiftTokens follows transformers, where a language model's labels are its input: each position is to predict the next.
func (j *judge) shiftTokens(set dataSet, tokens *npu.Value) {
	if tokens == nil || tokens.Shape().Len() == set.batch {
		return
	}
	var ids []float64
	for i, run := range set.runs {
		ids = append(ids, run.feed[tokens.Name()].Float64s()[set.repeated(i, tokens.Shape().Len()):]...)
	}
	if !slices.EqualFunc(j.labels, ids, func(label, id float64) bool { return label < 0 || label == id }) {
		return
	}
	for text := range slices.Chunk(j.labels, tokens.Shape().Len()/set.batch) {
		text[copy(text, text[1:])] = unlabelled
	}
}

// checkClasses lets a pixel or a token go without a class, as data sets mark with 255 or a negative number.
func (j *judge) checkClasses() error {
	for i, label := range j.labels {
		switch {
		case label == math.Trunc(label) && label >= 0 && (label < float64(j.axis.n) || j.axis.n == 1):
		case len(j.labels) > j.Samples && (label < 0 || label == 255):
			j.labels[i] = unlabelled
		default:
			return fmt.Errorf("label %d is %v, but the model's classes are 0 to %d", i, label, j.axis.n-1)
		}
	}
	return nil
}

func best(scores []float64) int { return max(0, slices.Index(scores, slices.Max(scores))) }

// place counts the classes that come before the given one. Ties go to the lower number, and NaN loses.
// A lone value is the number of the class that was chosen.
func place(scores []float64, class float64) (before int) {
	if len(scores) == 1 {
		if scores[0] != class {
			return 1
		}
		return 0
	}
	own := scores[int(class)]
	for i, v := range scores {
		if i != int(class) && (v > own || v == own && i < int(class) || math.IsNaN(own)) {
			before++
		}
	}
	return before
}

// add scores one run.
func (j *judge) add(got, want []float64) {
	if j.HasTargets {
		for i, target := range j.targets[:len(want)] {
			miss, floatMiss := got[i]-target, want[i]-target
			j.RMSE, j.FloatRMSE = j.RMSE+float64(miss*miss), j.FloatRMSE+float64(floatMiss*floatMiss)
		}
		j.targets, j.answers = j.targets[len(want):], j.answers+len(want)
	}
	if j.binary {
		j.addBinary(got, want)
	}
	gotRow, wantRow := make([]float64, j.axis.n), make([]float64, j.axis.n)
	for position := 0; j.axis.n > 0 && position < len(want)/j.axis.n; position++ {
		j.axis.gather(gotRow, got, position)
		j.axis.gather(wantRow, want, position)
		j.addPosition(gotRow, wantRow)
	}
}

// addBinary scores each value as a choice between two classes. One value of the float graph
// that is no probability shows that the model is a regressor after all.
func (j *judge) addBinary(got, want []float64) {
	sum := 1.0 // of the two classes' scores
	if j.logits {
		sum = 0
	} else if slices.ContainsFunc(want, func(v float64) bool { return v < 0 || v > 1 }) {
		j.binary, j.Labelled, j.Positions, j.Agreement, j.places, j.floatPlaces = false, false, 0, 0, nil, nil
		return
	}
	for i := range want {
		j.addPosition([]float64{sum - got[i], got[i]}, []float64{sum - want[i], want[i]})
	}
}

func (j *judge) addPosition(got, want []float64) {
	chosen := want[0]
	if len(want) > 1 {
		chosen = float64(best(want))
	}
	right := chosen
	if j.Labelled {
		if right, j.labels = j.labels[0], j.labels[1:]; right == unlabelled {
			return
		}
	}
	if j.Positions++; place(got, chosen) == 0 {
		j.Agreement++
	}
	count := func(places []int, at int) {
		if at < len(places) {
			places[at]++
		}
	}
	count(j.places, place(got, right))
	count(j.floatPlaces, place(want, right))
}

func (j *judge) finish() error {
	if j.Labelled && j.Positions == 0 {
		return errors.New("every label is marked as one to ignore")
	}
	if j.binary {
		j.HasTargets, j.RMSE, j.FloatRMSE = false, 0, 0
	}
	j.Agreement /= float64(max(j.Positions, 1))
	j.RMSE, j.FloatRMSE = math.Sqrt(j.RMSE/float64(max(j.answers, 1))), math.Sqrt(j.FloatRMSE/float64(max(j.answers, 1)))
	return nil
}
