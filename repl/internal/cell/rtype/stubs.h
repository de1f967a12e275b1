// STUBS repeats S1(i) for each i below stubCount.
#define S4(i) S1(4*(i)); S1(4*(i)+1); S1(4*(i)+2); S1(4*(i)+3)
#define S16(i) S4(4*(i)); S4(4*(i)+1); S4(4*(i)+2); S4(4*(i)+3)
#define S64(i) S16(4*(i)); S16(4*(i)+1); S16(4*(i)+2); S16(4*(i)+3)
#define S256(i) S64(4*(i)); S64(4*(i)+1); S64(4*(i)+2); S64(4*(i)+3)
#define S1K(i) S256(4*(i)); S256(4*(i)+1); S256(4*(i)+2); S256(4*(i)+3)
#define S4K(i) S1K(4*(i)); S1K(4*(i)+1); S1K(4*(i)+2); S1K(4*(i)+3)
#define S16K(i) S4K(4*(i)); S4K(4*(i)+1); S4K(4*(i)+2); S4K(4*(i)+3)
#define STUBS S16K(0); S16K(1); S16K(2); S16K(3)
