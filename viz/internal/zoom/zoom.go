// Package zoom makes the HTML of a timeline that can be zoomed, panned and hovered over.
//
// The HTML is an image and one script, which replaces the image. So a page that
// runs no script shows the image. The script's text never varies, which lets a
// page allow it alone, by its hash; the data is in an attribute, as deflated JSON.
package zoom

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html"
	"strings"
)

var (
	//go:embed lanes.js
	lanesSource string
	//go:embed draw.js
	drawSource string
	//go:embed controls.js
	controlsSource string
)

// script has the line ends that a browser hashes, whatever the checkout's are.
func script() string {
	return strings.ReplaceAll("(() => {\n'use strict';\n"+lanesSource+drawSource+controlsSource+"})();", "\r\n", "\n")
}

// ScriptSource is the value of a Content-Security-Policy's script-src that allows only the timeline's script.
func ScriptSource() string {
	hash := sha256.Sum256([]byte(script()))
	return "'sha256-" + base64.StdEncoding.EncodeToString(hash[:]) + "'"
}

// HTML returns a fragment that shows png, at a width in CSS pixels, until the script has drawn the timeline.
func (t *Timeline) HTML(png []byte, width int) []byte {
	return fmt.Appendf(nil, `<div class="npulab-timeline"><img src="data:image/png;base64,%s" alt="%s" width="%d" style="max-width:100%%">`+"\n"+
		`<script data-timeline="%s">%s</script></div>`,
		base64.StdEncoding.EncodeToString(png), html.EscapeString(t.Title+": "+t.Subtitle), width, t.data, script())
}
