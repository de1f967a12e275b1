package tl

// Add returns t + y.
func (t *Tile) Add(y any) *Tile { return t.Apply("Add", y) }

// Sub returns t - y.
func (t *Tile) Sub(y any) *Tile { return t.Apply("Sub", y) }

// Mul returns t * y.
func (t *Tile) Mul(y any) *Tile { return t.Apply("Mul", y) }

// Div returns t / y; integers truncate.
func (t *Tile) Div(y any) *Tile { return t.Apply("Div", y) }

// Pow returns t to the power y.
func (t *Tile) Pow(y any) *Tile { return t.Apply("Pow", y) }

// Maximum returns the larger of t and y.
func (t *Tile) Maximum(y any) *Tile { return t.Apply("Max", y) }

// Minimum returns the smaller of t and y.
func (t *Tile) Minimum(y any) *Tile { return t.Apply("Min", y) }

// Less returns the mask t < y.
func (t *Tile) Less(y any) *Tile { return t.Apply("Less", y) }

// LessEq returns the mask t <= y.
func (t *Tile) LessEq(y any) *Tile { return t.Apply("LessOrEqual", y) }

// Equal returns the mask t == y.
func (t *Tile) Equal(y any) *Tile { return t.Apply("Equal", y) }

// And returns the mask that holds where both do.
func (t *Tile) And(y any) *Tile { return t.Apply("Min", y) }

// Or returns the mask that holds where either does.
func (t *Tile) Or(y any) *Tile { return t.Apply("Max", y) }

// Greater returns the mask t > y.
func (t *Tile) Greater(y any) *Tile { return t.kernel().elementwise("Less", nil, y, t) }

// GreaterEq returns the mask t >= y.
func (t *Tile) GreaterEq(y any) *Tile { return t.kernel().elementwise("LessOrEqual", nil, y, t) }

// Neg returns -t.
func (t *Tile) Neg() *Tile { return t.Apply("Neg") }

// Abs returns |t|.
func (t *Tile) Abs() *Tile { return t.Apply("Abs") }

// Exp returns e to the power t.
func (t *Tile) Exp() *Tile { return t.Apply("Exp") }

// Log returns the natural logarithm.
func (t *Tile) Log() *Tile { return t.Apply("Log") }

// Sqrt returns the square root.
func (t *Tile) Sqrt() *Tile { return t.Apply("Sqrt") }

// Reciprocal returns 1 / t.
func (t *Tile) Reciprocal() *Tile { return t.Apply("Reciprocal") }

// Sin returns the sine.
func (t *Tile) Sin() *Tile { return t.Apply("Sin") }

// Cos returns the cosine.
func (t *Tile) Cos() *Tile { return t.Apply("Cos") }

// Tanh returns the hyperbolic tangent.
func (t *Tile) Tanh() *Tile { return t.Apply("Tanh") }

// Erf returns the error function.
func (t *Tile) Erf() *Tile { return t.Apply("Erf") }

// Sigmoid returns 1 / (1 + exp(-t)).
func (t *Tile) Sigmoid() *Tile { return t.Apply("Sigmoid") }

// ReLU returns max(t, 0).
func (t *Tile) ReLU() *Tile { return t.Apply("Relu") }

// GELU returns t·Φ(t), as npu.GELU does.
func (t *Tile) GELU() *Tile { return t.Apply("Gelu") }
