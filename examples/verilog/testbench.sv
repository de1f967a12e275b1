// Runs the vectors of a network that was compiled for array.yaml. See docs/vectors.md.
//
// Each unit decodes its own instructions and runs beside the others, held back only by tokens. Copies and products are
// computed here; only the host's results are taken from writes.hex.
//
//   +vectors=DIR  the folder that npusim vectors wrote, whose vectors.vh this was compiled with
//   +out=DIR      where trace.txt, dram.hex and sums.hex go
//   +stop=N       run only the first N instructions
//   +fault=N      break a cell of the array during instruction N
module testbench;
  /* verilator lint_off WIDTH */
  /* verilator lint_off INFINITELOOP */
  `include "vectors.vh"
  localparam int N = 4, UNITS = 4, PATIENCE = 10000;

  logic [63:0] stream[0:INSTRUCTION_WORDS-1], layouts[0:LAYOUT_WORDS-1];
  logic [255:0] writes[0:WRITES-1];
  logic [8*WORD_BYTES-1:0] dram[0:BYTES_DRAM/WORD_BYTES-1], sums[0:BYTES_SUMS/WORD_BYTES-1];
  logic [8*WORD_BYTES-1:0] left[0:BYTES_LEFT/WORD_BYTES-1], right[0:BYTES_RIGHT/WORD_BYTES-1];

  string vectors, out;
  longint stop, fault;
  int trace;
  int quiet = 0;  // cycles since the last write

  logic clk = 0, clear = 0, broken = 0;
  logic [8*N-1:0] a = 0, b = 0;
  wire [32*N*N-1:0] results;
  array #(N) dut (.clk, .clear, .a, .b, .broken, .sums(results));
  always #5 clk = !clk;

  // Memories.

  function logic [7:0] get_byte(longint memory, longint address);
    logic [8*WORD_BYTES-1:0] word;
    case (memory)
      MEMORY_DRAM: word = dram[address/WORD_BYTES];
      MEMORY_LEFT: word = left[address/WORD_BYTES];
      MEMORY_RIGHT: word = right[address/WORD_BYTES];
      default: word = sums[address/WORD_BYTES];
    endcase
    return word[8*(address%WORD_BYTES)+:8];
  endfunction

  task automatic put_byte(longint memory, longint address, logic [7:0] value);
    longint word = address / WORD_BYTES, low = 8 * (address % WORD_BYTES);
    case (memory)
      MEMORY_DRAM: begin dram[word][low+:8] = value; $fwrite(trace, "dram"); end
      MEMORY_LEFT: begin left[word][low+:8] = value; $fwrite(trace, "left"); end
      MEMORY_RIGHT: begin right[word][low+:8] = value; $fwrite(trace, "right"); end
      default: begin sums[word][low+:8] = value; $fwrite(trace, "sums"); end
    endcase
    $fdisplay(trace, " %0h %h", address, value);
    quiet = 0;
  endtask

  // Descriptors. An operand goes by the place of its first word in the stream.

  function longint operand(longint pc, longint number);
    return pc + LENGTH_OF_HEAD + number * LENGTH_OF_OPERAND;
  endfunction

  function longint bytes_of(longint x);
    if (stream[x+OPERAND_TYPE] != TYPE_I8 && stream[x+OPERAND_TYPE] != TYPE_I32) $fatal(1, "the units take only i8 and i32");
    return stream[x+OPERAND_TYPE] == TYPE_I8 ? 1 : 4;
  endfunction

  // The address of element (i, j, k), or -1 if that is padding.
  function automatic longint address_of(longint x, longint i, longint j, longint k);
    longint place = stream[x+OPERAND_START], layout = stream[x+OPERAND_LAYOUT];
    longint index, digit, size, guards, at;
    logic [255:0] coordinates = 0;
    logic padding = 0;
    if (layout >= 0) begin
      guards = layouts[layout+3];
      at = layout + 5 + 2 * guards;
    end
    for (int axis = 0; axis < 3; axis++) begin
      index = axis == 0 ? i : axis == 1 ? j : k;
      if (stream[x+OPERAND_EXTENT0+axis] == 1) index = 0;  // such an axis repeats
      if (layout < 0) place += index * stream[x+OPERAND_STRIDE0+axis];
      else begin
        index += stream[x+OPERAND_ORIGIN0+axis];
        for (int d = 0; d < layouts[layout+axis]; d++) begin
          size = layouts[at];
          digit = index % size;
          index /= size;
          place += digit * layouts[at+1];
          for (int g = 0; g < guards; g++) coordinates[64*g+:64] = coordinates[64*g+:64] + digit * layouts[at+2+g];
          at += 2 + guards;
        end
      end
    end
    for (int g = 0; layout >= 0 && g < guards; g++)
      padding |= coordinates[64*g+:64] + layouts[layout+5+2*g] >= layouts[layout+6+2*g];  // unsigned, so below 0 too
    if (stream[x+OPERAND_RING] != 0) place %= stream[x+OPERAND_RING];
    return padding ? -1 : stream[x+OPERAND_ADDRESS] + place * bytes_of(x);
  endfunction

  function automatic logic [31:0] get(longint x, longint i, longint j, longint k);
    longint address = address_of(x, i, j, k);
    logic [31:0] value = 0;
    if (address < 0) value = layouts[stream[x+OPERAND_LAYOUT]+4];
    else for (int n = 0; n < bytes_of(x); n++) value[8*n+:8] = get_byte(stream[x+OPERAND_MEMORY], address + n);
    return value;
  endfunction

  task automatic put(longint x, longint i, longint j, longint k, logic [31:0] value);
    longint address = address_of(x, i, j, k);
    for (int n = 0; n < bytes_of(x); n++) put_byte(stream[x+OPERAND_MEMORY], address + n, value[8*n+:8]);
  endtask

  // Instructions. They act on the falling edge, and the array on the rising one.

  task automatic copy(longint pc);
    longint to = operand(pc, 0), from = operand(pc, 1);
    for (int i = 0; i < stream[to+OPERAND_EXTENT0]; i++)
      for (int j = 0; j < stream[to+OPERAND_EXTENT1]; j++)
        for (int k = 0; k < stream[to+OPERAND_EXTENT2]; k++) begin
          put(to, i, j, k, get(from, i, j, k));
          @(negedge clk);
        end
  endtask

  task automatic multiply(longint pc);
    longint y = operand(pc, 0), x = operand(pc, 1), w = operand(pc, 2);
    longint rows = stream[y+OPERAND_EXTENT1], columns = stream[y+OPERAND_EXTENT2], terms = stream[x+OPERAND_EXTENT2];
    if (stream[pc+HEAD_ARGUMENT] != 0) $fatal(1, "the array has no scales for groups");
    broken = stream[pc+HEAD_NUMBER] == fault;
    for (int batch = 0; batch < stream[y+OPERAND_EXTENT0]; batch++)
      for (int top = 0; top < rows; top += N)
        for (int first = 0; first < columns; first += N) begin
          clear = 1;
          @(negedge clk) clear = 0;
          for (int k = 0; k < terms + 2 * N - 2; k++) begin
            logic [8*N-1:0] column, row;
            for (int n = 0; n < N; n++) begin
              column[8*n+:8] = k < terms && top + n < rows ? get(x, batch, top + n, k) : 0;
              row[8*n+:8] = k < terms && first + n < columns ? get(w, batch, k, first + n) : 0;
            end
            {a, b} = {column, row};
            @(negedge clk);
          end
          for (int i = 0; i < N && top + i < rows; i++)
            for (int j = 0; j < N && first + j < columns; j++)
              put(y, batch, top + i, first + j, results[32*(N*i+j)+:32] + (stream[pc+HEAD_ADDS] ? get(y, batch, top + i, first + j) : 0));
        end
  endtask

  task automatic host(longint pc);
    for (int n = 0; n < stream[pc+HEAD_WRITES]; n++) begin
      logic [31:0] number, mask;
      logic [15:0] memory;
      logic [47:0] address;
      logic [127:0] data;
      {number, memory, address, mask, data} = writes[stream[pc+HEAD_FIRST_WRITE]+n];
      for (int i = 0; i < 16; i++) if (mask[2*i+:2] != 0) put_byte(memory, address + i, data[8*i+:8]);
    end
  endtask

  // Queues. All units meet at the start of each call, where the tokens get their counts.

  longint tokens[0:TOKENS];
  int arrived = 0, meetings = 0, finished = 0;

  task automatic meet(longint pc);
    int earlier = meetings;
    arrived++;
    if (arrived == UNITS) begin
      for (int t = 0; t < stream[pc+HEAD_LENGTH] - LENGTH_OF_HEAD; t++) tokens[t] = stream[pc+LENGTH_OF_HEAD+t];
      arrived = 0;
      meetings++;
    end
    while (meetings == earlier) @(negedge clk);
  endtask

  // Moves pc on to the unit's next operation, by way of its sets and waits. After its last, this never returns.
  task automatic fetch(longint unit, inout longint pc);
    longint token;
    logic found = 0;
    while (!found) begin
      if (pc < 0) @(negedge clk) pc = 0;
      else pc += stream[pc+HEAD_LENGTH];
      token = stream[pc+HEAD_ARGUMENT];
      if (stream[pc+HEAD_KIND] == KIND_END || stream[pc+HEAD_NUMBER] >= stop) begin
        finished++;
        forever @(negedge clk);
      end else if (stream[pc+HEAD_KIND] == KIND_CALL) meet(pc);
      else if (stream[pc+HEAD_UNIT] == unit)
        case (stream[pc+HEAD_KIND])
          KIND_SET: tokens[token] = tokens[token] + 1;
          KIND_WAIT: begin
            while (tokens[token] == 0) @(negedge clk);
            tokens[token] = tokens[token] - 1;
          end
          default: found = 1;
        endcase
    end
  endtask

  longint load_pc = -1, array_pc = -1, store_pc = -1, host_pc = -1;
  initial forever begin fetch(UNIT_LOAD, load_pc); copy(load_pc); end
  initial forever begin fetch(UNIT_ARRAY, array_pc); multiply(array_pc); end
  initial forever begin fetch(UNIT_STORE, store_pc); copy(store_pc); end
  initial forever begin fetch(UNIT_CPU, host_pc); host(host_pc); end

  initial begin
    if (!$value$plusargs("vectors=%s", vectors)) vectors = ".";
    if (!$value$plusargs("out=%s", out)) out = ".";
    if (!$value$plusargs("stop=%d", stop)) stop = INSTRUCTIONS;
    if (!$value$plusargs("fault=%d", fault)) fault = -1;
    $readmemh({vectors, "/instructions.hex"}, stream);
    $readmemh({vectors, "/layouts.hex"}, layouts);
    $readmemh({vectors, "/writes.hex"}, writes);
    $readmemh({vectors, "/initial.dram.hex"}, dram);
    if (stream[INSTRUCTION_WORDS-LENGTH_OF_HEAD+HEAD_NUMBER] !== INSTRUCTIONS)
      $fatal(1, "%s lacks the vectors that this was compiled with; give +vectors=DIR, or compile again", vectors);
    trace = $fopen({out, "/trace.txt"}, "w");
    while (finished < UNITS && quiet < PATIENCE) @(negedge clk) quiet++;
    if (finished < UNITS) $display("the units are stuck; the check will name the first write that is missing");
    $fclose(trace);
    $writememh({out, "/dram.hex"}, dram);
    $writememh({out, "/sums.hex"}, sums);
    $finish;
  end
endmodule
