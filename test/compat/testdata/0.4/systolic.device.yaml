format_version: 6
name: systolic
description: A 32x32 weight-stationary array with three SRAMs, after SCALE-Sim
validation:
  summary: no such chip exists, so nothing is measured; the array's cost rule equals SCALE-Sim's
clock_mhz: 1000
token_latency: 1
global_memory: dram
chip:
  control: {mm2: 0.1}
  watts_each: {mm2: 0.02}
memories:
  dram:
    size: 16GiB
    bandwidth: 192B/cycle
    latency: 100
    burst: 32B
    pj_per_byte: 162
  filter:
    size: 64KiB
    pj_per_byte: 2.5
    pj_at_size: 32KiB
    block:
      size: 1KiB
      area: {mm2: 0.006}
  ifmap:
    size: 64KiB
    pj_per_byte: 2.5
    pj_at_size: 32KiB
    block:
      size: 1KiB
      area: {mm2: 0.006}
  ofmap:
    size: 256KiB
    pj_per_byte: 2.5
    pj_at_size: 32KiB
    block:
      size: 1KiB
      area: {mm2: 0.006}
units:
  array:
    pj_per_op: 0.3
    area: {mm2: 0.001}
    matrix:
      rows: 32
      cols: 32
      dataflow: ws
      switchable: true
      load_overlaps: false
      a: ifmap
      b: filter
      acc: ofmap
      types:
        - a: i8
          b: i8
        - a: i8
          b: i4
        - a: f32
          b: f32
        - a: f16
          b: f16
        - a: bf16
          b: bf16
  host:
    startup: 1000
    pj_per_op: 70
    host:
      rate: 8GB/s
      macs_per_cycle: 4
      ops_per_cycle: 4
      cycles: {division: 8, simple: 1, transcendental: 20}
  load_filter:
    copy:
      - from: dram
        to: filter
        rate: 64B/cycle
        row_cycles: 0.5
        index_cycles: 1
  load_ifmap:
    copy:
      - from: dram
        to: ifmap
        rate: 64B/cycle
        row_cycles: 0.5
        index_cycles: 1
      - from: dram
        to: ofmap
        rate: 64B/cycle
        row_cycles: 0.5
        index_cycles: 1
      - from: ofmap
        to: ifmap
        rate: 64B/cycle
  move_ofmap:
    copy:
      - from: ofmap
        to: ofmap
        rate: 64B/cycle
  store_ofmap:
    copy:
      - from: ofmap
        to: dram
        rate: 64B/cycle
        row_cycles: 0.5
        index_cycles: 1
        atomic: [i8, i16, i32, f16, bf16, f32]
  vector:
    startup: 4
    pj_per_op: 0.9
    area: {mm2: 0.015}
    vector:
      memory: ofmap
      lanes: 32
      types: [f32, f16, bf16, i32, i8, bool]
      cycles: {division: 4, simple: 1, transcendental: 4}
      converts: [i4]
      programmable: true
