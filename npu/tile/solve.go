package tile

import (
	"cmp"
	"slices"
)

// equations has a number for each of a few linear equations in integers.
type equations [MaxRank + 1]int

func (e equations) plus(other equations, times int) equations {
	for i := range e {
		e[i] += times * other[i]
	}
	return e
}

// unknown is an integer from lo to hi, with its factor in each equation.
type unknown struct {
	times  equations
	lo, hi int
}

// maxGuesses bounds the search. Mixed-radix sums take a guess or two for each digit.
const maxGuesses = 20000

// solvable reports whether the unknowns can sum to the target, or that it gave up.
func solvable(unknowns []unknown, target equations) bool {
	var merged []unknown
	for _, u := range unknowns {
		if u.lo > u.hi {
			return false
		}
		if slices.Compare(u.times[:], make([]int, len(u.times))) < 0 {
			u = unknown{equations{}.plus(u.times, -1), -u.hi, -u.lo}
		}
		if at := slices.IndexFunc(merged, func(v unknown) bool { return v.times == u.times }); at >= 0 {
			merged[at].lo, merged[at].hi = merged[at].lo+u.lo, merged[at].hi+u.hi
		} else if u.times != (equations{}) {
			merged = append(merged, u)
		}
	}
	// So that the verdict does not follow the order of a map.
	slices.SortFunc(merged, func(u, v unknown) int { return slices.Compare(v.times[:], u.times[:]) })
	guesses := maxGuesses
	return search(merged, target, &guesses)
}

// search tries each value of the unknown that has the fewest.
func search(unknowns []unknown, target equations, guesses *int) bool {
	if len(unknowns) == 0 {
		return target == equations{}
	}
	if !narrow(unknowns, target) {
		return false
	}
	u := slices.MinFunc(unknowns, func(u, v unknown) int { return cmp.Compare(u.hi-u.lo, v.hi-v.lo) })
	at := slices.Index(unknowns, u)
	for value := u.lo; value <= u.hi; value++ {
		if *guesses--; *guesses < 0 || search(slices.Concat(unknowns[:at], unknowns[at+1:]), target.plus(u.times, -value), guesses) {
			return true
		}
	}
	return false
}

// narrow cuts each unknown's range to what the others can make up for, and reports whether any values are left.
func narrow(unknowns []unknown, target equations) bool {
	for row, sum := range target {
		least, most, divisor := 0, 0, 0
		for _, u := range unknowns {
			a, b := u.times[row]*u.lo, u.times[row]*u.hi
			least, most = least+min(a, b), most+max(a, b)
			for rest := u.times[row]; rest != 0; {
				divisor, rest = rest, divisor%rest
			}
		}
		if sum < least || sum > most || divisor != 0 && sum%divisor != 0 {
			return false
		}
		for i := range unknowns {
			u := &unknowns[i]
			switch times := u.times[row]; {
			case times > 0:
				u.lo, u.hi = max(u.lo, u.hi-(most-sum)/times), min(u.hi, u.lo+(sum-least)/times)
			case times < 0:
				u.lo, u.hi = max(u.lo, u.hi+(sum-least)/times), min(u.hi, u.lo-(most-sum)/times)
			}
			if u.lo > u.hi {
				return false
			}
		}
	}
	return true
}
