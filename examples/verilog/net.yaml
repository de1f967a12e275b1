# A network small enough for array.sv, with a padded convolution and tiles that are cut short at the edges.
format_version: 1
name: net
seed: 1
inputs: {name: x, shape: [1, 3, 9, 9]}
layers:
  - {type: conv2d, name: conv, channels: 10, kernel: 3, padding: same, activation: relu}
  - {type: conv2d, name: pointwise, channels: 6, kernel: 1, activation: relu}
  - {type: flatten}
  - {type: linear, name: classes, features: 5}
