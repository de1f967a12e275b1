package sim

// ShareAllLoops makes even tiny loops worth splitting between workers, until the result is called.
func ShareAllLoops() (restore func()) {
	old := nanosecondsPerElement
	nanosecondsPerElement = 1e6
	return func() { nanosecondsPerElement = old }
}

// WithoutShortcuts makes every copy, and works every operator in float64, until the result is called.
func WithoutShortcuts() (restore func()) {
	shortcuts = false
	return func() { shortcuts = true }
}
