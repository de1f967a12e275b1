format_version: 1
name: kept
seed: 1
inputs: {name: x, shape: [1, 2, 6, 6]}
layers:
  - {type: conv2d, name: conv, channels: 4, kernel: 3, padding: same, stride: 2, activation: relu}
  - flatten
  - {type: linear, name: head, features: 8, activation: gelu}
  - softmax
