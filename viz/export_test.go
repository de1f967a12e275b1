package viz

// These are for the tests that export notebooks, whose package imports this one.
var (
	Sample     = sample
	WantTexts  = wantTexts
	EncodeHTML = encodeHTML
)
