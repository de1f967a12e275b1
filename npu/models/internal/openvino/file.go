package openvino

import (
	"encoding/xml"
	"io"
	"path/filepath"
	"strings"

	"npulab/internal/fileio"
	"npulab/npu"
)

const irVersion = 11

// net is the XML file. Weights are the .bin file's contents, end to end.
type net struct {
	XMLName xml.Name `xml:"net"`
	Name    string   `xml:"name,attr"`
	Version int      `xml:"version,attr"`
	Layers  []*layer `xml:"layers>layer"`
	Edges   []edge   `xml:"edges>edge"`
	weights [][]byte
}

type layer struct {
	ID      int       `xml:"id,attr"`
	Name    string    `xml:"name,attr"`
	Type    string    `xml:"type,attr"`
	Version string    `xml:"version,attr"`
	Data    *element  `xml:"data"`
	Marks   *markList `xml:"rt_info"`
	In      *portList `xml:"input"`
	Out     *portList `xml:"output"`
}

type element struct {
	Attrs []xml.Attr `xml:",any,attr"`
}

type markList struct {
	Marks []*element `xml:"attribute"`
}

type portList struct {
	Ports []port `xml:"port"`
}

type port struct {
	ID        int    `xml:"id,attr"`
	Precision string `xml:"precision,attr"`
	Names     string `xml:"names,attr,omitempty"`
	Dims      []int  `xml:"dim"`
}

type edge struct {
	FromLayer int `xml:"from-layer,attr"`
	FromPort  int `xml:"from-port,attr"`
	ToLayer   int `xml:"to-layer,attr"`
	ToPort    int `xml:"to-port,attr"`
}

// elementType is a type as attributes spell it.
func elementType(t npu.DType) string {
	if t == npu.Bool {
		return "boolean"
	}
	return t.String()
}

// precision is a type as ports spell it.
func precision(t npu.DType) string {
	name := strings.ToUpper(t.String())
	if bits, ok := strings.CutPrefix(name, "F"); ok {
		return "FP" + bits
	}
	return name
}

// save writes the weights' file while the XML is still a temporary one, so that
// a failure in either almost always leaves both as they were.
func (n *net) save(path string) error {
	text, err := xml.MarshalIndent(n, "", "\t")
	if err != nil {
		return err
	}
	return fileio.Write(path, "OpenVINO IR", func(w io.Writer) error {
		if _, err := io.WriteString(w, xml.Header+string(text)+"\n"); err != nil {
			return err
		}
		if buffered, ok := w.(interface{ Flush() error }); ok {
			if err := buffered.Flush(); err != nil {
				return err
			}
		}
		return fileio.Write(strings.TrimSuffix(path, filepath.Ext(path))+".bin", "OpenVINO IR weights", fileio.Bytes(n.weights...))
	})
}
