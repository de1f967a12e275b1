package occupancy

import (
	"iter"

	"npulab/npu/timing"
)

// Piece is a timeline's entry as one lane sees it.
type Piece struct {
	Entry      int
	Start, End timing.Cycles
	// A repeat is copies of the lane's pieces from First to Last, inclusive.
	First, Last int
}

// Len is the number of the lane's pieces.
func (l *Lane) Len() int { return len(l.pieces) }

// Pieces yields the lane's pieces in order of time.
func (l *Lane) Pieces() iter.Seq2[int, Piece] {
	return func(yield func(int, Piece) bool) {
		for i, p := range l.pieces {
			if !yield(i, Piece{p.entry, p.start, p.end, p.first, p.last}) {
				return
			}
		}
	}
}
