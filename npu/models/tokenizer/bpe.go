package tokenizer

import (
	"container/heap"
	"fmt"
	"unicode/utf8"

	"npulab/internal/abort"
)

const none = -1

// bpe is byte-pair encoding: it starts from characters, and joins the adjacent
// pair of lowest rank, the leftmost first, until no pair has a rank.
type bpe struct {
	vocabulary   map[string]int
	merges       map[[2]int]merge
	unknown      int  // or none: then unknown characters are dropped
	fuseUnknown  bool // a run of unknown characters gives one id
	byteFallback bool // an unknown character is spelt in tokens like <0xE2>
	wholeWords   bool // a word of the vocabulary is taken as it is
}

type merge struct{ rank, id int }

func (b *bpe) addMerge(left, right string, rank int) {
	var ids [3]int
	for i, token := range []string{left, right, left + right} {
		var ok bool
		if ids[i], ok = b.vocabulary[token]; !ok {
			abort.Withf("merge %d needs the token %q, which is not in the vocabulary", rank+1, token)
		}
	}
	b.merges[[2]int{ids[0], ids[1]}] = merge{rank, ids[2]}
}

func (b *bpe) encode(ids []int, word string) []int {
	if id, ok := b.vocabulary[word]; ok && b.wholeWords {
		return append(ids, id)
	}
	return b.join(ids, b.characters(word))
}

func (b *bpe) characters(word string) []int {
	ids := make([]int, 0, len(word))
	inUnknown := false
	for at, r := range word {
		character := word[at : at+utf8.RuneLen(r)]
		if id, ok := b.vocabulary[character]; ok {
			ids, inUnknown = append(ids, id), false
		} else if spelt := b.spell(character); spelt != nil {
			ids, inUnknown = append(ids, spelt...), false
		} else if b.unknown != none && !inUnknown {
			ids, inUnknown = append(ids, b.unknown), b.fuseUnknown
		}
	}
	return ids
}

func (b *bpe) spell(character string) (ids []int) {
	if !b.byteFallback {
		return nil
	}
	for _, c := range []byte(character) {
		id, ok := b.vocabulary[fmt.Sprintf("<0x%02X>", c)]
		if !ok {
			return nil
		}
		ids = append(ids, id)
	}
	return ids
}

// join appends to out what symbols merge into. It takes n log n, since for
// SentencePiece a word is the whole text.
func (b *bpe) join(out, symbols []int) []int {
	n := len(symbols)
	previous, next := make([]int, n), make([]int, n)
	for i := range n {
		previous[i], next[i] = i-1, i+1
	}
	mergeAt := func(at int) (m merge, ok bool) {
		if at >= 0 && next[at] < n {
			m, ok = b.merges[[2]int{symbols[at], symbols[next[at]]}]
		}
		return m, ok
	}
	var queue candidates
	offer := func(at int) {
		if m, ok := mergeAt(at); ok {
			heap.Push(&queue, candidate{m, at})
		}
	}
	for at := range n {
		offer(at)
	}
	for len(queue) > 0 {
		c := heap.Pop(&queue).(candidate)
		if m, ok := mergeAt(c.at); !ok || m.id != c.id {
			continue // one of the pair has joined another since
		}
		gone := next[c.at]
		symbols[c.at], symbols[gone], next[c.at] = c.id, none, next[gone]
		if next[gone] < n {
			previous[next[gone]] = c.at
		}
		offer(previous[c.at])
		offer(c.at)
	}
	for at := 0; at < n; at = next[at] {
		out = append(out, symbols[at])
	}
	return out
}

type candidate struct {
	merge
	at int
}

type candidates []candidate

func (q candidates) Len() int      { return len(q) }
func (q candidates) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *candidates) Push(c any)   { *q = append(*q, c.(candidate)) }

func (q candidates) Less(i, j int) bool {
	return q[i].rank < q[j].rank || q[i].rank == q[j].rank && q[i].at < q[j].at
}

func (q *candidates) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
