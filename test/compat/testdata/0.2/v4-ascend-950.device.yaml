format_version: 4
name: ascend-950
description: Ascend 950PR, 32 cube and 64 vector cores with direct paths and SIMT
validation:
  summary: not fitted, but it follows ascend-a2; median error 2.9% on two MXFP8 products
  error_percent: 2.9
clock_mhz: 1650
launch_cycles: 21800
call_cycles: 825
token_latency: 10
tokens_per_pair: 8
static_watts: 150
global_memory: hbm
memories:
  hbm:
    size: 128GiB
    bandwidth: 1600GB/s
    latency: 300
    write_latency: 0
    burst: 128B
    cache: {size: 128MiB, bandwidth: 10600GB/s, latency: 200, pj_per_byte: 10}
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
    count: 32
    memories:
      l0a:
        size: 64KiB
        align: 512B
        fractal: {order: nz, lines: 16, line_bytes: 32B}
        pj_per_byte: 0.3
      l0a_mx:
        size: 4KiB
        align: 32B
        lifetime: call
        pj_per_byte: 0.3
      l0b:
        size: 64KiB
        align: 512B
        fractal: {order: zn, lines: 16, line_bytes: 32B}
        pj_per_byte: 0.3
      l0b_mx:
        size: 4KiB
        align: 32B
        lifetime: call
        pj_per_byte: 0.3
      l0c:
        size: 256KiB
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
          a_scales: l0a_mx
          b_scales: l0b_mx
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
              row_packing: 0.0625
            - a: e4m3
              b: e4m3
              mx_block: 32
              row_packing: 2
            - a: e4m3
              b: e5m2
              mx_block: 32
              row_packing: 2
            - a: e5m2
              b: e4m3
              mx_block: 32
              row_packing: 2
            - a: e5m2
              b: e5m2
              mx_block: 32
              row_packing: 2
            - a: e2m1
              b: e2m1
              mx_block: 32
              row_packing: 4
      fix:
        startup: 10
        copy:
          - from: l0c
            to: hbm
            rate: 100B/cycle
            converts: true
          - from: l0c
            to: l1
            rate: 128B/cycle
            converts: true
          - from: l0c
            to: ub
            rate: 256B/cycle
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
            rate: 256B/cycle
          - from: l1
            to: l0a_mx
            rate: 256B/cycle
          - from: l1
            to: l0b_mx
            rate: 256B/cycle
          - from: l1
            to: ub
            rate: 128B/cycle
      mte2:
        startup: 10
        copy:
          - from: hbm
            to: l1
            rate: 100B/cycle
            line_buffer: true
    groups:
      vec:
        count: 2
        token_latency: 50
        tokens: 14
        memories:
          ub:
            size: 248KiB
            align: 32B
            pj_per_byte: 0.6
        units:
          mte3:
            startup: 10
            copy:
              - from: ub
                to: hbm
                rate: 50B/cycle
              - from: ub
                to: l1
                rate: 128B/cycle
          vec_mte2:
            startup: 10
            copy:
              - from: hbm
                to: ub
                rate: 50B/cycle
          vector:
            startup: 35
            pj_per_op: 1
            vector:
              memory: ub
              lanes: 64
              types: [f32, f16, bf16, i32, i8, bool]
              cycles: {Exp: 2, Log: 2, Lookup: 2, division: 4, simple: 0.5, transcendental: 4}
              converts: [i4, u8, i64, e4m3, e5m2, e2m1, e8m0]
              lane_bits: 32
              access_cycles: 1
              simt: {rate: 50B/cycle, line: 128B}
              programmable: true
