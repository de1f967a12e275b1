package lower

// MinimalWaits replaces a routine's waits, if it has any, by the fewest that order its accesses.
func MinimalWaits(k *Kernel) error {
	insertWaits(k, false)
	return nil
}
