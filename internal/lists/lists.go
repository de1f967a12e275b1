// Package lists has small functions on slices that package slices lacks.
package lists

import (
	"encoding/binary"
	"slices"
)

// Distinct returns the first of each set of equal items, in their order.
func Distinct[T comparable](items []T) []T {
	const mostScanned = 64 // Beyond this a map is faster.
	unique := slices.Grow([]T(nil), min(len(items), mostScanned))
	var seen map[T]bool
	if len(items) > mostScanned {
		seen = make(map[T]bool, len(items))
	}
	for _, item := range items {
		if seen != nil && !seen[item] {
			unique, seen[item] = append(unique, item), true
		} else if seen == nil && !slices.Contains(unique, item) {
			unique = append(unique, item)
		}
	}
	return unique
}

// Indices returns 0, 1 and so on, one for each item. Of a shape, these are its axes.
func Indices[T any](items []T) []int {
	indices := make([]int, len(items))
	for i := range indices {
		indices[i] = i
	}
	return indices
}

// Map returns f of each item, or nil for none.
func Map[T, U any](items []T, f func(T) U) []U {
	if len(items) == 0 {
		return nil
	}
	results := make([]U, len(items))
	for i, item := range items {
		results[i] = f(item)
	}
	return results
}

// Range returns first, first+1 and so on, up to end-1.
func Range(first, end int) []int {
	var numbers []int
	for n := first; n < end; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

// Unravel returns the index on each axis of element i of a row-major shape.
func Unravel(i int, shape []int) []int {
	index := make([]int, len(shape))
	for a, size := range slices.Backward(shape) {
		index[a], i = i%size, i/size
	}
	return index
}

// AppendKey appends a list of numbers to the key of a map, far faster than fmt would.
func AppendKey(key []byte, numbers ...int) []byte {
	key = binary.AppendUvarint(key, uint64(len(numbers)))
	for _, n := range numbers {
		key = binary.AppendVarint(key, int64(n))
	}
	return key
}

// Configure applies the options that are not nil to settings, and returns those.
func Configure[T any, Option ~func(*T)](settings *T, options []Option) *T {
	for _, option := range options {
		if option != nil {
			option(settings)
		}
	}
	return settings
}
