"""What the prose of the Triton tutorial concludes. It runs as that notebook's last cell."""

cells = globals()
assert cells["error"] < 4e-3, "the difference is a rounding of FP16"
tuned = cells["a2"], cells["a950"]
for result in tuned:
    ranked = {c["name"]: c for c in result.program.tuning["candidates"]}
    untuned = ranked["attention BM=32 BN=32"]["cycles"]
    assert 2 * result.profile["total_cycles"] < untuned, "tuning more than halves it"
    assert "l0a" in ranked["attention BM=128 BN=256"]["refusal"], "the largest blocks"
    shares = result.profile["why"]["units"]
    work = {s["unit"]: s["cycles"] for s in shares if s["cause"] == "work"}
    assert max(work, key=work.get) == "vector", "the vector unit sets the pace"
    assert 2 * work["cube"] < work["vector"], "the cube mostly waits"
    assert ("vec_mte2" in work) == (result is tuned[0]), "only the A2 goes by memory"
top = int(tuned[0].profile["why"]["lines"][0]["line"].split(":")[1])
assert "tl.where" in cells["source"][top - cells["start"]], "the mask costs the most"
