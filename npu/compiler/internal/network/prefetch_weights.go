package network

import (
	"slices"

	"npulab/npu/compiler/internal/lower"
	"npulab/npu/compiler/internal/search"
	"npulab/npu/layout"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// mostPieces limits the iterations over which a load is spread. The pieces are alike, so the last may need padding.
const mostPieces = 512

// Prefetch merges each call that loads weights into the call before it, if the plan left room for them that early.
// A DMA queue runs in order, so the load goes a piece at a time between that call's own.
func Prefetch(m *search.Module, target *machine.Machine) {
	if len(m.Jobs) != len(m.Calls) || !slices.ContainsFunc(m.Jobs, func(job search.Job) bool { return job.Early }) {
		return
	}
	type merged struct {
		host, load int
		spread
	}
	var kernels search.KernelSet
	var calls []tile.Call
	var jobs []search.Job
	numbers, sides := map[merged]int{}, m.Branches()
	for i := 0; i < len(m.Calls); i++ {
		call, key := m.Calls[i], merged{host: m.Calls[i].Callee, load: -1}
		jobs = append(jobs, m.Jobs[i])
		if m.Loads(i+1) && m.Jobs[i+1].Early && slices.Equal(sides[i], sides[i+1]) {
			load := &m.Calls[i+1]
			if over, ok := takeOn(&call, m.Kernels[call.Callee], load, m.Jobs[i+1].Reserved, m.Tensors, target); ok {
				key.load, key.spread = load.Callee, over
				i++
			}
		}
		if _, known := numbers[key]; !known {
			k := m.Kernels[key.host]
			if key.load >= 0 {
				k = prefetching(k, m.Kernels[key.load], key.spread)
			}
			numbers[key] = kernels.Add(k)
		}
		call.Callee = numbers[key]
		calls = append(calls, call)
	}
	m.Kernels, m.Calls, m.Jobs = kernels.List, calls, jobs
}

// spread is a load in pieces of so many elements, one for each iteration of so many outer loops.
type spread struct{ loops, piece int }

// lastLoop returns the loop that a body has, or nil.
func lastLoop(body []tile.Stmt) *tile.Stmt {
	for i := range slices.Backward(body) {
		if body[i].Kind == tile.For {
			return &body[i]
		}
	}
	return nil
}

// takeOn gives a call the views of a load, with an axis for each of the loops that it is spread over. It reports whether it can.
func takeOn(call *tile.Call, host *tile.Kernel, load *tile.Call, reserved int, tensors []tile.Tensor, m *machine.Machine) (_ spread, ok bool) {
	from, to := load.Args[0].Tensor, load.Args[1].Tensor
	path, _ := m.Path(m.Home(tensors[from].Memory), m.Home(tensors[to].Memory), lower.CoreOf(m, host.Body), false)
	if lower.Ends(m, host) == nil || len(path) != 1 {
		return spread{}, false
	}
	const leastPiece = 256
	length, env, pieces := tensors[from].Len, tile.Env{Sizes: call.Sizes}, 1
	var shape []int
	// The pieces are as small as can be, so that the call's own loads never wait long. Loops that go across cores must stay perfectly nested.
	for s := lastLoop(host.Body); s != nil && !s.Loop.Varies(); s = lastLoop(s.Body) {
		trips := env.TripCount(s.Loop)
		// The last axis serves for a third loop, unless its iterations must be seen to write apart.
		full := len(shape) == tile.MaxRank || len(shape) == tile.MaxRank-1 && s.Loop.Independent
		if s.Loop.Across == "" && (full || pieces*trips > min(mostPieces, length/leastPiece)) {
			break
		}
		if full {
			return spread{}, false
		}
		shape, pieces = append(shape, trips), pieces*trips
	}
	over := spread{loops: len(shape), piece: layout.RoundUp(layout.CeilDiv(length, pieces), 2)}
	piece := over.piece
	if pieces*piece > reserved {
		return spread{}, false
	}
	if len(shape) < tile.MaxRank {
		shape = append(shape, 1)
	}
	shape[len(shape)-1] *= piece
	source := layout.Dense(length)
	if pieces*piece > length {
		source, _ = source.Pad(0, 0, pieces*piece-length, 0)
	}
	source, _ = source.Reshape(shape...)
	tensors[to].Len = pieces * piece
	call.Args = append(slices.Clip(call.Args), tile.Arg{Tensor: from, Layout: source}, tile.Arg{Tensor: to, Layout: layout.Dense(source.Shape()...)})
	return over, true
}

// prefetching returns a kernel that also does a load, one piece in each iteration of its outer loops.
func prefetching(host, load *tile.Kernel, over spread) *tile.Kernel {
	k := lower.Clone(host)
	from := tile.Ref{Global: true, ID: len(k.Params)}
	body := &k.Body
	var last tile.Expr
	for depth := range over.loops {
		s := lastLoop(*body)
		if body = &s.Body; depth < tile.MaxRank-1 {
			from.Origin, from.Extent = append(from.Origin, s.Loop.Iteration(depth)), append(from.Extent, tile.Expr{Const: 1})
		} else {
			last = s.Loop.Iteration(depth)
			last.Terms[0].Times = over.piece
		}
	}
	from.Origin, from.Extent = append(from.Origin, last), append(from.Extent, tile.Expr{Const: over.piece})
	to := from
	to.ID++
	// It follows the body's own loads, which something is waiting for.
	at := 0
	for at < len(*body) && (*body)[at].Kind == tile.Do && (*body)[at].Op.Kind == tile.Copy && !(*body)[at].Op.Out.Global {
		at++
	}
	*body = slices.Insert(*body, at, tile.Stmt{Kind: tile.Do, Op: &tile.Op{Kind: tile.Copy, Out: to, In: []tile.Ref{from}}})
	k.Name += "_" + load.Name
	for _, param := range load.Params {
		param.Name = "next_" + param.Name
		k.Params = append(k.Params, param)
	}
	return k
}
