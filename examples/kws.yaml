# A keyword spotter for a Zynq board: 12 words from 49 frames of 10 MFCCs, in about
# 133 KiB of INT8 weights. The sizes are our own. docs/boards.md takes it through
# every command, and docs/models.md describes the format.
format_version: 1
name: kws
seed: 1                                 # random weights; for trained ones, write `weights: kws.npz`
inputs: {name: mfcc, shape: [1, 1, 49, 10]}
layers:
  - {type: conv2d, name: stem, channels: 64, kernel: [10, 4], stride: 2, padding: same, activation: relu}
  - {type: conv2d, name: conv, channels: 64, kernel: 3, padding: same, activation: relu}
  - {type: depthwise, name: depthwise, kernel: 3, padding: same, activation: relu}
  - {type: conv2d, name: pointwise, channels: 64, kernel: 1, activation: relu}
  - {type: mean, name: over_frequency, axes: 3}
  - {type: transpose, axes: [0, 2, 1]}  # time before channels
  - {type: gru, name: gru, features: 128}
  - {type: select, axis: 1, index: -1}  # the last frame's state
  - {type: linear, name: hidden, features: 128, activation: relu}
  - {type: linear, name: words, features: 12}
