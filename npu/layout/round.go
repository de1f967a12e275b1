package layout

// CeilDiv returns a/b, rounded up.
func CeilDiv(a, b int) int { return (a + b - 1) / b }

// RoundUp returns the least multiple that is n or more.
func RoundUp(n, multiple int) int { return CeilDiv(n, multiple) * multiple }
