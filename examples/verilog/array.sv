// An output-stationary systolic array of N x N INT8 cells, each with a sum of 32 bits.
//
// In each cycle it takes a column of A and a row of B. A moves to the right and B down, one cell in a cycle, so the
// last cell has a pair 2N - 2 cycles after the first. Feed zeros for that long before reading the sums.
module array #(
    parameter int N = 4
) (
    input  logic              clk,
    input  logic              clear,
    input  logic [   8*N-1:0] a,
    input  logic [   8*N-1:0] b,
    input  logic              broken,  // a planted fault: cell (0, 1) takes B as unsigned
    output logic [32*N*N-1:0] sums     // row-major
);
  for (genvar i = 0; i < N; i++) begin : lane
    // Byte d of these is the input of d cycles ago. The first i bytes skew the lane, and the others lie in its cells.
    logic [8*(2*N-2)-1:0] old_a, old_b;
    wire  [8*(2*N-1)-1:0] along = {old_a, a[8*i+:8]}, down = {old_b, b[8*i+:8]};
    always_ff @(posedge clk) begin
      old_a <= clear ? '0 : along[8*(2*N-2)-1:0];
      old_b <= clear ? '0 : down[8*(2*N-2)-1:0];
    end
  end

  for (genvar i = 0; i < N; i++) begin : row
    for (genvar j = 0; j < N; j++) begin : column
      wire [7:0] x = lane[i].along[8*(i+j)+:8], w = lane[j].down[8*(i+j)+:8];
      wire sign = w[7] && !(broken && i == 0 && j == 1);
      logic signed [31:0] sum;
      always_ff @(posedge clk) sum <= clear ? 32'sd0 : sum + $signed({{24{x[7]}}, x}) * $signed({{24{sign}}, w});
      assign sums[32*(N*i+j)+:32] = sum;
    end
  end
endmodule
