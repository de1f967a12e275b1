// Package pccx is the instruction set of the pccx NPU, v001 and v002 alike: its
// encoder, assembler and disassembler, a translator from compiled programs, and
// a machine that runs the words.
//
// # The machine
//
// An instruction is one 64-bit word: GEMV, GEMM, MEMCPY, MEMSET or CVO. Its
// addresses count 16-byte words of the L2. None names an address in DDR: each
// MEMCPY to or from the host takes the next DMA descriptor, and each product the
// next weight descriptor, from a side table that the host writes. A [Listing]
// holds the words, that table, and the steps that are left to the host.
//
// Values are those of running the instructions in order. For cycles, each engine
// has a queue, an instruction waits for those that touch its words of the L2,
// and package timing steps the queues. docs/pccx.md has the text form, and the
// conventions that complete the published design.
package pccx
