// Drawing, in CSS pixels. Like the image, the canvas has its own paper, and so reads on any theme.
const INK = '#1f2328', MUTED = '#59636e', IDLE = '#f3f4f6', FONT = '"Liberation Sans", Arial, Helvetica, sans-serif';
const LEFT = 112, RIGHT = 104, STRIP = 18, TOP = 24, LANE = 22, PITCH = 27, AXIS = 46, FINEST_PERIOD = 3;

const count = n => Math.round(n).toLocaleString('en-US');
const percent = share => (100 * share).toFixed(1) + '%';
const timeUnit = seconds => [[1, 's'], [1e-3, 'ms'], [1e-6, 'µs']].find(([scale]) => seconds >= scale) ?? [1e-9, 'ns'];

function duration(data, cycles) {
  const [scale, unit] = timeUnit(cycles / data.hertz);
  return `${count(cycles)} cycles (${Number((cycles / data.hertz / scale).toPrecision(3))} ${unit})`;
}

function write(pen, text, x, y, align, color = INK, size = 11, room = Infinity) {
  Object.assign(pen, {font: `${size}px ${FONT}`, textAlign: align, textBaseline: 'middle', fillStyle: color});
  for (let letters = [...text]; letters.length && pen.measureText(text).width > room; text = '…' + letters.join('')) letters.shift();
  pen.fillText(text, x, y);
}

function fill(pen, style, x, y, width, height) {
  pen.fillStyle = style;
  pen.fillRect(x, y, width, height);
}

function hatching(pen) {
  const tile = Object.assign(document.createElement('canvas'), {width: 5, height: 5}), brush = tile.getContext('2d');
  fill(brush, '#dee0e2', 0, 0, 5, 5);
  for (let i = 0; i < 5; i++) fill(brush, '#838a93', i, 4 - i, 1, 1);
  return pen.createPattern(tile, 'repeat');
}

// draw shows the cycles from view.from to view.to, in view.columns pixels.
function draw(pen, data, view) {
  const step = (view.to - view.from) / view.columns, stall = hatching(pen), right = LEFT + view.columns;
  const colors = Array.from({length: view.columns}, (_, x) => data.ops[lastStarted(data.ops, view.from + (x + 0.5) * step)]?.color ?? IDLE);
  colors.forEach((color, x) => fill(pen, color, LEFT + x, 0, 1, STRIP));
  write(pen, 'operator', LEFT - 8, STRIP / 2, 'right', MUTED);
  write(pen, 'busy', right + 50, STRIP / 2, 'right', MUTED);
  write(pen, 'stalled', right + 98, STRIP / 2, 'right', MUTED);
  data.lanes.forEach((lane, i) => {
    const y = TOP + i * PITCH, inView = shares(lane.pieces, view.from, view.to, 0);
    fill(pen, IDLE, LEFT, y, view.columns, LANE);
    colors.forEach((color, x) => {
      const use = shares(lane.pieces, view.from + x * step, view.from + (x + 1) * step, FINEST_PERIOD * step);
      const busy = Math.max(Math.round(use.busy * LANE), use.busy > 1e-4 ? 1 : 0), active = Math.round((use.busy + use.stalled) * LANE);
      if (active > busy) fill(pen, stall, LEFT + x, y + LANE - active, 1, active - busy);
      fill(pen, color, LEFT + x, y + LANE - busy, 1, busy);
    });
    write(pen, lane.name, LEFT - 8, y + 6, 'right', INK, 11, LEFT - 12);
    write(pen, lane.kind, LEFT - 8, y + 17, 'right', MUTED, 10, LEFT - 12);
    write(pen, percent(inView.busy), right + 50, y + LANE / 2, 'right');
    write(pen, percent(inView.stalled), right + 98, y + LANE / 2, 'right', MUTED);
    drawJoints(pen, lane.pieces, view, y);
  });
  const bottom = TOP + data.lanes.length * PITCH;
  drawOps(pen, data, view, bottom);
  drawAxis(pen, data, view, bottom);
  [[stall, 'stalled on another unit', 190], [IDLE, 'idle', 44]].forEach(([style, meaning, back]) => {
    fill(pen, style, right + RIGHT - back - 6, bottom + 29, 16, 10);
    write(pen, meaning, right + RIGHT - back + 14, bottom + 34, 'left', MUTED);
  });
}

// drawJoints rules off the spans that are wide enough to tell apart.
function drawJoints(pen, pieces, view, y) {
  const step = (view.to - view.from) / view.columns;
  for (let x = 0; x < view.columns; x++) {
    const instant = view.from + (x + 1) * step, {piece, shift} = until(pieces, instant, FINEST_PERIOD * step);
    if (piece?.kind === BUSY && piece.busy > 8 * step && instant - piece.start - shift < step) fill(pen, '#ffffffa0', LEFT + x, y, 1, LANE);
  }
}

function drawOps(pen, data, view, bottom) {
  const at = cycle => LEFT + Math.max(0, Math.min(1, (cycle - view.from) / (view.to - view.from))) * view.columns;
  for (const op of data.ops) {
    const from = Math.round(at(op.start)), width = at(op.end) - from;
    if (width >= 8 && from > LEFT) fill(pen, '#fff', from, 0, 1, bottom);
    if (width >= 36) write(pen, op.name, from + width / 2, STRIP / 2, 'center', op.color === '#0072b2' ? '#fff' : '#000', 11, width - 6);
  }
}

// drawAxis counts from a round origin once the view is narrow, as the ticks would otherwise differ only in their last digits.
function drawAxis(pen, data, view, y) {
  const from = view.from / data.hertz, span = view.to / data.hertz - from, [scale, unit] = timeUnit(span);
  const rough = span * 70 / view.columns, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find(factor => factor * power >= rough);
  const first = Math.ceil(from / step - 1e-9), origin = from > 100 * span ? first * step : 0, plain = v => Number(v.toPrecision(12));
  fill(pen, MUTED, LEFT, y, view.columns, 1);
  for (let i = 0; i < 100 && (first + i) * step <= from + span; i++) {
    const x = LEFT + Math.round(((first + i) * step - from) / span * view.columns);
    fill(pen, MUTED, x, y, 1, 5);
    write(pen, String(plain((origin ? i : first + i) * step / scale)), x, y + 14, 'center', MUTED);
  }
  const [originScale, originUnit] = timeUnit(origin);
  write(pen, `time (${unit})` + (origin ? ` after ${plain(origin / originScale)} ${originUnit}` : ''), LEFT + view.columns / 2, y + 34, 'center');
}
