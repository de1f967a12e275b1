format_version: 1
description: A keyword spotter of 12 classes, on 49 frames of 10 MFCCs. The sizes are our own.
inputs: {name: mfcc, shape: [1, 1, 49, 10]}
layers:
  - {type: conv2d, channels: 64, kernel: [10, 4], stride: 2, padding: same, activation: relu}
  - {type: conv2d, channels: 64, kernel: 3, padding: same, activation: relu}
  - {type: depthwise, kernel: 3, padding: same, activation: relu}
  - {type: conv2d, channels: 64, kernel: 1, activation: relu}
  - {type: mean, axes: 3} # over frequency
  - {type: transpose, axes: [0, 2, 1]}
  - {type: gru, features: 128}
  - {type: select, axis: 1, index: -1}
  - {type: linear, features: 128, activation: relu}
  - {type: linear, features: 12}
