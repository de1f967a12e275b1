# A plain systolic array, as SCALE-Sim models it, with what it takes to run a
# whole network: a clock, DMA, a vector unit and a host. No such chip exists.
#
# [sourced 1] SCALE-Sim 3.0.0's example: https://github.com/scalesim-project/SCALE-Sim
# [sourced 2] Horowitz, "Computing's Energy Problem", ISSCC 2014 (45 nm)
format_version: 5
name: systolic
description: A 32x32 weight-stationary array with three SRAMs, after SCALE-Sim
validation:
  summary: no such chip exists, so nothing is measured; the array's cost rule equals SCALE-Sim's
clock_mhz: 1000                 # [assumed]
launch_cycles: 0                # [assumed] SCALE-Sim has none
token_latency: 1                # [assumed]
static_watts: 0                 # [assumed] nothing but the chip below
global_memory: dram

chip:                           # an ASIC at 45 nm, of any size
  control: {mm2: 0.1}           # [assumed] with the DMA engines
  watts_each: {mm2: 0.02}       # [assumed] leakage

memories:
  dram:
    size: 16GiB                 # [assumed]
    bandwidth: 192B/cycle       # [derived] the three ports below never contend, as in 1
    latency: 100                # [assumed] 100 ns
    burst: 32B                  # [assumed]
    pj_per_byte: 162            # [derived] 1,300 pJ for 64 bits, from 2
  ifmap:
    size: 64KiB                 # [sourced 1]
    pj_per_byte: 2.5            # [derived] 20 pJ for 64 bits of a 32 KB SRAM, from 2
    pj_at_size: 32KiB           # [sourced 2] its 8 KB, 32 KB and 1 MB figures follow a square root
    block: {size: 1KiB, area: {mm2: 0.006}}  # [assumed] 0.35 µm² a bit, and as much again around it
  filter:
    size: 64KiB                 # [sourced 1]
    pj_per_byte: 2.5            # [derived] as ifmap
    pj_at_size: 32KiB           # [sourced 2]
    block: {size: 1KiB, area: {mm2: 0.006}}  # [assumed] as ifmap
  ofmap:
    size: 256KiB                # [derived] the 64 Ki words of 1; a sum takes 4 bytes here
    pj_per_byte: 2.5            # [derived] as ifmap
    pj_at_size: 32KiB           # [sourced 2]
    block: {size: 1KiB, area: {mm2: 0.006}}  # [assumed] as ifmap

units:
  load_ifmap:
    copy:                       # it also brings the vector unit's operands
      - {from: dram, to: ifmap, rate: 64B/cycle, row_cycles: 0.5, index_cycles: 1}  # [assumed] an index in each cycle
      - {from: dram, to: ofmap, rate: 64B/cycle, row_cycles: 0.5, index_cycles: 1}  # [assumed]
      - {from: ofmap, to: ifmap, rate: 64B/cycle}                   # [assumed] for activations that stay on chip
  load_filter:
    copy:
      - {from: dram, to: filter, rate: 64B/cycle, row_cycles: 0.5, index_cycles: 1}  # [assumed]
  store_ofmap:
    copy:
      - {from: ofmap, to: dram, rate: 64B/cycle, row_cycles: 0.5, index_cycles: 1, atomic: [i8, i16, i32, f16, bf16, f32]}  # [assumed] with an adder at the memory
  move_ofmap:
    copy:
      - {from: ofmap, to: ofmap, rate: 64B/cycle}                   # [assumed] likewise
  array:
    pj_per_op: 0.3              # [derived] an INT8 product and a 32-bit sum, from 2; used for every type
    area: {mm2: 0.001}          # [assumed] that MAC with its registers; floats would need more
    matrix:
      rows: 32                  # [sourced 1]
      cols: 32                  # [sourced 1]
      dataflow: ws              # [sourced 1] ws, is or os
      switchable: true          # [assumed] so that a pin can try the others
      load_overlaps: false      # [sourced 1] folds never overlap
      a: ifmap
      b: filter
      acc: ofmap
      types:                    # one MAC a cell a cycle, whatever the type
        - {a: i8, b: i8}        # [sourced 1] its words are bytes
        - {a: i8, b: i4}        # [assumed]
        - {a: f32, b: f32}      # [assumed]
        - {a: f16, b: f16}      # [assumed]
        - {a: bf16, b: bf16}    # [assumed]
  vector:
    startup: 4                  # [assumed]
    pj_per_op: 0.9              # [sourced 2] an FP32 add
    area: {mm2: 0.015}          # [assumed] an FP32 adder and multiplier
    vector:
      memory: ofmap
      lanes: 32                 # [assumed] one for each column
      types: [f32, f16, bf16, i32, i8, bool]                # [assumed]
      converts: [i4]            # [assumed] it widens the weights of W4A16
      cycles: {simple: 1, division: 4, transcendental: 4}   # [assumed]
      programmable: true        # [assumed] so that users' kernels have a home
  host:
    startup: 1000               # [assumed] 1 us to hand work over
    pj_per_op: 70               # [assumed] an instruction of a small CPU
    host:
      rate: 8GB/s               # [assumed]
      macs_per_cycle: 4         # [assumed] one 128-bit FP32 pipe
      ops_per_cycle: 4          # [assumed] the same
      cycles: {simple: 1, division: 8, transcendental: 20}  # [assumed]
