package devices

import (
	_ "embed"

	"go.yaml.in/yaml/v3"
)

//go:embed version1.yaml
var version1 []byte

// migrate brings a valid device up to the newest format, by writing out what its own implied.
func (d *Device) migrate() {
	if d.FormatVersion > 1 {
		d.FormatVersion = formatVersion
		return
	}
	// A claim about the old figures holds for the new ones, which mean the same.
	claimHolds := d.Validation != nil && d.Validation.Digest != "" && d.Validation.Digest == d.Digest()
	eachUnit(d.top(), "", func(u *Unit, _, _ string) {
		if v := u.Vector; v != nil && (v.PostProcessing || v.Prebuilt) {
			var implied Vector
			_ = yaml.Unmarshal(version1, &implied) // A test reads it.
			if v.PostProcessing {
				v.MaxPostSteps = implied.MaxPostSteps
			}
			if v.Prebuilt {
				v.Carriers = implied.Carriers
			}
		}
	})
	if d.FormatVersion = formatVersion; claimHolds {
		d.Validation.Digest = d.Digest()
	}
}
