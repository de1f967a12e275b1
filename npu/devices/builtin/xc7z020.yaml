# An INT8 array in the fabric of a Zynq XC7Z020 (ZedBoard, PYNQ-Z2). The part's
# figures are published; the design on it is ours, and is not checked on a board.
#
# [sourced 1] AMD DS190, the Zynq-7000 data sheet
# [sourced 2] AMD UG585, "Theoretical Bandwidth" and "DDR Efficiency"
# [sourced 3] Horowitz, "Computing's Energy Problem", ISSCC 2014 (45 nm)
format_version: 1
name: xc7z020
description: An 8x8 INT8 array in the fabric of a Zynq XC7Z020
clock_mhz: 100                  # [assumed] a common fabric clock; the ARM runs at 667
launch_cycles: 100              # [assumed] 1 us of register writes
token_latency: 1                # [assumed]
static_watts: 1.5               # [assumed] the idle board
global_memory: ddr

# 112 of the part's 140 BRAM blocks [sourced 1], at 4 KiB each.
memories:
  ddr:
    size: 512MiB                # [assumed] the usual board's
    bandwidth: 3.2GB/s          # [derived] 75% of 4.26 GB/s, from 2
    latency: 40                 # [assumed]
    burst: 32B                  # [derived] eight beats of the 32-bit DDR3, from 2
    pj_per_byte: 162            # [derived] 1,300 pJ for 64 bits, from 3
  activations:
    size: 128KiB                # [assumed]
    pj_per_byte: 1.25           # [assumed] an access touches one small block: 10 pJ for 64 bits, from 3
  weights:
    size: 192KiB                # [assumed]
    pj_per_byte: 1.25           # [assumed] as activations
  scratch:
    size: 128KiB                # [assumed]
    pj_per_byte: 1.25           # [assumed] as activations

units:
  hp0_read:
    startup: 4                  # [assumed] reading a descriptor
    copy:
      - {from: ddr, to: activations, rate: 8B/cycle, row_cycles: 1}  # [derived] a 64-bit port, from 1; row cost [assumed]
  hp1_read:
    startup: 4                  # [assumed]
    copy:
      - {from: ddr, to: weights, rate: 8B/cycle, row_cycles: 1}      # [derived] as hp0_read
  hp2_read:
    startup: 4                  # [assumed]
    copy:
      - {from: ddr, to: scratch, rate: 8B/cycle, row_cycles: 1}      # [derived] as hp0_read
  hp2_write:
    startup: 4                  # [assumed]
    copy:
      - {from: scratch, to: ddr, rate: 8B/cycle, row_cycles: 1}      # [derived] as hp0_read
  array:
    pj_per_op: 3                # [assumed] ten times an ASIC's INT8 MAC, from 3
    matrix:
      rows: 8                   # [assumed] 64 of the part's 220 DSPs
      cols: 8                   # [assumed]
      dataflow: ws              # [assumed]
      load_overlaps: false      # [assumed]
      a: activations
      b: weights
      acc: scratch
      types:
        - {a: i8, b: i8}        # [assumed] 4-bit weights are stored as bytes
  vector:
    startup: 8                  # [assumed]
    pj_per_op: 9                # [assumed] ten times an ASIC's FP32 add, from 3
    vector:
      memory: scratch
      lanes: 8                  # [assumed] 40 DSPs
      types: [f32, i32, i8, bool]         # [assumed]
      cycles: {simple: 1, division: 4}    # [assumed] it has no exp or erf
  arm:
    startup: 200                # [assumed] 2 us for an interrupt and cache upkeep
    pj_per_op: 70               # [assumed] an instruction of a small CPU
    host:
      rate: 1GB/s               # [assumed] one Cortex-A9
      macs_per_cycle: 6.67      # [assumed] one for each of its own cycles
      ops_per_cycle: 6.67       # [assumed] the same
      cycles: {simple: 1, division: 15, transcendental: 40}  # [assumed]
