format_version: 1
name: xc7z020
description: An 8x8 INT8 array in the fabric of a Zynq XC7Z020
validation:
  summary: 1 parameter calibrated on 1 measured time, with none left over to validate on
clock_mhz: 100
launch_cycles: 8
token_latency: 1
static_watts: 1.5
global_memory: ddr
chip:
  limits: {lut: 42560, ff: 106400, dsp: 220, bram: 140, axi_read: 4, axi_write: 4}
  control: {lut: 8000}
  port_rate: 8B/cycle
  mm2_each: {lut: 0.0002, dsp: 0.02, bram: 0.04, uram: 0.12}
  watts_each: {lut: 5e-06, dsp: 0.0003, bram: 0.0005, uram: 0.002}
memories:
  activations:
    size: 128KiB
    pj_per_byte: 1.25
    block:
      size: 4KiB
      rate: 8B/cycle
      area: {bram: 1}
  ddr:
    size: 512MiB
    bandwidth: 3.2GB/s
    latency: 40
    burst: 32B
    pj_per_byte: 162
  scratch:
    size: 128KiB
    pj_per_byte: 1.25
    block:
      size: 4KiB
      rate: 8B/cycle
      area: {bram: 1}
  weights:
    size: 192KiB
    pj_per_byte: 1.25
    block:
      size: 4KiB
      rate: 8B/cycle
      area: {bram: 1}
units:
  arm:
    startup: 200
    pj_per_op: 70
    host:
      rate: 1GB/s
      macs_per_cycle: 6.67
      ops_per_cycle: 6.67
      cycles: {division: 15, simple: 1, transcendental: 40}
  array:
    pj_per_op: 3
    area: {lut: 20, ff: 40, dsp: 1}
    matrix:
      rows: 8
      cols: 8
      dataflow: os
      load_overlaps: false
      a: activations
      b: weights
      acc: scratch
      types:
        - a: i8
          b: i8
  hp0_read:
    startup: 4
    copy:
      - from: ddr
        to: activations
        rate: 8B/cycle
        row_cycles: 1
  hp1_read:
    startup: 4
    copy:
      - from: ddr
        to: weights
        rate: 8B/cycle
        row_cycles: 1
  hp2_read:
    startup: 4
    copy:
      - from: ddr
        to: scratch
        rate: 8B/cycle
        row_cycles: 1
  hp2_write:
    startup: 4
    copy:
      - from: scratch
        to: ddr
        rate: 8B/cycle
        row_cycles: 1
  vector:
    startup: 8
    pj_per_op: 9
    area: {lut: 400, ff: 800, dsp: 5}
    vector:
      memory: scratch
      lanes: 8
      types: [f32, i32, i8, bool]
      cycles: {division: 4, simple: 1}
