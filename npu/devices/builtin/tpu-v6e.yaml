# One TensorCore of Google's TPU v6e (Trillium), as XLA drives it. Times are the device's, with no dispatch from the host.
# Not modelled: the SparseCores, the scalar unit, and transposes in the cross-lane units.
#
# [sourced 1] https://docs.cloud.google.com/tpu/docs/v6e
# [sourced 2] jax/_src/pallas/mosaic/tpu_info.py, in https://github.com/jax-ml/jax
# [sourced 3] How to Scale Your Model, in https://github.com/jax-ml/scaling-book
format_version: 6
name: tpu-v6e
description: Google TPU v6e, two 256 x 256 MXUs and 128 MiB of VMEM
validation:
  summary: 3 parameters calibrated on 197 measured times; cross-validated median error 3.5% on matmul, 31.8% on attention
  error_percent: 4.1
  error_90_percent: 15.6
clock_mhz: 1750                 # [derived] from the peak of 918 TFLOPS in 1, if each MXU takes two rows in a cycle [assumed]
launch_cycles: 2290             # [calibrated] starting and ending a program
global_memory: hbm
process: 7nm                    # [assumed] for its energy and area; its node is not published

links:
  - name: ici
    topology: ring              # [sourced 3] an axis wraps only at 16
    count: 16                   # [sourced 3]
    dimensions: 2               # [sourced 3]
    rate: 90GB/s                # [sourced 3]
    latency: 1750               # [sourced 3] about 1 us
    pj_per_byte: 80             # [assumed] 10 pJ a bit, as is usual for a serial link

memories:
  hbm:
    size: 32GB                  # [sourced 1]
    bandwidth: 1450GB/s         # [calibrated] sustained; the peak in 1 is 1638GB/s
    latency: 600                # [assumed] 0.35 us
    pj_per_byte: 32             # [assumed] 4 pJ a bit, as is usual for HBM
    burst: 32B                  # [assumed] as is usual for HBM
  vmem:
    size: 128MiB                # [sourced 2]
    lifetime: run               # [assumed] each program has it to itself

units:
  load:
    copy: [{from: hbm, to: vmem, rate: 1638GB/s}]  # [sourced 1]
  store:
    copy: [{from: vmem, to: hbm, rate: 1638GB/s, converts: true}]  # [sourced 1]; results are packed as they are stored [assumed]
  mxu:
    latency: 256                # [assumed] the skew through an array
    matrix:
      rows: 256                 # [sourced 1]
      cols: 256                 # [sourced 1]
      stream_width: 4           # [derived] both MXUs as one
      dataflow: ws              # [assumed]
      load_cycles: 24           # [calibrated] what pushing the next weights takes from streaming rows
      fill_cycles: 0            # [assumed] one fold follows another
      schedule:
        m: 1024                 # [calibrated] by hand: the rows that pass for each push
        preload_a: 96MiB        # [calibrated] by hand: an operand that fits is copied to VMEM first
        preload_b: 96MiB        # [calibrated] the same limit
      a: vmem
      b: vmem
      acc: vmem
      types:
        - {a: bf16, b: bf16}    # [sourced 1]
        - {a: i8, b: i8, row_packing: 2}  # [derived] twice the peak, from 1
  vpu:
    vector:
      memory: vmem
      lanes: 1024               # [sourced 1] 128 lanes of 8 sublanes
      types: [f32, bf16, i32, bool]  # [assumed]
      converts: [f16, i8, u8, i4]    # [assumed]
      simt: {rate: 256B/cycle, line: 512B}  # [assumed] a gather is a DMA for each row
      programmable: true        # [sourced 2] by Pallas
      cycles: {simple: 0.25, division: 1, transcendental: 1}  # [assumed] four ALUs and one function unit in a lane
  cpu:
    startup: 100000             # [assumed] 57 us to hand work over
    host: {rate: 16GB/s, macs_per_cycle: 32, ops_per_cycle: 16, cycles: {simple: 1, division: 8, transcendental: 20}}  # [assumed] over PCIe
