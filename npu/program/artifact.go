package program

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"npulab/internal/container"
	"npulab/internal/fileio"
	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/graphfile"
	"npulab/npu/precision"
	"npulab/npu/tile"
)

// artifactVersion is the newest artifact format. The file is a container (see
// that package) whose last blob is a manifest in JSON; the others are weights.
// In version 2 the graph marks the roundings that a device or a recipe imposed.
// Since version 3, graphs are stored as their text. Version 4 has fixed point, minifloats and sparsity,
// version 5 rings, parts, resident weights and shared operations, version 6 picks, updates, transposes and uneven loops,
// and version 7 experts, checkpoints' own groups and collectives.
const artifactVersion = 7

// Backend names what evaluates a model.
type Backend string

// The back ends.
const (
	NPUSim Backend = "npu_sim" // package sim runs the program
	CPURef Backend = "cpu_ref" // package ref evaluates the graph
)

// Artifact is what "npusim compile" writes.
type Artifact struct {
	// Backend is the one that runs it unless another is asked for.
	Backend Backend
	// Program is nil if there is no board, which only CPURef allows.
	Program *Program
	// Graph is what CPURef evaluates. If there is a program, it is the program's, which may be nil.
	Graph *npu.Graph
}

type manifest struct {
	Backend Backend          `json:"backend"`
	Graph   *graphfile.Graph `json:"graph,omitempty"`
	// The rest is absent if there is no board.
	Device    string           `json:"device,omitempty"` // as a device file
	Model     *graphfile.Graph `json:"model,omitempty"`  // shapes only
	Program   *Program         `json:"program,omitempty"`
	Constants []storedConstant `json:"constants,omitempty"`
}

type storedConstant struct {
	Tensor int `json:"tensor"`
	// Blob is absent if the model has shapes only.
	Blob *int `json:"blob,omitempty"`
}

// Save writes the program as an artifact for npu_sim. See [Artifact.Save].
func (p *Program) Save(path string) error {
	return (&Artifact{Backend: NPUSim, Program: p}).Save(context.Background(), path)
}

// Load reads the program of an artifact. See [LoadArtifact].
func Load(path string) (*Program, error) {
	a, err := LoadArtifact(path)
	if err != nil {
		return nil, err
	}
	if a.Program == nil {
		return nil, fmt.Errorf("%s: it was compiled for cpu_ref with no board, so it holds no program; compile it again with --board", path)
	}
	return a.Program, nil
}

// Save writes one file, which appears whole or not at all. Equal artifacts give
// equal bytes. It refuses a program that fails its checks or does not fit. One
// whose weights have shapes only is saved, and can be timed but not run.
func (a *Artifact) Save(ctx context.Context, path string) error {
	var blobs container.Builder
	text, err := a.encode(ctx, &blobs)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return fileio.Write(path, "artifact", func(w io.Writer) error { return blobs.Write(ctx, w, artifactVersion, text) })
}

func (a *Artifact) encode(ctx context.Context, blobs *container.Builder) ([]byte, error) {
	if err := a.check(); err != nil {
		return nil, err
	}
	m, graph := manifest{Backend: a.Backend, Program: a.Program}, a.Graph
	if a.Program != nil {
		graph = a.Program.Graph
	}
	var err error
	if p := a.Program; p != nil {
		m.Device = p.Device.String()
		if m.Constants, err = p.storeConstants(ctx, blobs); err != nil {
			return nil, err
		}
		if graph == nil {
			return json.Marshal(m)
		}
		if m.Model, err = graphfile.Encode(p.Model, nil); err != nil {
			return nil, err
		}
	}
	if m.Graph, err = graphfile.Encode(graph, blobs.Add); err != nil {
		return nil, err
	}
	return json.Marshal(m)
}

func (p *Program) storeConstants(ctx context.Context, blobs *container.Builder) ([]storedConstant, error) {
	_, err := p.Weights(ctx)
	shapesOnly := errors.Is(err, ErrNoWeights)
	if err != nil && !shapesOnly {
		return nil, err
	}
	var constants []storedConstant
	for i, t := range p.Tensors {
		if t.Constant == nil {
			continue
		}
		stored := storedConstant{Tensor: i}
		if !shapesOnly {
			data, err := t.Constant.Bytes(ctx)
			if err != nil {
				return nil, err
			}
			stored.Blob = new(blobs.Add(data))
		}
		constants = append(constants, stored)
	}
	return constants, nil
}

// LoadArtifact reads an artifact, and runs [Program.Check] and
// [Program.CheckFit] on its program. The program's Model has shapes only, and
// its Tiles are nil.
func LoadArtifact(path string) (*Artifact, error) {
	a, err := loadArtifact(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, fileio.Cause(err))
	}
	return a, nil
}

func loadArtifact(path string) (*Artifact, error) {
	f, err := fileio.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	length := int64(-1)
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
		length = info.Size()
	}
	blobs, format, err := container.Read(f, length, artifactVersion)
	if err != nil {
		return nil, err
	}
	a, err := decodeArtifact(blobs)
	if err == nil && format == 1 && a.Graph != nil {
		err = a.upgrade()
	}
	if err != nil {
		return nil, container.Damaged(err)
	}
	return a, nil
}

// upgrade adds the marks that version 1 lacks, so that its runs are checked too. The values stay the same.
func (a *Artifact) upgrade() (err error) {
	if a.Program == nil {
		a.Graph, err = precision.MarkImposed(a.Graph, a.Graph)
		return err
	}
	a.Graph, err = precision.MarkImposed(a.Graph, a.Program.Model)
	a.Program.Graph = a.Graph
	return err
}

func decodeArtifact(blobs [][]byte) (*Artifact, error) {
	var m manifest
	err := json.Unmarshal(blobs[len(blobs)-1], &m)
	if err != nil {
		return nil, err
	}
	a := &Artifact{Backend: m.Backend, Program: m.Program}
	if m.Graph != nil || m.Program == nil {
		if a.Graph, err = m.Graph.Decode(blobs); err != nil {
			return nil, err
		}
	}
	if p := a.Program; p != nil {
		if p.Graph = a.Graph; p.Graph != nil {
			restoreNames(p.Inputs, lists.Map(p.Graph.Inputs(), (*npu.Value).Name))
			restoreNames(p.Outputs, lists.Map(p.Graph.Outputs(), func(o npu.Output) string { return o.Name }))
			if p.Model, err = m.Model.Decode(nil); err != nil {
				return nil, err
			}
		}
		if p.Device, err = devices.Parse("its device", []byte(m.Device)); err != nil {
			return nil, err
		}
		if err := p.restoreConstants(m.Constants, blobs); err != nil {
			return nil, err
		}
	}
	return a, a.check()
}

// restoreNames undoes JSON's replacing of bytes that are not UTF-8, which a conversion to runes replaces alike.
func restoreNames(ports []tile.Port, names []string) {
	for i, name := range names {
		if i < len(ports) && ports[i].Name == string([]rune(name)) {
			ports[i].Name = name
		}
	}
}

func (p *Program) restoreConstants(constants []storedConstant, blobs [][]byte) error {
	for _, c := range constants {
		if c.Tensor < 0 || c.Tensor >= len(p.Tensors) {
			return fmt.Errorf("a constant is tensor %d, which does not exist", c.Tensor)
		}
		t := &p.Tensors[c.Tensor]
		if c.Blob != nil && (*c.Blob < 0 || *c.Blob >= len(blobs) || len(blobs[*c.Blob]) != t.DType.Bytes(t.Len)) {
			return fmt.Errorf("the %d bytes of constant %s are not in the file", t.DType.Bytes(t.Len), t.Name)
		}
		t.Constant = tile.NewConstant(func(context.Context) ([]byte, error) {
			if c.Blob == nil {
				return nil, cmp.Or(p.Graph.CheckWeightsFile(), ErrNoWeights)
			}
			return blobs[*c.Blob], nil
		})
	}
	return nil
}

// check is the same for saving and for loading, so that what is saved loads.
func (a *Artifact) check() error {
	switch {
	case a.Backend != NPUSim && a.Backend != CPURef:
		return fmt.Errorf("the back end %q is neither %s nor %s", a.Backend, NPUSim, CPURef)
	case a.Backend == CPURef && a.Program == nil:
		return a.Graph.Err()
	}
	p := a.Program
	if err := p.Check(); err != nil {
		return err
	}
	if err := p.CheckFit(); err != nil {
		return err
	}
	if p.Graph == nil {
		return a.checkWithoutGraph()
	}
	if err := p.checkPorts(p.Model); err != nil {
		return err
	}
	return p.checkPorts(p.Graph)
}

// checkPorts requires the program to take and give what the graph does.
func (p *Program) checkPorts(g *npu.Graph) error {
	if err := g.Err(); err != nil {
		return err
	}
	matches := func(port tile.Port, name string, v *npu.Value) bool {
		return port.Name == name && slices.Equal(port.Shape, v.Shape()) && p.Tensors[port.Tensor].DType == v.DType()
	}
	if !slices.EqualFunc(p.Inputs, g.Inputs(), func(port tile.Port, v *npu.Value) bool { return matches(port, v.Name(), v) }) ||
		!slices.EqualFunc(p.Outputs, g.Outputs(), func(port tile.Port, o npu.Output) bool { return matches(port, o.Name, o.Value) }) {
		return fmt.Errorf("program %q does not have its graph's inputs and outputs", p.Name)
	}
	return nil
}
