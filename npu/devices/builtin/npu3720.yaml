# Intel's NPU in Meteor Lake. Each of two tiles has a fixed-function DPU, two programmable ACT-SHAVE cores and a scratchpad, CMX.
# The SHAVEs' cycles, at 975 MHz, are written here as 4/3 of the DPU's.
# Not modelled: sparsity, the DPU's limits on kernels, strides and sizes, CMX's banks, and the number of barriers. See docs/npu3720.md.
#
# [sourced 1] https://github.com/hsfzxjy/npunlock
# [sourced 2] https://github.com/openvinotoolkit/npu_compiler (NPU37XX)
# [sourced 3] https://github.com/intel/npu-nn-cost-model (VPU 2.7)
format_version: 5
name: npu3720
description: Intel NPU3720, two tiles of a DPU and two ACT-SHAVE cores
validation:
  summary: 5 parameters calibrated on single transfers and tasks; on five times of networks, which the fits did not see, the error is 9.0% at the median and 31.7% at worst; two traced products took 2 and 3.5 times as long
  error_percent: 9.0
  error_90_percent: 31.7
clock_mhz: 1300                       # [sourced 3] the DPU's
launch_cycles: 65000                  # [assumed] 50 us through the driver
token_latency: 21                     # [assumed] a barrier takes as long as an access to CMX
static_watts: 1                       # [assumed]
global_memory: dram
stock_type: f16                       # [sourced 1]

memories:
  dram:
    size: 16GiB                       # [assumed] the host's memory
    bandwidth: 30.1GB/s               # [calibrated] on single transfers, where 3's model has 27; that the engines share it is assumed
    latency: 873                      # [calibrated] likewise
    write_latency: 284                # [calibrated] likewise
    burst: 64B                        # [assumed] a line of the host's cache
    pj_per_byte: 40                   # [assumed] LPDDR5

units:
  cpu:
    startup: 65000                    # [assumed] as for a launch
    pj_per_op: 70                     # [assumed]
    host: {rate: 20GB/s, macs_per_cycle: 32, ops_per_cycle: 16, cycles: {simple: 1, division: 8, transcendental: 20}}  # [assumed] one core with AVX2, at twice this clock

groups:
  tile:
    count: 2                          # [sourced 2]
    memories:
      cmx:
        size: 1982464                 # [sourced 2] what tensors may use of 2 MiB
        latency: 21                   # [derived] 16 of its own cycles, from 3
        multicast: 31.2GB/s           # [sourced 3] a tile can write its results to both; that it does so at a DMA engine's rate is assumed
        lifetime: run                 # [assumed] each run loads its weights
        align: 64B                    # [assumed]
        pj_per_byte: 1                # [assumed]
    units:
      # A tile's DMA engine is a queue for each direction.
      dma_in: {copy: [{from: dram, to: cmx, rate: 31.2GB/s, line_buffer: true}]}  # [derived] 32 B at 975 MHz, from 3; the DPU cuts windows from CMX
      dma_out: {copy: [{from: cmx, to: dram, rate: 31.2GB/s}]}  # [derived] the same
      dpu:
        startup: 100                  # [assumed] to read a task's descriptor
        pj_per_op: 0.5                # [assumed]
        pj_per_cycle: 0.04            # [assumed] the clock of two operands, as in the process 7nm
        matrix:
          rows: 16                    # [sourced 2] channels are padded to 16
          cols: 16                    # [sourced 2]
          stream_width: 8             # [derived] 2,048 INT8 MACs in a cycle, from 3
          pixels: [4, 4]              # [assumed] the times of the tasks in 3 agree with such patches
          schedule: {dense: true}     # [sourced 3] a depthwise convolution is a kind of task
          dataflow: ws                # [assumed] with no load or fill, each costs the same
          load_overlaps: true         # [assumed]
          load_cycles: 0              # [assumed]
          fill_cycles: 0              # [assumed] see startup
          a: cmx
          b: cmx
          acc: cmx
          types:
            - {a: f16, b: f16, row_packing: 0.5}  # [sourced 3] half the rate
            - {a: i8, b: i8}          # [sourced 3]
            - {a: i8, b: i4}          # [assumed] at the same rate; 2 tests convolutions with 4-bit weights on it
      # The DPU's own kinds of task for depthwise convolutions and max pools. CMX's ports bound them: 128 B in each of its cycles.
      dpu_windows:
        startup: 1510                 # [calibrated] on single tasks: to set up, and fill the pipeline
        pj_per_op: 0.5                # [assumed]
        vector: {memory: cmx, lanes: 128, types: [i32, i8], cycles: {Dot: 1.33, ReduceMax: 1.33, ReduceSum: 1.33}}  # [derived] from 3; that a pool runs as fast is assumed
      dpu_windows_f16:
        startup: 1110                 # [calibrated] likewise
        pj_per_op: 0.5                # [assumed]
        vector: {memory: cmx, lanes: 64, types: [f16, f32], cycles: {Dot: 1.33, ReduceMax: 1.33}}  # [derived] the same
      ppe:
        pj_per_op: 0.5                # [assumed]
        vector:
          memory: cmx
          lanes: 64                   # [sourced 3] the DPU's post-processing
          post_processing: true       # [sourced 2]
          pipelined: true             # [derived] the convolutions in 3 lose no time to it
          access_cycles: 0.44         # [derived] an add reads its two operands through those ports
          max_post_steps: 8           # [assumed] enough for scales, a bias, an activation and a conversion
          types: [f16, f32, i32, i8]  # [assumed] sums stay wide until they are scaled
          cycles: {Add: 1, Sub: 1, Mul: 1, Max: 1, Min: 1, Relu: 1, Cast: 1, Quantize: 1, QuantizeLinear: 1, Requantize: 1, Saturate: 1}  # [assumed]
          requantization: double      # [assumed] the rounding; 2 gives each channel a bias, a multiplier and a shift
    groups:
      act:
        count: 2                      # [sourced 2]
        units:
          shave:
            startup: 3250             # [derived] 2,300 + 140 of its own cycles, from 3
            pj_per_op: 3              # [assumed]
            vector:
              memory: cmx
              lanes: 8                # [sourced 2] FP16 in 128 bits
              lane_bits: 16           # [sourced 2] so FP32 takes twice as long
              types: [f16, f32, i32, i8, bool]  # [assumed] stock kernels may be wider inside
              converts: [bf16, u8, i4, i64]  # [assumed]
              prebuilt: true          # [sourced 1]
              carriers:
                - {name: Abs, op: Abs, in: [f16], out: f16}  # [sourced 1]
                - {name: Abs, op: Abs, in: [f32], out: f32}  # [sourced 1]
                - {name: Convert, op: Cast, in: [f32], out: f16}  # [sourced 1]
                - {name: Convert, op: Cast, in: [f16], out: f32}  # [sourced 1]
                - {name: Maximum, op: Max, in: [f16, f16], out: f16}  # [sourced 1]
                - {name: FakeQuantize, op: Max, in: [f16, f16, f16, f16, f16], out: f16}  # [sourced 1] that it is tiled as a chain of Max is assumed
                - {name: Maximum, op: Max, in: [f16, f16], out: f16, broadcast: row}  # [sourced 1] at 4x8; other sizes are assumed
                - {name: Maximum, op: Max, in: [f16, f16], out: f16, broadcast: scalar}  # [sourced 1]
                - {name: Subtract, op: Sub, in: [f32, f32], out: f32}  # [sourced 1] that of its Mamba
                - {name: Subtract, op: Sub, in: [f32, f32], out: f32, broadcast: row}  # [sourced 1] at 4x8; other sizes are assumed
                - {name: Maximum, op: Max, in: [f32, f32], out: f32, broadcast: scalar}  # [sourced 1]
              cycles: {simple: 3.56, Cast: 1.78, Sigmoid: 3.56, Tanh: 3.56, Silu: 5.93, Gelu: 17.8, GeluTanh: 17.8, Exp: 3.56, division: 10.7, transcendental: 17.8}  # [derived] from 3, at 3, 1.8 and 0.6 elements a cycle; Cast, at 3 from FP32, and the last three [assumed]
              programmable: true      # [sourced 1]
              kernel_rates: {lanes: 1, cycles: {simple: 1.33, division: 10.7, transcendental: 40}}  # [assumed] scalar code, at 1, 8 and 30 of its own cycles
