package commands

import (
	_ "embed"
	"encoding/json"
	"fmt"

	"go.yaml.in/yaml/v3"

	"npulab/internal/table"
	"npulab/npu/devices"
)

//go:generate go run npulab/tools/deviceschema device.schema.json
//go:embed device.schema.json
var deviceSchema string

// Devices is "npusim devices".
type Devices struct {
	Name   string // all the built-in ones if empty
	JSON   bool
	Schema bool
}

// Run lists the devices, or prints one.
func (d *Devices) Run(console Console) error {
	if d.Schema {
		return d.printSchema(console)
	}
	if d.Name != "" {
		return d.show(console)
	}
	all, err := builtinDevices()
	if err != nil {
		return err
	}
	if d.JSON {
		documents := make([]any, len(all))
		for i, device := range all {
			if documents[i], err = document(device); err != nil {
				return err
			}
		}
		return console.printJSON(documents)
	}
	list := table.Table{Columns: []table.Column{table.Left("board"), table.Right("clock"), table.Left("description")}}
	for _, device := range all {
		list.Add(device.Name, fmt.Sprintf("%g MHz", device.ClockMHz), device.Description)
	}
	return console.print(table.Text(list) + "\n")
}

func (d *Devices) printSchema(console Console) error {
	if d.Name != "" {
		return Usagef("--schema is the same for all devices; to check %s, leave it out", d.Name)
	}
	return console.printJSON(json.RawMessage(deviceSchema))
}

func (d *Devices) show(console Console) error {
	text, err := devices.Source(d.Name)
	if err != nil {
		return err
	}
	device, err := devices.Parse(d.Name, []byte(text))
	if err != nil {
		return err
	}
	if !d.JSON {
		return console.print(text)
	}
	fields, err := document(device)
	if err != nil {
		return err
	}
	return console.printJSON(fields)
}

// document returns the fields of the device's file, so that its JSON is a device file too.
func document(d *devices.Device) (fields map[string]any, err error) {
	err = yaml.Unmarshal([]byte(d.String()), &fields)
	return fields, err
}

func builtinDevices() ([]*devices.Device, error) {
	var all []*devices.Device
	for _, name := range devices.Names() {
		d, err := devices.Get(name)
		if err != nil {
			return nil, err
		}
		all = append(all, d)
	}
	return all, nil
}
