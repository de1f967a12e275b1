format_version: 1
description: ResNet-50 as first published (He et al., 2015), which strides in the 1x1 convolutions; batch norms are folded in
inputs: {name: image, shape: [1, 3, 224, 224]}
layers:
  - {type: conv2d, name: conv1, channels: 64, kernel: 7, stride: 2, padding: 3, activation: relu}
  - {type: max_pool, name: pool1, kernel: 3, stride: 2, padding: 1}
  - type: residual
    name: res2_first
    activation: relu
    layers:
      - {type: conv2d, name: a, channels: 64, kernel: 1, activation: relu}
      - {type: conv2d, name: b, channels: 64, kernel: 3, padding: 1, activation: relu}
      - {type: conv2d, name: c, channels: 256, kernel: 1}
    shortcut: [{type: conv2d, name: shortcut, channels: 256, kernel: 1}]
  - type: residual
    name: res2
    repeat: 2
    activation: relu
    layers:
      - {type: conv2d, name: a, channels: 64, kernel: 1, activation: relu}
      - {type: conv2d, name: b, channels: 64, kernel: 3, padding: 1, activation: relu}
      - {type: conv2d, name: c, channels: 256, kernel: 1}
  - type: residual
    name: res3_first
    activation: relu
    layers:
      - {type: conv2d, name: a, channels: 128, kernel: 1, stride: 2, activation: relu}
      - {type: conv2d, name: b, channels: 128, kernel: 3, padding: 1, activation: relu}
      - {type: conv2d, name: c, channels: 512, kernel: 1}
    shortcut: [{type: conv2d, name: shortcut, channels: 512, kernel: 1, stride: 2}]
  - type: residual
    name: res3
    repeat: 3
    activation: relu
    layers:
      - {type: conv2d, name: a, channels: 128, kernel: 1, activation: relu}
      - {type: conv2d, name: b, channels: 128, kernel: 3, padding: 1, activation: relu}
      - {type: conv2d, name: c, channels: 512, kernel: 1}
  - type: residual
    name: res4_first
    activation: relu
    layers:
      - {type: conv2d, name: a, channels: 256, kernel: 1, stride: 2, activation: relu}
      - {type: conv2d, name: b, channels: 256, kernel: 3, padding: 1, activation: relu}
      - {type: conv2d, name: c, channels: 1024, kernel: 1}
    shortcut: [{type: conv2d, name: shortcut, channels: 1024, kernel: 1, stride: 2}]
  - type: residual
    name: res4
    repeat: 5
    activation: relu
    layers:
      - {type: conv2d, name: a, channels: 256, kernel: 1, activation: relu}
      - {type: conv2d, name: b, channels: 256, kernel: 3, padding: 1, activation: relu}
      - {type: conv2d, name: c, channels: 1024, kernel: 1}
  - type: residual
    name: res5_first
    activation: relu
    layers:
      - {type: conv2d, name: a, channels: 512, kernel: 1, stride: 2, activation: relu}
      - {type: conv2d, name: b, channels: 512, kernel: 3, padding: 1, activation: relu}
      - {type: conv2d, name: c, channels: 2048, kernel: 1}
    shortcut: [{type: conv2d, name: shortcut, channels: 2048, kernel: 1, stride: 2}]
  - type: residual
    name: res5
    repeat: 2
    activation: relu
    layers:
      - {type: conv2d, name: a, channels: 512, kernel: 1, activation: relu}
      - {type: conv2d, name: b, channels: 512, kernel: 3, padding: 1, activation: relu}
      - {type: conv2d, name: c, channels: 2048, kernel: 1}
  - {type: global_avg_pool, name: avgpool}
  - flatten
  - {type: linear, name: fc, features: 1000}
