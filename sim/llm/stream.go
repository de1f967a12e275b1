package llm

import (
	"io"
	"strings"

	"npulab/npu/models/tokenizer"
)

// textContext is how many earlier tokens are decoded with a new one, since a decoder may strip a text's first space.
const textContext = 4

// textStream turns tokens into text, and holds back a character until its last byte has come.
type textStream struct {
	tokenizer *tokenizer.Tokenizer
	ids       []int // those that were written, then pending more
	pending   int
	all       strings.Builder
}

func (s *textStream) add(id int) { s.ids, s.pending = append(s.ids, id), s.pending+1 }

func (s *textStream) flush(w io.Writer, final bool) error {
	text, written := s.tokenizer.Decode(s.ids), s.tokenizer.Decode(s.ids[:len(s.ids)-s.pending])
	if !final && strings.HasSuffix(text, "\uFFFD") {
		return nil
	}
	added, follows := strings.CutPrefix(text, written)
	if !follows {
		added = s.tokenizer.Decode(s.ids[len(s.ids)-s.pending:])
	}
	s.ids, s.pending = s.ids[max(len(s.ids)-textContext, 0):], 0
	s.all.WriteString(added)
	if w == nil {
		return nil
	}
	_, err := io.WriteString(w, added)
	return err
}
