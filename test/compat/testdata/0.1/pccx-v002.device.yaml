format_version: 1
name: pccx-v002
description: pccx v002 on a KV260, with a 32x32 W4A8 array, four GEMV cores and a BF16 SFU
clock_mhz: 400
launch_cycles: 400
token_latency: 2
static_watts: 3.5
global_memory: ddr
chip:
  limits: {dsp: 1248, bram: 144, uram: 64}
  mm2_each: {dsp: 0.02, bram: 0.04, uram: 0.12}
memories:
  ddr:
    size: 4GiB
    bandwidth: 16.3GB/s
    latency: 80
    burst: 64B
    pj_per_byte: 162
  gemm_fifo:
    size: 128KiB
    fifo: true
    pj_per_byte: 2.5
    block:
      size: 4KiB
      area: {bram: 1}
  gemv_fifo:
    size: 128KiB
    fifo: true
    pj_per_byte: 2.5
    block:
      size: 4KiB
      area: {bram: 1}
  l2:
    size: 1792KiB
    bandwidth: 80B/cycle
    latency: 7
    align: 16B
    fractal: {order: zz, lines: 1, line_bytes: 16B}
    pj_per_byte: 12.5
    block:
      size: 32KiB
      area: {uram: 1}
units:
  acp_read:
    startup: 7
    copy:
      - from: ddr
        to: l2
        rate: 4GB/s
        row_cycles: 1
  acp_write:
    startup: 7
    copy:
      - from: l2
        to: ddr
        rate: 4GB/s
        row_cycles: 1
  arm:
    startup: 800
    pj_per_op: 70
    host:
      rate: 4GB/s
      macs_per_cycle: 12
      ops_per_cycle: 12
      cycles: {division: 8, simple: 1, transcendental: 20}
  gemm:
    pj_per_op: 1.5
    area: {dsp: 1}
    matrix:
      rows: 32
      cols: 32
      dataflow: ws
      fill_cycles: 0
      load_overlaps: false
      max_group: 1024
      group_cycles: 68
      drain_width: 8
      accumulator_bits: 21
      a: l2
      b: gemm_fifo
      acc: l2
      types:
        - a: i8
          b: i4
          result: bf16
          stepwise: true
          input: bf16
          col_packing: 2
  gemv:
    pj_per_op: 1.5
    area: {dsp: 0.5}
    matrix:
      rows: 32
      cols: 4
      dataflow: ws
      load_cycles: 1
      fill_cycles: 0
      load_overlaps: true
      max_stream: 1
      max_group: 1024
      group_cycles: 12
      drain_width: 8
      accumulator_bits: 21
      a: l2
      b: gemv_fifo
      acc: l2
      types:
        - a: i8
          b: i4
          result: bf16
          stepwise: true
          input: bf16
  hp01:
    copy:
      - from: ddr
        to: gemm_fifo
        rate: 8GB/s
        row_cycles: 1
  hp23:
    copy:
      - from: ddr
        to: gemv_fifo
        rate: 8GB/s
        row_cycles: 1
  sfu:
    startup: 21
    pj_per_op: 11
    area: {dsp: 60}
    vector:
      memory: l2
      lanes: 1
      types: [bf16]
      cycles: {Cos: 1, Div: 1, Exp: 1, Gelu: 1, Mul: 1, Reciprocal: 1, ReduceSum: 1, Sin: 1, Sqrt: 1}
      unfused: true
      max_elements: 2048
      row_scalar: [Mul, Div]
