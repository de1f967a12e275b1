package program

// CheckInFull is Check with every iteration of every loop walked.
func (p *Program) CheckInFull() error { return p.check(false) }
