package devices

import (
	"slices"
	"strconv"
	"strings"
)

func (v *validator) cache(c *Cache, path string, global bool) {
	if c == nil {
		return
	}
	v.require(global, path, "only the global memory can have a cache")
	v.require(c.Size > 0, path+".size", "is missing or zero")
	if c.Latency != nil {
		v.since(4, path+".latency")
	}
}

func (v *validator) fractal(f *Fractal, path string, global bool) {
	if f == nil {
		return
	}
	v.require(!global, path, "only an on-chip memory can have a fractal layout")
	v.require(slices.Contains([]string{"zz", "zn", "nz", "nn"}, strings.ToLower(f.Order)), path+".order", "must be zz, zn, nz or nn, not %q", f.Order)
	v.require(f.Lines > 0 && f.Lines <= 1024, path+".lines", "must be from 1 to 1024")
	v.require(f.LineBytes > 0 && f.LineBytes <= 4096 && f.LineBytes%8 == 0, path+".line_bytes", "must be a multiple of 8, at most 4KiB")
}

func (v *validator) vector(u *Vector, path, group string) {
	v.local(u.Memory, path+".memory", group)
	v.positive(float64(u.Lanes), path+".lanes")
	v.require(len(u.Types) > 0 && !slices.Contains(u.Types, 0), path+".types", "must list types, as in [f32, i8]")
	v.require(!slices.Contains(u.Converts, 0), path+".converts", "must list types, as in [bf16]")
	v.costs(u.Cycles, path+".cycles")
	v.instructions(u, path)
	v.require(slices.Contains([]int{0, 8, 16, 32, 64}, u.LaneBits), path+".lane_bits", "must be 8, 16, 32 or 64")
	if r := u.KernelRates; r != nil {
		v.require(u.Programmable, path+".kernel_rates", "needs `programmable: true`")
		v.require(!slices.Contains(r.Types, 0), path+".kernel_rates.types", "must list types, as in [f32, f16]")
		if r.Cycles != nil {
			v.costs(r.Cycles, path+".kernel_rates.cycles")
		}
	}
	v.require(u.MaxPostSteps == 0 || v.device.FormatVersion > 1, path+".max_post_steps", "needs `format_version: 2`")
	v.require(u.Carriers == nil || v.device.FormatVersion > 1, path+".carriers", "needs `format_version: 2`")
	if rounding := u.Requantization; rounding != "" {
		v.require(v.device.FormatVersion > 2, path+".requantization", "needs `format_version: 3`")
		err := rounding.Check()
		v.require(err == nil, path+".requantization", "%v", err)
	}
	if u.Parameters != "" {
		v.local(u.Parameters, path+".parameters", group)
		v.require(v.device.FormatVersion > 2, path+".parameters", "needs `format_version: 3`")
		v.require(u.PostProcessing && u.Requantization != "", path+".parameters", "needs `post_processing: true` and a `requantization`")
	}
	for i, c := range u.Carriers {
		v.carrier(c, path+".carriers."+strconv.Itoa(i))
	}
	if u.SIMT != nil {
		v.rate(u.SIMT.Rate, path+".simt.rate")
		v.require(u.SIMT.Line > 0 && u.SIMT.Line <= 1<<16, path+".simt.line", "must be from 1 byte to 64KiB")
	}
}

func (v *validator) carrier(c Carrier, path string) {
	v.require(c.Name != "", path+".name", "is missing; give the operator's name in OpenVINO IR, such as Abs")
	v.require(len(c.In) > 0 && !slices.Contains(c.In, 0), path+".in", "must list the type of each operand, as in [f16, f16]")
	v.require(c.Out != 0, path+".out", "is missing")
	if c.Broadcast != "" {
		v.since(5, path+".broadcast")
		v.require(c.Broadcast == BroadcastRow || c.Broadcast == BroadcastScalar, path+".broadcast", "must be row or scalar, not %q", c.Broadcast)
		v.require(len(c.In) > 1, path+".broadcast", "needs two operands or more, since it is of the last")
	}
	v.elementwise(c.Op, min(len(c.In), 2), path+".op")
}
