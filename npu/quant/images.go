package quant

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"

	"npulab/internal/lists"
	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/quant/internal/solve"
)

// convention is a common way to scale an image: a pixel p from 0 to 1 becomes (p - centre) · gain.
type convention struct{ centre, gain float32 }

// families are the conventions that a model's weights can tell apart. Within one, the samples take turns.
var families = []struct {
	name        string
	conventions []convention
	// mostVariance rules the family out if the first layer's outputs vary more. Bytes need this extra evidence:
	// biases that are fitted to large pixels ruin a model that takes small ones, while the reverse costs little.
	mostVariance float64
}{
	{"unit range", []convention{{0, 1}, {0.5, 2}, {0, 1}, {0.45, 4.4}}, math.Inf(1)},
	{"byte range", []convention{{0, 255}, {0.45, 255}, {0, 255}, {0, 255}}, 32},
}

// These describe photographs, from 0 to 1.
const meanPixel, pixelDeviation = 0.45, 0.25

const (
	// mostImages are enough for the last layers of a small network to have more rows than inputs. Large images need fewer.
	fewestImages, mostImages, mostPixels = 4, 64, 1 << 20
	// noiseDoubt is the damping for data that only resemble the real ones.
	noiseDoubt = 0.03
)

// synthesize makes up calibration data for a network whose one input is an image, if it can afford enough samples.
// Neighbouring pixels of any photograph are alike, and so are those of each layer after it. That is
// most of what GPTQ needs to know, and noise with the spectrum of photographs tells it.
func (s *settings) synthesize(g *npu.Graph, layers []layer, affordable int) error {
	inputs := g.Inputs()
	if affordable < fewestImages || len(inputs) != 1 || layers[0].weights.role != ofConv || channelAxis(inputs[0]) == 0 {
		return nil
	}
	in := inputs[0]
	wanted := min(mostImages/in.Shape()[0], mostPixels*in.Shape()[channelAxis(in)]/in.Shape().Len())
	images := lists.Map(lists.Range(0, min(affordable, max(fewestImages, wanted))), func(seed int) []float32 { return pinkNoise(seed, in) })
	least := math.Inf(1)
	for _, family := range families {
		feeds := lists.Map(lists.Indices(images), func(i int) npu.Feed { return family.conventions[i%len(family.conventions)].feed(in, images[i]) })
		misfit, err := s.misfit(g, layers, feeds[:1], family.mostVariance)
		if err != nil { // the model wants something else of its input
			return s.ctx.Err()
		}
		if misfit < least {
			least, s.feeds, s.synthetic = misfit, feeds, "noise images of "+family.name
			s.gptq, s.bias, s.doubt = true, true, noiseDoubt
		}
	}
	return nil
}

// channelAxis returns 1 or 3 for a batch of grey or colour images, and 0 for anything else.
func channelAxis(in *npu.Value) int {
	for _, axis := range []int{1, 3} {
		if shape := in.Shape(); len(shape) == 4 && (shape[axis] == 1 || shape[axis] == 3) && (in.DType().IsFloat() || in.DType() == npu.U8) {
			return axis
		}
	}
	return 0
}

func (c convention) feed(in *npu.Value, pixels []float32) npu.Feed {
	t, _ := npu.FromFloat32s(lists.Map(pixels, func(p float32) float32 { return (p - c.centre) * c.gain }), in.Shape()...) // the shape is right
	t, _ = t.Cast(in.DType())
	return npu.Feed{in.Name(): t}
}

// misfit says how unlike a trained network's the convolutions' outputs are on the samples. Training leaves a typical
// channel's deviation near 1. The first layer counts as much as all together, since clamps hide the input's size from the rest.
func (s *settings) misfit(g *npu.Graph, layers []layer, samples []npu.Feed, mostVariance float64) (misfit float64, err error) {
	convs := slices.DeleteFunc(slices.Clone(layers), func(l layer) bool { return l.weights.role != ofConv || l.node.Shape()[2:].Len() < 16 })
	probe := func(copyOf func(*npu.Value) *npu.Value) []*npu.Value {
		return lists.Map(convs, func(l layer) *npu.Value {
			y := npu.Reshape(copyOf(l.node), -1, l.node.Shape()[2:].Len())
			y = npu.Sub(y, npu.ReduceMean(y, 1))
			return npu.ReduceMean(npu.Mul(y, y), 1)
		})
	}
	if len(convs) == 0 {
		return math.Inf(1), nil
	}
	err = observeAll([]*walk{newWalk(s.ctx, g, nil, samples)}, g.Name(), probe, func(_ int, seen [][]*npu.Tensor) error {
		for i, variances := range seen[0] {
			typical := float64(solve.Typical(float32s(variances)))
			if !finite(float64(simd.AbsMax(float32s(variances)))) || i == 0 && typical > mostVariance {
				misfit = math.Inf(1)
			}
			off := math.Pow(math.Log(typical), 2)
			if misfit += off / float64(len(convs)); i == 0 {
				misfit += off
			}
		}
		return nil
	})
	return misfit, err
}

// pinkNoise returns pixels from 0 to 1 for an input. As in photographs, each octave of detail has the
// same energy, and the colour channels differ less than the brightness does.
func pinkNoise(seed int, in *npu.Value) []float32 {
	const colour = 0.35 // a channel's own deviation, over that of the brightness
	shape, random := in.Shape(), rand.New(rand.NewPCG(uint64(seed), 1))
	channels, height, width := shape[1], shape[2], shape[3]
	channelStride, pixelStride := height*width, 1
	if channelAxis(in) == 3 {
		height, width, channels = channels, height, width
		channelStride, pixelStride = 1, channels
	}
	pixels := make([]float32, shape.Len())
	for image := range slices.Chunk(pixels, shape[1:].Len()) {
		brightness := octaves(random, height, width)
		for c := range channels {
			for i, own := range octaves(random, height, width) {
				image[c*channelStride+i*pixelStride] = min(max(meanPixel+pixelDeviation*(brightness[i]+colour*own), 0), 1)
			}
		}
	}
	return pixels
}

// octaves returns a plane of deviation 1. Each level is the coarser one, enlarged, plus white noise.
func octaves(random *rand.Rand, height, width int) []float32 {
	plane := []float32{float32(random.NormFloat64())}
	for level, h, w := bits.Len(uint(max(height, width)-1))-1, 1, 1; level >= 0; level-- {
		rows, columns := (height-1)>>level+1, (width-1)>>level+1
		finer := make([]float32, rows*columns)
		strength := min(float32(level+1)/2, 1) // no enlarging blurs the last level, so it is weaker
		for y := range rows {
			near, far := plane[y/2*w:], plane[min(max(y/2+y%2*2-1, 0), h-1)*w:]
			for x := range columns {
				other := min(max(x/2+x%2*2-1, 0), w-1)
				finer[y*columns+x] = (9*near[x/2]+3*near[other]+3*far[x/2]+far[other])/16 + strength*float32(random.NormFloat64())
			}
		}
		plane, h, w = finer, rows, columns
	}
	var energy float64
	for _, v := range plane {
		energy += float64(v * v)
	}
	simd.Mul.ApplyScalar(plane, plane, float32(math.Sqrt(float64(len(plane))/energy)))
	return plane
}
