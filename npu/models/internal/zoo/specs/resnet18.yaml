format_version: 1
description: ResNet-18 (He et al., 2015), with torchvision's layers and names
inputs: {name: image, shape: [1, 3, 224, 224]}
layers:
  - {type: conv2d, name: conv1, channels: 64, kernel: 7, stride: 2, padding: 3, bias: false}
  - {type: batch_norm, name: bn1, activation: relu}
  - {type: max_pool, name: maxpool, kernel: 3, stride: 2, padding: 1}
  - type: residual
    name: layer1
    repeat: 2
    activation: relu
    layers:
      - {type: conv2d, name: conv1, channels: 64, kernel: 3, padding: 1, bias: false}
      - {type: batch_norm, name: bn1, activation: relu}
      - {type: conv2d, name: conv2, channels: 64, kernel: 3, padding: 1, bias: false}
      - {type: batch_norm, name: bn2}
  - type: residual
    name: layer2.0
    activation: relu
    layers:
      - {type: conv2d, name: conv1, channels: 128, kernel: 3, stride: 2, padding: 1, bias: false}
      - {type: batch_norm, name: bn1, activation: relu}
      - {type: conv2d, name: conv2, channels: 128, kernel: 3, padding: 1, bias: false}
      - {type: batch_norm, name: bn2}
    shortcut:
      - {type: conv2d, name: downsample.0, channels: 128, kernel: 1, stride: 2, bias: false}
      - {type: batch_norm, name: downsample.1}
  - type: residual
    name: layer2.1
    activation: relu
    layers:
      - {type: conv2d, name: conv1, channels: 128, kernel: 3, padding: 1, bias: false}
      - {type: batch_norm, name: bn1, activation: relu}
      - {type: conv2d, name: conv2, channels: 128, kernel: 3, padding: 1, bias: false}
      - {type: batch_norm, name: bn2}
  - type: residual
    name: layer3.0
    activation: relu
    layers:
      - {type: conv2d, name: conv1, channels: 256, kernel: 3, stride: 2, padding: 1, bias: false}
      - {type: batch_norm, name: bn1, activation: relu}
      - {type: conv2d, name: conv2, channels: 256, kernel: 3, padding: 1, bias: false}
      - {type: batch_norm, name: bn2}
    shortcut:
      - {type: conv2d, name: downsample.0, channels: 256, kernel: 1, stride: 2, bias: false}
      - {type: batch_norm, name: downsample.1}
  - type: residual
    name: layer3.1
    activation: relu
    layers:
      - {type: conv2d, name: conv1, channels: 256, kernel: 3, padding: 1, bias: false}
      - {type: batch_norm, name: bn1, activation: relu}
      - {type: conv2d, name: conv2, channels: 256, kernel: 3, padding: 1, bias: false}
      - {type: batch_norm, name: bn2}
  - type: residual
    name: layer4.0
    activation: relu
    layers:
      - {type: conv2d, name: conv1, channels: 512, kernel: 3, stride: 2, padding: 1, bias: false}
      - {type: batch_norm, name: bn1, activation: relu}
      - {type: conv2d, name: conv2, channels: 512, kernel: 3, padding: 1, bias: false}
      - {type: batch_norm, name: bn2}
    shortcut:
      - {type: conv2d, name: downsample.0, channels: 512, kernel: 1, stride: 2, bias: false}
      - {type: batch_norm, name: downsample.1}
  - type: residual
    name: layer4.1
    activation: relu
    layers:
      - {type: conv2d, name: conv1, channels: 512, kernel: 3, padding: 1, bias: false}
      - {type: batch_norm, name: bn1, activation: relu}
      - {type: conv2d, name: conv2, channels: 512, kernel: 3, padding: 1, bias: false}
      - {type: batch_norm, name: bn2}
  - {type: global_avg_pool, name: avgpool}
  - flatten
  - {type: linear, name: fc, features: 1000}
