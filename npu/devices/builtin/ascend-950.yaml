# Huawei's Ascend 950PR, with 32 cores. An AI core is a cube core and two vector
# cores, which pass tiles to each other directly.
# Not modelled: HiF8 and HF32 products, the bias table, and register spills.
#
# [sourced 1] https://github.com/Ascend/AscendNPU-IR (docs, NPUTargetSpec.td)
# [sourced 2] https://github.com/hicann/asc-devkit (architecture and cube rates)
# [sourced 3] CANN's npu-arch-guide.md, in https://github.com/ascend-ai-coding/awesome-ascend-skills
# [sourced 4] https://github.com/hw-native-sys/pto-isa (cost model)
# [sourced 5] CANN's platform files and bandwidth runs, second-hand
format_version: 5
name: ascend-950
description: Ascend 950PR, 32 cube and 64 vector cores with direct paths and SIMT
validation:
  summary: not fitted, but it follows ascend-a2; median error 2.9% on two MXFP8 products
  error_percent: 2.9
clock_mhz: 1650                       # [sourced 3]
launch_cycles: 21800                  # [assumed] 13 us with all start-up, as calibrated on A2; one 950 has a floor of 4 us
call_cycles: 825                      # [assumed] 0.5 us from one queued kernel to the next
token_latency: 10                     # [assumed]
tokens_per_pair: 8                    # [sourced 1] flags
static_watts: 150                     # [assumed] a quarter of the 600 W in the press
global_memory: hbm

memories:
  hbm:
    size: 128GiB                      # [sourced 3]
    bandwidth: 1.6TB/s                # [sourced 3] which calls it unofficial
    latency: 300                      # [assumed] as on A2
    write_latency: 0                  # [assumed] as calibrated on A2
    burst: 128B                       # [assumed] a line of the cache
    pj_per_byte: 32                   # [assumed] 4 pJ a bit, as is usual for HBM2
    cache:
      size: 128MiB                    # [sourced 3] L2
      latency: 200                    # [assumed] as on A2
      bandwidth: 10.6TB/s             # [derived] all cube cores reading and writing, from 5, as calibration found on A2
      pj_per_byte: 10                 # [assumed] a large SRAM and the way to it

units:
  ai_cpu:
    startup: 18000                    # [assumed] 11 us to hand work over
    pj_per_op: 70                     # [assumed] an instruction of a small CPU
    host:
      rate: 50GB/s                    # [assumed]
      macs_per_cycle: 16              # [assumed] four cores of four lanes
      ops_per_cycle: 16               # [assumed] the same
      cycles: {simple: 1, division: 8, transcendental: 20}  # [assumed]

groups:
  core:
    count: 32                         # [sourced 1]
    memories:
      l1:
        size: 512KiB                  # [sourced 1]
        align: 32B                    # [sourced 1]
        fractal: {order: nz, lines: 16, line_bytes: 32}  # [sourced 2]
        pj_per_byte: 1                # [assumed]
      l0a:
        size: 64KiB                   # [sourced 1]
        align: 512B                   # [sourced 1]
        fractal: {order: nz, lines: 16, line_bytes: 32}  # [sourced 2]
        pj_per_byte: 0.3              # [assumed]
      l0b:
        size: 64KiB                   # [sourced 1]
        align: 512B                   # [sourced 1]
        fractal: {order: zn, lines: 16, line_bytes: 32}  # [sourced 2]
        pj_per_byte: 0.3              # [assumed]
      l0a_mx:
        size: 4KiB                    # [sourced 2] a sixteenth of L0A, for its MX scales
        lifetime: call                # [assumed] as L0A itself
        align: 32B                    # [sourced 2]
        pj_per_byte: 0.3              # [assumed]
      l0b_mx:
        size: 4KiB                    # [sourced 2] likewise
        lifetime: call                # [assumed]
        align: 32B                    # [sourced 2]
        pj_per_byte: 0.3              # [assumed]
      l0c:
        size: 256KiB                  # [sourced 1]
        align: 512B                   # [sourced 1]
        fractal: {order: nz, lines: 16, line_bytes: 64}  # [sourced 2]
        pj_per_byte: 0.3              # [assumed]
    units:
      mte2:
        startup: 10                   # [assumed] issue
        copy:
          - {from: hbm, to: l1, rate: 100B/cycle, line_buffer: true, index_cycles: 10}  # [sourced 5] the rate; windows are cut from L1 [sourced 2]; the scalar unit issues a copy for each index, as in startup [assumed]
      mte1:
        startup: 10                   # [assumed] issue
        copy:
          - {from: l1, to: l0a, rate: 256B/cycle}  # [sourced 2]
          - {from: l1, to: l0b, rate: 256B/cycle}  # [sourced 2]
          - {from: l1, to: l0a_mx, rate: 256B/cycle}  # [assumed] as to L0A
          - {from: l1, to: l0b_mx, rate: 256B/cycle}  # [assumed] as to L0B
          - {from: l1, to: ub, rate: 128B/cycle}  # [sourced 2]
      fix:
        startup: 10                   # [assumed] issue
        copy:
          - {from: l0c, to: hbm, rate: 100B/cycle, converts: true, atomic: [i8, i16, i32, f16, bf16, f32]}  # [assumed] the write rate of L2 in 5; SetAtomicAdd, Max and Min [sourced 2], in the types of A2 [assumed]
          - {from: l0c, to: l1, rate: 128B/cycle, converts: true}  # [sourced 2]
          - {from: l0c, to: ub, rate: 256B/cycle, converts: true}  # [derived] 128 to each vector core, from 2
      # FixPipe turns INT32 sums into INT8 on their way out of L0C, with a bias and a scale for each channel.
      fixpipe:
        pj_per_op: 0.5                # [assumed]
        vector:
          memory: l0c                 # [sourced 2]
          parameters: l1              # [sourced 2] by way of two small buffers
          post_processing: true       # [sourced 2]
          requantization: double      # [assumed] its scales are short floats, for which fixed point stands in
          lanes: 64                   # [assumed] it reads 256 B of L0C in a cycle
          types: [i32]                # [assumed] its bias and ReLU for floats are not modelled
          converts: [i8]              # [sourced 2]
          access_cycles: 0.5          # [derived] a sum comes in and a result goes out in each cycle
          cycles: {Add: 0.2, Requantize: 0.2, Max: 0.2, Min: 0.2, Saturate: 0.2}  # [derived] five stages that work side by side
      cube:
        startup: 6                    # [sourced 4]
        pj_per_op: 0.8                # [assumed]
        pj_per_cycle: 0.08            # [assumed] the clock of two operands, as in the process 7nm
        matrix:
          rows: 16                    # [sourced 2] a 16x16x16 block in each cycle
          cols: 16                    # [sourced 2]
          stream_width: 16            # [sourced 2]
          dataflow: ws                # [derived] with no load or fill, each costs the same
          load_overlaps: true         # [derived] operands come from L0 at full rate
          load_cycles: 0              # [derived] the same
          fill_cycles: 0              # [derived] see startup
          a: l0a
          b: l0b
          acc: l0c
          a_scales: l0a_mx
          b_scales: l0b_mx
          types:
            - {a: f16, b: f16}        # [sourced 2]
            - {a: bf16, b: bf16}      # [sourced 2]
            - {a: i8, b: i8, row_packing: 2}  # [sourced 2]
            - {a: f32, b: f32, row_packing: 0.0625}  # [sourced 2]
            - {a: e4m3, b: e4m3, row_packing: 2, mx_block: 32}  # [sourced 2]
            - {a: e4m3, b: e5m2, row_packing: 2, mx_block: 32}  # [sourced 2]
            - {a: e5m2, b: e4m3, row_packing: 2, mx_block: 32}  # [sourced 2]
            - {a: e5m2, b: e5m2, row_packing: 2, mx_block: 32}  # [sourced 2]
            - {a: e2m1, b: e2m1, row_packing: 4, mx_block: 32}  # [sourced 2]
    groups:
      vec:
        count: 2                      # [sourced 1]
        token_latency: 50             # [assumed] the signal stays in the core
        tokens: 14                    # [sourced 1] 16, less two for barriers
        memories:
          ub:
            size: 248KiB              # [sourced 1]
            align: 32B                # [sourced 1]
            pj_per_byte: 0.6          # [assumed]
        units:
          vec_mte2:
            startup: 10               # [assumed] issue
            copy:
              - {from: hbm, to: ub, rate: 50B/cycle, index_cycles: 10}  # [assumed] indices as for mte2; the rate half a cube core's
          mte3:
            startup: 10               # [assumed] issue
            copy:
              - {from: ub, to: hbm, rate: 50B/cycle, index_cycles: 10, atomic: [i8, i16, i32, f16, bf16, f32]}  # [assumed] as vec_mte2; SetAtomicAdd, Max and Min [sourced 2], in the types of A2 [assumed]
              - {from: ub, to: l1, rate: 128B/cycle}  # [sourced 2]
          vector:
            startup: 35               # [sourced 4] 23 to enter a function and 12 to drain
            pj_per_op: 1              # [assumed]
            vector:
              memory: ub
              lanes: 64               # [sourced 1] 256 B in each step
              lane_bits: 32           # [sourced 1]
              types: [f32, f16, bf16, i32, i8, bool]  # [assumed]
              converts: [i4, u8, i64, e4m3, e5m2, e2m1, e8m0]  # [assumed]
              access_cycles: 1        # [assumed] as the one store port of 4
              programmable: true      # [derived] users write its kernels in Ascend C
              cycles: {simple: 0.5, Exp: 2, Log: 2, Exp2: 2.5, Log2: 2.5, Lookup: 2, division: 4, transcendental: 4}  # [derived] two arithmetic ports, from 4; the others [assumed] as on A2, but in registers
              simt: {rate: 50B/cycle, line: 128B}  # [sourced 2] the line; the rate [assumed] as vec_mte2
