package lower

import (
	"encoding/json"
	"slices"

	"npulab/npu/program"
	"npulab/npu/tile"
)

// Clone returns a kernel whose parameters, tiles, loops and operations can be replaced.
func Clone(k *tile.Kernel) *tile.Kernel {
	clone := *k
	clone.Params, clone.Tiles, clone.Body = slices.Clone(k.Params), slices.Clone(k.Tiles), cloneBody(k.Body)
	return &clone
}

func cloneBody(body []tile.Stmt) []tile.Stmt {
	body = slices.Clone(body)
	for i := range body {
		switch s := &body[i]; s.Kind {
		case tile.Do:
			s.Op = new(*s.Op)
		case tile.For:
			s.Loop, s.Body = new(*s.Loop), cloneBody(s.Body)
		}
	}
	return body
}

// EditCopy runs a user's edit on the kernel's source or on its routine. Candidate tilings
// share parts of their operations, so the part is first replaced by a copy that shares nothing.
func EditCopy[T tile.Kernel | program.Routine](k *Kernel, part *T, edit func(*T) error) error {
	encoded, err := json.Marshal(part)
	if err != nil {
		return err
	}
	var unshared T
	if err := json.Unmarshal(encoded, &unshared); err != nil {
		return err
	}
	*part, k.uses = unshared, nil
	return edit(part)
}
