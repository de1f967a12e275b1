# Huawei's Ascend 910B2. An AI core is a cube core and two vector cores, which
# can pass tiles to each other only through global memory.
# Not modelled: INT4 and HF32 products, the bias table, and that
# a wait for another core stalls all pipes.
#
# [sourced 1] https://github.com/Ascend/AscendNPU-IR (docs, NPUTargetSpec.td)
# [sourced 2] https://github.com/hicann/asc-devkit (architecture and cube rates)
# [sourced 3] CANN's npu-arch-guide.md, in https://github.com/ascend-ai-coding/awesome-ascend-skills
# [sourced 4] https://github.com/hw-native-sys/pto-isa (cost model)
# [sourced 5] CANN's platform files and bandwidth runs, second-hand
# [sourced 6] an operator's notes, second-hand: 2023-10-25-gpu-data-sheets.md in https://github.com/ArthurChiao/arthurchiao.github.io
format_version: 6
name: ascend-a2
description: Ascend 910B2, 24 cube and 48 vector cores that meet in global memory
validation:
  summary: 3 parameters calibrated on 10 measured times; cross-validated median error 4.1% on matmul, 6.2% on conv, 12.1% on attention
  error_percent: 6.2
  error_90_percent: 14.7
clock_mhz: 1800                       # [sourced 3]
launch_cycles: 24200                  # [calibrated] with all start-up, on the ten kernels of examples/measured
call_cycles: 900                      # [assumed] 0.5 us from one queued kernel to the next
token_latency: 10                     # [assumed]
tokens_per_pair: 8                    # [sourced 1] flags
static_watts: 100                     # [assumed] a quarter of the 400 W in the press
global_memory: hbm

links:
  - name: hccs
    topology: full                    # [sourced 6] each chip of a server is wired to the other seven
    count: 8                          # [sourced 6]
    rate: 28GB/s                      # [sourced 6] 56GB/s both ways
    latency: 9000                     # [assumed] 5 us, with the signals that start and end a transfer; none is published
    pj_per_byte: 80                   # [assumed] 10 pJ a bit, as is usual for a serial link on a board
  - name: ethernet
    topology: switch                  # [assumed] between servers
    count: 64                         # [assumed]
    rate: 25GB/s                      # [assumed] a 200 Gb/s port for each chip
    latency: 18000                    # [assumed] 10 us
    pj_per_byte: 320                  # [assumed] 40 pJ a bit, for optics at both ends and the switch

memories:
  hbm:
    size: 64GiB                       # [sourced 3]
    bandwidth: 1340GB/s               # [calibrated] sustained, on those kernels; the peak in 3 is 1.6TB/s
    latency: 300                      # [assumed] beyond a hit's; none is published
    write_latency: 0                  # [calibrated] by hand: a write holds no buffer, as L0C's unit flags in 2 ensure; a signal between cores has its own latency
    burst: 128B                       # [assumed] a line of the cache
    pj_per_byte: 32                   # [assumed] 4 pJ a bit, as is usual for HBM2
    cache:
      size: 192MiB                    # [sourced 3] L2
      latency: 200                    # [assumed] 110 ns
      bandwidth: 7730GB/s             # [calibrated] reads and writes together, on those kernels; from 5, at most 8470GB/s
      pj_per_byte: 10                 # [assumed] a large SRAM and the way to it

units:
  ai_cpu:
    startup: 18000                    # [assumed] 10 us to hand work over
    pj_per_op: 70                     # [assumed] an instruction of a small CPU
    host:
      rate: 50GB/s                    # [assumed]
      macs_per_cycle: 16              # [assumed] four cores of four lanes
      ops_per_cycle: 16               # [assumed] the same
      cycles: {simple: 1, division: 8, transcendental: 20}  # [assumed]

groups:
  core:
    count: 24                         # [sourced 1]
    memories:
      l1:
        size: 512KiB                  # [sourced 1]
        align: 32B                    # [sourced 1]
        fractal: {order: nz, lines: 16, line_bytes: 32}  # [sourced 2]
        pj_per_byte: 1                # [assumed]
      l0a:
        size: 64KiB                   # [sourced 1]
        align: 512B                   # [sourced 1]
        fractal: {order: zz, lines: 16, line_bytes: 32}  # [sourced 2]
        pj_per_byte: 0.3              # [assumed]
      l0b:
        size: 64KiB                   # [sourced 1]
        align: 512B                   # [sourced 1]
        fractal: {order: zn, lines: 16, line_bytes: 32}  # [sourced 2]
        pj_per_byte: 0.3              # [assumed]
      l0c:
        size: 128KiB                  # [sourced 1]
        align: 512B                   # [sourced 1]
        fractal: {order: nz, lines: 16, line_bytes: 64}  # [sourced 2]
        pj_per_byte: 0.3              # [assumed]
    units:
      mte2:
        startup: 10                   # [assumed] issue
        copy:
          - {from: hbm, to: l1, rate: 110B/cycle, line_buffer: true, index_cycles: 10}  # [sourced 5] the rate; windows are cut from L1 [sourced 2]; the scalar unit issues a copy for each index, as in startup [assumed]
      mte1:
        startup: 10                   # [assumed] issue
        copy:
          - {from: l1, to: l0a, rate: 256B/cycle}  # [sourced 2]
          - {from: l1, to: l0b, rate: 128B/cycle}  # [sourced 2]
      fix:
        startup: 10                   # [assumed] issue
        copy:
          - {from: l0c, to: hbm, rate: 86B/cycle, converts: true, atomic: [i8, i16, i32, f16, bf16, f32]}  # [assumed] the write rate of L2 in 5; SetAtomicAdd, Max and Min [sourced 2]
          - {from: l0c, to: l1, rate: 128B/cycle, converts: true}  # [sourced 2]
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
          types:
            - {a: f16, b: f16}        # [sourced 2]
            - {a: bf16, b: bf16}      # [sourced 2]
            - {a: i8, b: i8, row_packing: 2}  # [sourced 2]
            - {a: f32, b: f32, row_packing: 0.25}  # [sourced 2]
    groups:
      vec:
        count: 2                      # [sourced 1]
        token_latency: 200            # [assumed] the signal leaves the core
        tokens: 14                    # [sourced 1] 16, less two for barriers
        memories:
          ub:
            size: 192KiB              # [sourced 1]
            align: 32B                # [sourced 1]
            pj_per_byte: 0.6          # [assumed]
        units:
          vec_mte2:
            startup: 10               # [assumed] issue
            copy:
              - {from: hbm, to: ub, rate: 59B/cycle, index_cycles: 10}  # [derived] from 4; indices [assumed] as for mte2
          mte3:
            startup: 10               # [assumed] issue
            copy:
              - {from: ub, to: hbm, rate: 64B/cycle, index_cycles: 10, atomic: [i8, i16, i32, f16, bf16, f32]}  # [sourced 5] the rate; SetAtomicAdd, Max and Min [sourced 2]; indices [assumed] as for mte2
          vector:
            startup: 24               # [sourced 4] 23 to 33, with the barrier before a dependent instruction
            pj_per_op: 1              # [assumed]
            vector:
              memory: ub
              lanes: 64               # [sourced 1] 256 B in each step
              lane_bits: 32           # [sourced 1]
              types: [f32, f16, i32, bool]  # [sourced 3] it has no BF16 arithmetic
              converts: [bf16, i4, i8, u8, i64]  # [assumed]
              unfused: true           # [sourced 3]
              access_cycles: 0.5      # [derived] one operand and the result take a cycle, from 4
              programmable: true      # [derived] users write its kernels in Ascend C
              cycles: {simple: 2, by_scalar: 1, Relu: 1, Abs: 1, Neg: 1, Cast: 1, Saturate: 1, Exp: 2, Log: 2, Exp2: 3, Log2: 3, Lookup: 4, division: 4, transcendental: 8}  # [sourced 4] where named; Exp2 and Log2 [derived], with a product by a scalar; Abs, Neg, Cast and the last [assumed]
