package testenv

var ballast []byte //nolint:unused // It only has to stay reachable.

// CollectRarely is for a package whose tests compile many small programs. Their heap is so small that a quarter of
// their time would go to collecting it. The collector counts these bytes as live, but they are never touched.
func CollectRarely() { ballast = make([]byte, 96<<20) }
