package sandbox

import (
	"cmp"
	"debug/dwarf"
	"errors"
	"fmt"
	"io"
	"slices"
)

// withLines reads the lines of the user's code from a module's debugging
// sections, and drops those. It is given only what the compiler has just made.
func withLines(wasm []byte) (*Code, error) {
	m, err := parse(wasm)
	if err != nil {
		return nil, err
	}
	names := new(writer).vector([]byte("name")).bytes(m.custom["name"]...)
	code := &Code{Wasm: *m.standardSections().bytes(customSection).vector(*names)}
	if m.custom[".debug_info"] == nil { // the source has no function
		return code, nil
	}
	if code.Lines, err = userLines(m.custom); err != nil {
		return nil, fmt.Errorf("the C compiler's line table cannot be read: %w", err)
	}
	return code, nil
}

func userLines(sections map[string][]byte) ([]Line, error) {
	data, err := dwarf.New(sections[".debug_abbrev"], nil, nil, sections[".debug_info"], sections[".debug_line"], nil, sections[".debug_ranges"], sections[".debug_str"])
	if err != nil {
		return nil, err
	}
	unit, err := data.Reader().Next() // the linker puts the library's after it
	if err != nil || unit == nil {
		return nil, err
	}
	table, err := data.LineReader(unit)
	if err != nil || table == nil {
		return nil, err
	}
	var lines []Line
	for where := ""; ; {
		var row dwarf.LineEntry
		if err := table.Next(&row); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		switch {
		case row.EndSequence:
			where = ""
		case row.Line == 0 && where != "": // code of several lines stays with the last
			continue
		case row.File != nil:
			where = fmt.Sprintf("%s:%d", row.File.Name, row.Line)
		}
		if len(lines) == 0 || lines[len(lines)-1].Where != where {
			lines = append(lines, Line{int(row.Address), where})
		}
	}
	slices.SortStableFunc(lines, func(a, b Line) int { return cmp.Compare(a.Offset, b.Offset) })
	return lines, nil
}
