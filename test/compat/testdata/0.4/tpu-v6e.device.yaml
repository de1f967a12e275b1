format_version: 6
name: tpu-v6e
description: Google TPU v6e, two 256 x 256 MXUs and 128 MiB of VMEM
validation:
  summary: 3 parameters calibrated on 197 measured times; cross-validated median error 3.5% on matmul, 31.8% on attention
  error_percent: 4.1
  error_90_percent: 15.6
clock_mhz: 1750
launch_cycles: 2290
global_memory: hbm
process: 7nm
links:
  - name: ici
    topology: ring
    count: 16
    dimensions: 2
    rate: 90GB/s
    latency: 1750
    pj_per_byte: 80
memories:
  hbm:
    size: 31250000KiB
    bandwidth: 1450GB/s
    latency: 600
    burst: 32B
    pj_per_byte: 32
  vmem:
    size: 128MiB
    lifetime: run
units:
  cpu:
    startup: 100000
    host:
      rate: 16GB/s
      macs_per_cycle: 32
      ops_per_cycle: 16
      cycles: {division: 8, simple: 1, transcendental: 20}
  load:
    copy:
      - from: hbm
        to: vmem
        rate: 1638GB/s
  mxu:
    latency: 256
    matrix:
      rows: 256
      cols: 256
      dataflow: ws
      load_cycles: 24
      fill_cycles: 0
      load_overlaps: false
      stream_width: 4
      schedule: {m: 1024, preload_a: 96MiB, preload_b: 96MiB}
      a: vmem
      b: vmem
      acc: vmem
      types:
        - a: bf16
          b: bf16
        - a: i8
          b: i8
          row_packing: 2
  store:
    copy:
      - from: vmem
        to: hbm
        rate: 1638GB/s
        converts: true
  vpu:
    vector:
      memory: vmem
      lanes: 1024
      types: [f32, bf16, i32, bool]
      cycles: {division: 1, simple: 0.25, transcendental: 1}
      converts: [f16, i8, u8, i4]
      simt: {rate: 256B/cycle, line: 512B}
      programmable: true
