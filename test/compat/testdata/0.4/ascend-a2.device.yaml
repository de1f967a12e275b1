format_version: 6
name: ascend-a2
description: Ascend 910B2, 24 cube and 48 vector cores that meet in global memory
validation:
  summary: 3 parameters calibrated on 10 measured times; cross-validated median error 4.1% on matmul, 6.2% on conv, 12.1% on attention
  error_percent: 6.2
  error_90_percent: 14.7
clock_mhz: 1800
launch_cycles: 24200
call_cycles: 900
token_latency: 10
tokens_per_pair: 8
static_watts: 100
global_memory: hbm
links:
  - name: hccs
    topology: full
    count: 8
    rate: 28GB/s
    latency: 9000
    pj_per_byte: 80
  - name: ethernet
    topology: switch
    count: 64
    rate: 25GB/s
    latency: 18000
    pj_per_byte: 320
memories:
  hbm:
    size: 64GiB
    bandwidth: 1340GB/s
    latency: 300
    write_latency: 0
    burst: 128B
    cache: {size: 192MiB, bandwidth: 7730GB/s, latency: 200, pj_per_byte: 10}
    pj_per_byte: 32
units:
  ai_cpu:
    startup: 18000
    pj_per_op: 70
    host:
      rate: 50GB/s
      macs_per_cycle: 16
      ops_per_cycle: 16
      cycles: {division: 8, simple: 1, transcendental: 20}
groups:
  core:
    count: 24
    memories:
      l0a:
        size: 64KiB
        align: 512B
        fractal: {order: zz, lines: 16, line_bytes: 32B}
        pj_per_byte: 0.3
      l0b:
        size: 64KiB
        align: 512B
        fractal: {order: zn, lines: 16, line_bytes: 32B}
        pj_per_byte: 0.3
      l0c:
        size: 128KiB
        align: 512B
        fractal: {order: nz, lines: 16, line_bytes: 64B}
        pj_per_byte: 0.3
      l1:
        size: 512KiB
        align: 32B
        fractal: {order: nz, lines: 16, line_bytes: 32B}
        pj_per_byte: 1
    units:
      cube:
        startup: 6
        pj_per_op: 0.8
        pj_per_cycle: 0.08
        matrix:
          rows: 16
          cols: 16
          dataflow: ws
          load_cycles: 0
          fill_cycles: 0
          load_overlaps: true
          stream_width: 16
          a: l0a
          b: l0b
          acc: l0c
          types:
            - a: f16
              b: f16
            - a: bf16
              b: bf16
            - a: i8
              b: i8
              row_packing: 2
            - a: f32
              b: f32
              row_packing: 0.25
      fix:
        startup: 10
        copy:
          - from: l0c
            to: hbm
            rate: 86B/cycle
            converts: true
            atomic: [i8, i16, i32, f16, bf16, f32]
          - from: l0c
            to: l1
            rate: 128B/cycle
            converts: true
      fixpipe:
        pj_per_op: 0.5
        vector:
          memory: l0c
          lanes: 64
          types: [i32]
          cycles: {Add: 0.2, Max: 0.2, Min: 0.2, Requantize: 0.2, Saturate: 0.2}
          converts: [i8]
          access_cycles: 0.5
          requantization: double
          post_processing: true
          parameters: l1
      mte1:
        startup: 10
        copy:
          - from: l1
            to: l0a
            rate: 256B/cycle
          - from: l1
            to: l0b
            rate: 128B/cycle
      mte2:
        startup: 10
        copy:
          - from: hbm
            to: l1
            rate: 110B/cycle
            line_buffer: true
            index_cycles: 10
    groups:
      vec:
        count: 2
        token_latency: 200
        tokens: 14
        memories:
          ub:
            size: 192KiB
            align: 32B
            pj_per_byte: 0.6
        units:
          mte3:
            startup: 10
            copy:
              - from: ub
                to: hbm
                rate: 64B/cycle
                index_cycles: 10
                atomic: [i8, i16, i32, f16, bf16, f32]
          vec_mte2:
            startup: 10
            copy:
              - from: hbm
                to: ub
                rate: 59B/cycle
                index_cycles: 10
          vector:
            startup: 24
            pj_per_op: 1
            vector:
              memory: ub
              lanes: 64
              types: [f32, f16, i32, bool]
              cycles: {Abs: 1, Cast: 1, Exp: 2, Exp2: 3, Log: 2, Log2: 3, Lookup: 4, Neg: 1, Relu: 1, Saturate: 1, by_scalar: 1, division: 4, simple: 2, transcendental: 8}
              converts: [bf16, i4, i8, u8, i64]
              lane_bits: 32
              unfused: true
              access_cycles: 0.5
              programmable: true
