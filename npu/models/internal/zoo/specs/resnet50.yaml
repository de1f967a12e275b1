format_version: 1
description: ResNet-50 (He et al., 2015) as in torchvision, which strides in the 3x3 convolutions
inputs: {name: image, shape: [1, 3, 224, 224]}
layers:
  - {type: conv2d, name: conv1, channels: 64, kernel: 7, stride: 2, padding: 3, bias: false}
  - {type: batch_norm, name: bn1, activation: relu}
  - {type: max_pool, name: maxpool, kernel: 3, stride: 2, padding: 1}
  - type: residual
    name: layer1_first
    activation: relu
    layers:
      - {type: conv2d, name: conv1, channels: 64, kernel: 1, bias: false}
      - {type: batch_norm, name: bn1, activation: relu}
      - {type: conv2d, name: conv2, channels: 64, kernel: 3, padding: 1, bias: false}
      - {type: batch_norm, name: bn2, activation: relu}
      - {type: conv2d, name: conv3, channels: 256, kernel: 1, bias: false}
      - {type: batch_norm, name: bn3}
    shortcut:
      - {type: conv2d, name: downsample.0, channels: 256, kernel: 1, bias: false}
      - {type: batch_norm, name: downsample.1}
  - type: residual
    name: layer1
    repeat: 2
    activation: relu
    layers:
      - {type: conv2d, name: conv1, channels: 64, kernel: 1, bias: false}
      - {type: batch_norm, name: bn1, activation: relu}
      - {type: conv2d, name: conv2, channels: 64, kernel: 3, padding: 1, bias: false}
      - {type: batch_norm, name: bn2, activation: relu}
      - {type: conv2d, name: conv3, channels: 256, kernel: 1, bias: false}
      - {type: batch_norm, name: bn3}
  - type: residual
    name: layer2_first
    activation: relu
    layers:
      - {type: conv2d, name: conv1, channels: 128, kernel: 1, bias: false}
      - {type: batch_norm, name: bn1, activation: relu}
      - {type: conv2d, name: conv2, channels: 128, kernel: 3, stride: 2, padding: 1, bias: false}
      - {type: batch_norm, name: bn2, activation: relu}
      - {type: conv2d, name: conv3, channels: 512, kernel: 1, bias: false}
      - {type: batch_norm, name: bn3}
    shortcut:
      - {type: conv2d, name: downsample.0, channels: 512, kernel: 1, stride: 2, bias: false}
      - {type: batch_norm, name: downsample.1}
  - type: residual
    name: layer2
    repeat: 3
    activation: relu
    layers:
      - {type: conv2d, name: conv1, channels: 128, kernel: 1, bias: false}
      - {type: batch_norm, name: bn1, activation: relu}
      - {type: conv2d, name: conv2, channels: 128, kernel: 3, padding: 1, bias: false}
      - {type: batch_norm, name: bn2, activation: relu}
      - {type: conv2d, name: conv3, channels: 512, kernel: 1, bias: false}
      - {type: batch_norm, name: bn3}
  - type: residual
    name: layer3_first
    activation: relu
    layers:
      - {type: conv2d, name: conv1, channels: 256, kernel: 1, bias: false}
      - {type: batch_norm, name: bn1, activation: relu}
      - {type: conv2d, name: conv2, channels: 256, kernel: 3, stride: 2, padding: 1, bias: false}
      - {type: batch_norm, name: bn2, activation: relu}
      - {type: conv2d, name: conv3, channels: 1024, kernel: 1, bias: false}
      - {type: batch_norm, name: bn3}
    shortcut:
      - {type: conv2d, name: downsample.0, channels: 1024, kernel: 1, stride: 2, bias: false}
      - {type: batch_norm, name: downsample.1}
  - type: residual
    name: layer3
    repeat: 5
    activation: relu
    layers:
      - {type: conv2d, name: conv1, channels: 256, kernel: 1, bias: false}
      - {type: batch_norm, name: bn1, activation: relu}
      - {type: conv2d, name: conv2, channels: 256, kernel: 3, padding: 1, bias: false}
      - {type: batch_norm, name: bn2, activation: relu}
      - {type: conv2d, name: conv3, channels: 1024, kernel: 1, bias: false}
      - {type: batch_norm, name: bn3}
  - type: residual
    name: layer4_first
    activation: relu
    layers:
      - {type: conv2d, name: conv1, channels: 512, kernel: 1, bias: false}
      - {type: batch_norm, name: bn1, activation: relu}
      - {type: conv2d, name: conv2, channels: 512, kernel: 3, stride: 2, padding: 1, bias: false}
      - {type: batch_norm, name: bn2, activation: relu}
      - {type: conv2d, name: conv3, channels: 2048, kernel: 1, bias: false}
      - {type: batch_norm, name: bn3}
    shortcut:
      - {type: conv2d, name: downsample.0, channels: 2048, kernel: 1, stride: 2, bias: false}
      - {type: batch_norm, name: downsample.1}
  - type: residual
    name: layer4
    repeat: 2
    activation: relu
    layers:
      - {type: conv2d, name: conv1, channels: 512, kernel: 1, bias: false}
      - {type: batch_norm, name: bn1, activation: relu}
      - {type: conv2d, name: conv2, channels: 512, kernel: 3, padding: 1, bias: false}
      - {type: batch_norm, name: bn2, activation: relu}
      - {type: conv2d, name: conv3, channels: 2048, kernel: 1, bias: false}
      - {type: batch_norm, name: bn3}
  - {type: global_avg_pool, name: avgpool}
  - flatten
  - {type: linear, name: fc, features: 1000}
