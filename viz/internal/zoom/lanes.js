// Queries on lanes whose repeats are never written out. Package occupancy explains the method.
const BUSY = 0, STALLED = 1, REPEAT = 2, AVERAGE = 3;

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), c => c.charCodeAt(0));
  const data = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream('deflate'))).json();
  let cycle = 0;
  for (const op of data.ops) [op.start, op.end] = [cycle, cycle += op.cycles];
  for (const lane of data.lanes) lane.pieces = readPieces(lane.pieces);
  return data;
}

function readPieces(numbers) {
  const pieces = [];
  let at = 0, end = 0, busyBefore = 0, stalledBefore = 0;
  const next = () => numbers[at++];
  while (at < numbers.length) {
    const start = end + next(), length = next(), kind = next();
    const p = {start, end: end = start + length, kind, busy: 0, stalled: 0, busyBefore, stalledBefore};
    if (kind === BUSY) p.busy = length;
    if (kind === STALLED) [p.stalled, p.awaited] = [length, next()];
    if (kind === AVERAGE) [p.busy, p.stalled] = [length * next() / 100, length * next() / 100];
    if (kind === REPEAT) {
      [p.first, p.last, p.times, p.period] = [pieces.length - next(), pieces.length - next(), next(), next()];
      const head = pieces[p.first], tail = pieces[p.last];
      p.busy = p.times * (tail.busyBefore + tail.busy - head.busyBefore);
      p.stalled = p.times * (tail.stalledBefore + tail.stalled - head.stalledBefore);
    }
    busyBefore += p.busy;
    stalledBefore += p.stalled;
    pieces.push(p);
  }
  return pieces;
}

// lastStarted finds the last item from first to last that has started by an instant, or first - 1.
function lastStarted(items, instant, first = 0, last = items.length - 1) {
  while (first <= last) {
    const middle = (first + last) >> 1;
    if (items[middle].start <= instant) first = middle + 1; else last = middle - 1;
  }
  return last;
}

// until gives the time spent before an instant, and the piece that holds the instant, if any, with its shift.
// It descends only into repeats whose period is longer than grain.
function until(pieces, instant, grain) {
  const use = {busy: 0, stalled: 0, shift: 0};
  for (let first = 0, last = pieces.length - 1; ;) {
    const i = lastStarted(pieces, instant - use.shift, first, last);
    if (i < first) return use;
    const p = pieces[i], elapsed = instant - use.shift - p.start, length = p.end - p.start;
    const descend = p.kind === REPEAT && elapsed < length && p.period > grain;
    const copies = Math.floor(elapsed / p.period), part = descend ? copies / p.times : Math.min(1, elapsed / length);
    use.busy += p.busyBefore - pieces[first].busyBefore + part * p.busy;
    use.stalled += p.stalledBefore - pieces[first].stalledBefore + part * p.stalled;
    if (!descend) return {...use, piece: elapsed < length ? p : null};
    use.shift += (copies + 1) * p.period;
    [first, last] = [p.first, p.last];
  }
}

function shares(pieces, from, to, grain) {
  const a = until(pieces, from, grain), b = until(pieces, to, grain), share = v => Math.max(0, Math.min(1, v / (to - from)));
  return {busy: share(b.busy - a.busy), stalled: share(b.stalled - a.stalled)};
}
