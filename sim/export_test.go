package sim

// ShareAllLoops makes even tiny loops worth splitting between workers, until the result is called.
func ShareAllLoops() (restore func()) {
	old := nanosecondsPerElement
	nanosecondsPerElement = 1e6
	return func() { nanosecondsPerElement = old }
}
