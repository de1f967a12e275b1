package version

import "fmt"

// NewerError refuses a file that a later release wrote.
type NewerError struct {
	What          string // such as "the profile"
	Found, Newest int
}

func (e *NewerError) Error() string {
	return fmt.Sprintf("%s has format version %d, and this npulab reads up to %d; upgrade npulab", e.What, e.Found, e.Newest)
}

// CheckFormat returns a [*NewerError] if the version found is past the newest that can be read.
func CheckFormat(what string, found, newest int) error {
	if found > newest {
		return &NewerError{what, found, newest}
	}
	return nil
}
