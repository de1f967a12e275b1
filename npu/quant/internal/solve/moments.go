package solve

import (
	"context"

	"npulab/internal/simd"
)

// Moments are sums over the rows that a layer multiplies.
//
// The drift is what the float network has and the quantized one lacks: first
// of each input, and then, if the outputs are added to a skip connection, of each of its channels.
type Moments struct {
	// Hessian is empty unless it was asked for. It is ready after [Moments.Complete].
	Hessian Matrix
	// The rows come in two halves, so that [Moments.Refit] can test each on the other.
	halves [2]half

	// Every runRows rows, the sums are added to bank and start again from zero. A longer float32 sum would round new terms away.
	bank     [][]float32
	unbanked int
}

const runRows = 1 << 15

type half struct {
	rows         int
	inputs, lost []float32 // the sums of the inputs, and of the drift
	cross        Matrix    // inputsᵀ·drift
}

// NewMoments returns empty sums for k inputs and that many columns of drift.
func NewMoments(k, drift int, hessian bool) *Moments {
	m := &Moments{}
	if hessian {
		m.Hessian = New(k, k)
	}
	for i := range m.halves {
		m.halves[i] = half{inputs: make([]float32, k), lost: make([]float32, drift), cross: New(k, drift)}
	}
	return m
}

// Add takes rows of inputs and of drift into half 0 or 1.
func (m *Moments) Add(ctx context.Context, which int, x, drift Matrix) {
	h := &m.halves[which]
	h.rows += x.Rows
	for lo, hi := 0, 0; lo < x.Rows; lo = hi {
		if m.unbanked == runRows {
			m.deposit()
		}
		hi = min(x.Rows, lo+runRows-m.unbanked)
		m.unbanked += hi - lo
		x.Band(lo, hi).AddRowsTo(h.inputs)
		drift.Band(lo, hi).AddRowsTo(h.lost)
		addProducts(ctx, x.Band(lo, hi), m.Hessian, drift.Band(lo, hi), h.cross)
	}
}

func (m *Moments) sums() [][]float32 {
	a, b := m.halves[0], m.halves[1]
	return [][]float32{m.Hessian.Data, a.inputs, a.lost, a.cross.Data, b.inputs, b.lost, b.cross.Data}
}

func (m *Moments) deposit() {
	for i, sums := range m.sums() {
		if i == len(m.bank) {
			m.bank = append(m.bank, make([]float32, len(sums)))
		}
		simd.Add.Apply(m.bank[i], m.bank[i], sums)
		clear(sums)
	}
	m.unbanked = 0
}

// AddRowsTo adds every row to sums.
func (m Matrix) AddRowsTo(sums []float32) {
	for r := range m.Rows {
		simd.Add.Apply(sums, sums, m.Row(r))
	}
}

// means returns the mean input and the mean drift.
func (m *Moments) means() (inputs, drift Matrix) {
	a, b := m.halves[0], m.halves[1]
	mean := func(x, y []float32) Matrix {
		row := New(1, len(x))
		simd.Add.Apply(row.Data, x, y)
		return times(row, 1/float32(max(a.rows+b.rows, 1)))
	}
	return mean(a.inputs, b.inputs), mean(a.lost, b.lost)
}

// Complete ends the sums. If a bias will take up the mean error, the products
// are taken about the means, so that the weights spend nothing on it.
func (m *Moments) Complete(centred bool) {
	for i, sums := range m.sums()[:len(m.bank)] {
		simd.Add.Apply(sums, sums, m.bank[i])
	}
	m.bank = nil
	if centred {
		// A little of the mean stays, since that of other data will differ.
		const share = 0.9
		mean, _ := m.means()
		m.Hessian.addOuter(-share*float32(m.halves[0].rows+m.halves[1].rows), mean.Data, mean.Data)
		for _, h := range m.halves {
			h.cross.addOuter(-1/float32(max(h.rows, 1)), h.inputs, h.lost)
		}
	}
	complete(m.Hessian)
}

func (m Matrix) addOuter(factor float32, column, row []float32) {
	m.addProduct(times(Matrix{m.Rows, 1, column}, factor), Matrix{1, m.Cols, row})
}

// throughLayer turns rows of drift into those of the outputs of w, which are the layer's from first on.
func throughLayer(drift, w Matrix, first int) Matrix {
	out := New(drift.Rows, w.Cols)
	if drift.Cols == 0 {
		return out
	}
	for r := 0; r < drift.Rows && drift.Cols > w.Rows; r++ {
		copy(out.Row(r), drift.Row(r)[w.Rows+first:])
	}
	simd.MatMulF32(out.Data, w.Cols, drift.Data, drift.Cols, w.Data, w.Cols, drift.Rows, w.Cols, w.Rows)
	return out
}

// MeanError returns what the outputs lack on average, with q in place of the weights w. They are the layer's from first on.
func (m *Moments) MeanError(w, q Matrix, first int) []float32 {
	inputs, drift := m.means()
	miss, lack := New(w.Rows, w.Cols), throughLayer(drift, w, first)
	simd.Sub.Apply(miss.Data, w.Data, q.Data)
	lack.addProduct(inputs, miss)
	return lack.Data
}

// Doubt damps all inputs alike, by a share of their mean energy. That bounds the harm if real data wake an input that was quiet.
func (m *Moments) Doubt(share float32) {
	var mean float32
	for _, energy := range m.Hessian.Diagonal() {
		mean += energy / float32(m.Hessian.Rows)
	}
	for i := range m.Hessian.Rows {
		m.Hessian.Row(i)[i] += share * mean
	}
}

// Pool gives each of several experts, before [Moments.Complete], as many more rows as it has inputs, like the mean of all their rows.
// One that saw few rows is then not fitted to those alone. If their inputs are unrelated, those rows share only their energy.
func Pool(experts []*Moments, unrelated bool) {
	k, rows := experts[0].Hessian.Rows, 0
	all := New(k, k)
	for _, m := range experts {
		simd.Add.Apply(all.Data, all.Data, m.Hessian.Data)
		if rows += m.halves[0].rows + m.halves[1].rows; m.bank != nil {
			simd.Add.Apply(all.Data, all.Data, m.bank[0])
		}
	}
	if unrelated {
		energy := Typical(all.Diagonal())
		clear(all.Data)
		for i := range k {
			all.Row(i)[i] = energy
		}
	}
	all = times(all, float32(k)/float32(max(rows, 1)))
	for _, m := range experts {
		simd.Add.Apply(m.Hessian.Data, m.Hessian.Data, all.Data)
	}
}
