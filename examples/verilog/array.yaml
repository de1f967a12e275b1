# The device that array.sv builds: a 4 x 4 INT8 array between a load unit and a store unit. All of its figures are assumed.
# The host does the rest of a network. See docs/vectors.md.
format_version: 4
name: small-array
description: A 4x4 INT8 array, as in array.sv
clock_mhz: 100
global_memory: dram
memories:
  dram: {size: 1MiB}
  left: {size: 512, lifetime: call}
  right: {size: 512, lifetime: call}
  sums: {size: 1KiB, lifetime: call}
units:
  load: {startup: 8, copy: [{from: dram, to: left, rate: 1B/cycle}, {from: dram, to: right, rate: 1B/cycle}]}
  store: {startup: 8, copy: [{from: sums, to: dram, rate: 4B/cycle}]}
  array:
    startup: 8
    matrix: {rows: 4, cols: 4, dataflow: os, a: left, b: right, acc: sums, types: [{a: i8, b: i8}]}
  cpu:
    startup: 100
    host: {rate: 4B/cycle, macs_per_cycle: 1, ops_per_cycle: 1, cycles: {simple: 1, division: 12, transcendental: 40}}
