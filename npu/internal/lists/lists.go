// Package lists has the functions on short slices that package slices lacks.
package lists

import "slices"

// Distinct returns the first of each set of equal items, in their order.
func Distinct[T comparable](items []T) []T {
	var unique []T
	for _, item := range items {
		if !slices.Contains(unique, item) {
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
