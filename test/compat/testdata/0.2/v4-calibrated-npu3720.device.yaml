format_version: 4
name: npu3720
description: Intel NPU3720, two tiles of a DPU and two ACT-SHAVE cores
validation:
  summary: 5 parameters calibrated on single transfers and tasks; on five times of networks, which the fits did not see, the error is 9.0% at the median and 31.7% at worst; two traced products took 2 and 3.5 times as long
  error_percent: 9
  error_90_percent: 31.7
clock_mhz: 1300
launch_cycles: 65000
token_latency: 21
static_watts: 1
global_memory: dram
stock_type: f16
memories:
  dram:
    size: 16GiB
    bandwidth: 30.1GB/s
    latency: 873
    write_latency: 284
    burst: 64B
    pj_per_byte: 40
units:
  cpu:
    startup: 65000
    pj_per_op: 70
    host:
      rate: 20GB/s
      macs_per_cycle: 32
      ops_per_cycle: 16
      cycles: {division: 8, simple: 1, transcendental: 20}
groups:
  tile:
    count: 2
    memories:
      cmx:
        size: 1936KiB
        latency: 21
        align: 64B
        lifetime: run
        multicast: 31.2GB/s
        pj_per_byte: 1
    units:
      dma_in:
        copy:
          - from: dram
            to: cmx
            rate: 31.2GB/s
            line_buffer: true
      dma_out:
        copy:
          - from: cmx
            to: dram
            rate: 31.2GB/s
      dpu:
        startup: 100
        pj_per_op: 0.5
        pj_per_cycle: 0.04
        matrix:
          rows: 16
          cols: 16
          dataflow: ws
          load_cycles: 0
          fill_cycles: 0
          load_overlaps: true
          stream_width: 8
          pixels: [4, 4]
          schedule: {dense: true}
          a: cmx
          b: cmx
          acc: cmx
          types:
            - a: f16
              b: f16
              row_packing: 0.5
            - a: i8
              b: i8
            - a: i8
              b: i4
      dpu_windows:
        startup: 1510
        pj_per_op: 0.5
        vector:
          memory: cmx
          lanes: 128
          types: [i32, i8]
          cycles: {Dot: 1.33, ReduceMax: 1.33, ReduceSum: 1.33}
      dpu_windows_f16:
        startup: 1110
        pj_per_op: 0.5
        vector:
          memory: cmx
          lanes: 64
          types: [f16, f32]
          cycles: {Dot: 1.33, ReduceMax: 1.33}
      ppe:
        pj_per_op: 0.5
        vector:
          memory: cmx
          lanes: 64
          types: [f16, f32, i32, i8]
          cycles: {Add: 1, Cast: 1, Max: 1, Min: 1, Mul: 1, Quantize: 1, QuantizeLinear: 1, Relu: 1, Requantize: 1, Saturate: 1, Sub: 1}
          pipelined: true
          access_cycles: 0.44
          requantization: double
          post_processing: true
          max_post_steps: 8
    groups:
      act:
        count: 2
        units:
          shave:
            startup: 3250
            pj_per_op: 3
            vector:
              memory: cmx
              lanes: 8
              types: [f16, f32, i32, i8, bool]
              cycles: {Cast: 1.78, Exp: 3.56, Gelu: 17.8, GeluTanh: 17.8, Sigmoid: 3.56, Silu: 5.93, Tanh: 3.56, division: 10.7, simple: 3.56, transcendental: 17.8}
              converts: [bf16, u8, i4, i64]
              lane_bits: 16
              prebuilt: true
              carriers:
                - name: Abs
                  op: Abs
                  in: [f16]
                  out: f16
                - name: Abs
                  op: Abs
                  in: [f32]
                  out: f32
                - name: Convert
                  op: Cast
                  in: [f32]
                  out: f16
                - name: Convert
                  op: Cast
                  in: [f16]
                  out: f32
                - name: Maximum
                  op: Max
                  in: [f16, f16]
                  out: f16
                - name: FakeQuantize
                  op: Max
                  in: [f16, f16, f16, f16, f16]
                  out: f16
              programmable: true
              kernel_rates: {lanes: 1, cycles: {division: 10.7, simple: 1.33, transcendental: 40}}
