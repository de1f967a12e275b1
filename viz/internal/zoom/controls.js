// Zoom, pan and hover. Names reach the page only as textContent, or on the canvas.
const FEWEST_CYCLES = 16;

function add(parent, tag, style, text = '') {
  const element = parent.appendChild(document.createElement(tag));
  element.style.cssText = style;
  element.textContent = text;
  return element;
}

function describe(data, lane, instant, step) {
  const op = data.ops[lastStarted(data.ops, instant)], lines = op ? [op.name, op.detail, duration(data, op.cycles)] : [];
  if (!lane) return lines;
  const {piece, shift} = until(lane.pieces, instant, step), use = shares(lane.pieces, instant - step / 2, instant + step / 2, step);
  if (piece && piece.kind <= STALLED && piece.end - piece.start >= step) {
    const state = piece.kind === BUSY ? 'busy' : `waits for ${data.lanes[piece.awaited]?.name}`;
    return [...lines, `${lane.name}: ${state} for ${duration(data, piece.end - piece.start)}, from cycle ${count(piece.start + shift)}`];
  }
  return [...lines, `${lane.name}: ` + (use.busy + use.stalled > 0 ? `${percent(use.busy)} busy and ${percent(use.stalled)} stalled here` : 'idle')];
}

function mount(host, data) {
  const card = add(host, 'div', `position:relative;box-sizing:border-box;max-width:1100px;min-width:520px;padding:10px 12px 4px;background:#fff;color:${INK};font:11px/1.5 ${FONT}`);
  const buttons = add(card, 'div', 'float:right');
  add(card, 'div', 'font-size:15px;font-weight:bold', data.title);
  add(card, 'div', `color:${MUTED};margin-bottom:8px`, data.subtitle + (data.step ? `; averaged over steps of ${duration(data, data.step)}` : ''));
  const height = TOP + data.lanes.length * PITCH + AXIS;
  const canvas = add(card, 'canvas', `display:block;width:100%;height:${height}px;cursor:grab;touch-action:pan-y;outline-offset:2px`);
  const footer = add(card, 'div', `color:${MUTED}`), status = add(footer, 'output', 'display:inline;padding:0;font:inherit;color:inherit');
  footer.append('. Ctrl+scroll or pinch to zoom, drag to pan, double-click to fit an operator.');
  const tip = add(card, 'div', `display:none;position:absolute;z-index:1;pointer-events:none;width:max-content;max-width:48%;padding:4px 8px;border-radius:4px;background:${INK};color:#fff;white-space:pre-wrap;overflow-wrap:anywhere`);
  tip.setAttribute('role', 'tooltip');
  for (const [name, value] of [['tabindex', 0], ['role', 'img'], ['aria-label', data.title]]) canvas.setAttribute(name, value);

  const total = Math.max(data.cycles, 1), view = {from: 0, to: total, columns: 1}, span = () => view.to - view.from;
  const show = (from, cycles) => {
    cycles = Math.min(total, Math.max(cycles, FEWEST_CYCLES, total * 1e-12));
    view.from = Math.max(0, Math.min(from, total - cycles));
    view.to = view.from + cycles;
    view.columns = Math.max(canvas.clientWidth - LEFT - RIGHT, 1);
    const density = Math.ceil(devicePixelRatio);
    const pen = Object.assign(canvas, {width: canvas.clientWidth * density, height: height * density}).getContext('2d');
    pen.scale(density, density);
    draw(pen, data, view);
    status.textContent = `Cycles ${count(view.from)} to ${count(view.to)}`;
    tip.style.display = 'none';
  };
  const zoom = (factor, about = view.from + span() / 2) => {
    factor = Math.max(factor, Math.min(1, FEWEST_CYCLES / span()));
    show(about - (about - view.from) * factor, span() * factor);
  };
  const pan = share => show(view.from + share * span(), span()), reset = () => show(0, total);
  const instantOf = event => view.from + Math.max(0, Math.min(1, (event.offsetX - LEFT) / view.columns)) * span();
  const hover = event => {
    const inside = event.offsetX >= LEFT && event.offsetX < LEFT + view.columns && event.offsetY < height - AXIS;
    tip.textContent = describe(data, data.lanes[Math.floor((event.offsetY - TOP) / PITCH)], instantOf(event), span() / view.columns).join('\n');
    tip.style.display = inside && tip.textContent ? 'block' : 'none';
    const x = canvas.offsetLeft + event.offsetX;
    tip.style.left = (x < card.clientWidth / 2 ? x + 12 : x - 12 - tip.offsetWidth) + 'px';
    tip.style.top = Math.min(canvas.offsetTop + event.offsetY + 12, card.clientHeight - tip.offsetHeight) + 'px';
  };

  for (const [text, name, action] of [['+', 'Zoom in', () => zoom(0.5)], ['−', 'Zoom out', () => zoom(2)], ['Reset', 'Reset', reset]]) {
    const button = add(buttons, 'button', `min-width:26px;margin-left:4px;padding:2px 6px;border:1px solid #d8dee4;border-radius:4px;background:#f6f8fa;color:${INK};font:inherit;cursor:pointer`, text);
    button.setAttribute('aria-label', name);
    button.onclick = action;
  }
  let grabbed = null;
  canvas.onpointerdown = event => {
    if (event.button !== 0) return;
    grabbed = event.clientX;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointerup = canvas.onpointercancel = () => { grabbed = null; };
  canvas.onpointerleave = () => { tip.style.display = 'none'; };
  canvas.onpointermove = event => {
    if (grabbed === null) return hover(event);
    pan((grabbed - event.clientX) / view.columns);
    grabbed = event.clientX;
  };
  canvas.ondblclick = event => {
    const op = data.ops[lastStarted(data.ops, instantOf(event))];
    if (op) show(op.start, op.cycles);
  };
  // A plain turn of the wheel is left to scroll the notebook.
  canvas.addEventListener('wheel', event => {
    const pixels = event.deltaMode ? 30 : 1;
    if (event.ctrlKey || event.metaKey) zoom(2 ** Math.max(-1, Math.min(1, event.deltaY * pixels / 100)), instantOf(event));
    else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan(event.deltaX * pixels / view.columns);
    else return;
    event.preventDefault();
  }, {passive: false});
  const keys = {'+': () => zoom(0.5), '=': () => zoom(0.5), '-': () => zoom(2), ArrowLeft: () => pan(-0.2), ArrowRight: () => pan(0.2), Home: reset};
  canvas.onkeydown = event => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    keys[event.key]();
    event.preventDefault();
    event.stopPropagation(); // All other keys are left to the notebook.
  };
  new ResizeObserver(() => pan(0)).observe(canvas);
  reset();
  host.querySelector('img').remove();
}

const script = document.currentScript;
unpack(script.dataset.timeline).then(data => mount(script.parentElement, data));
