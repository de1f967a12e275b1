package gguf

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
)

// A split model is files NAME-00001-of-00003.gguf and so on. The first has the metadata, and each has some of the tensors.
var partName = regexp.MustCompile(`^(.*)-\d{5}-of-(\d{5})(\.(?i:gguf))$`)

// PartNames returns the names of all the parts, if name is that of one, and otherwise just name.
func PartNames(name string) (names []string) {
	if m := partName.FindStringSubmatch(name); m != nil {
		count, _ := strconv.Atoi(m[2]) // it is five digits
		for i := range count {
			names = append(names, fmt.Sprintf("%s-%05d-of-%s%s", m[1], i+1, m[2], m[3]))
		}
	}
	if names == nil {
		return []string{name}
	}
	return names
}

// WholeName returns a part's name without its numbers.
func WholeName(name string) string { return partName.ReplaceAllString(name, "$1$3") }

func (f *File) splitKey(key string) int {
	n, _ := f.Metadata["split."+key].Scalar().(float64)
	return int(n)
}

// Open returns the model that a file holds, or is any part of. parse reads a file by its name.
func Open(name string, parse func(name string) (*File, error)) (*File, error) {
	given, err := parse(name)
	if err != nil || given.splitKey("count") <= 1 {
		return given, err
	}
	names, count := PartNames(name), given.splitKey("count")
	if len(names) != count {
		return nil, fmt.Errorf("it is one of %d parts, but its name does not end as in -00001-of-%05d.gguf; give the parts their names back", count, count)
	}
	whole := &File{Tensors: map[string]Tensor{}}
	for i, other := range names {
		part := given
		if other != name {
			part, err = parse(other)
		}
		if err == nil {
			err = whole.add(part, i, count)
		}
		if err != nil {
			return nil, fmt.Errorf("part %d of %d, %s: %v", i+1, count, filepath.Base(other), err) //nolint:errorlint // a PathError would be cut down to its cause
		}
	}
	if want := cmp.Or(whole.splitKey("tensors.count"), len(whole.Tensors)); want != len(whole.Tensors) {
		return nil, fmt.Errorf("its parts have %d tensors, not %d, so they are not all of one model; download them again", len(whole.Tensors), want)
	}
	return whole, nil
}

func (f *File) add(part *File, number, count int) error {
	if part.splitKey("no") != number || part.splitKey("count") != count {
		return fmt.Errorf("it says that it is part %d of %d; give the parts their names back", part.splitKey("no")+1, part.splitKey("count"))
	}
	if number == 0 {
		f.Metadata = part.Metadata
	}
	twice := ""
	for name, t := range part.Tensors {
		if _, known := f.Tensors[name]; known {
			twice = max(twice, name)
		}
		f.Tensors[name] = t
	}
	if twice != "" {
		return fmt.Errorf("tensor %q is in an earlier part too; download them again", twice)
	}
	return nil
}
