// Zooming, panning and the cursor, by mouse, touch, keyboard and buttons.

const ZOOM_FACTOR = 2;
const PAN_FRACTION = 0.25;
const DRAG_THRESHOLD_PIXELS = 5;
const MIN_PINCH_DISTANCE_PIXELS = 20;
const WHEEL_LINE_PIXELS = 30;
// The wheel delta that zooms by ZOOM_FACTOR, for a mouse wheel and for a pinch on a trackpad.
const WHEEL_ZOOM_PIXELS = 240;
const PINCH_ZOOM_PIXELS = 60;

// The clientX of each pressed pointer, by pointer id.
const pointerPositions = new Map();
// The range and the pointer positions at the start of the current drag or pinch.
let gesture = null;

// Returns the position of `clientX` in the plot area: 0 at its left edge, 1 at its right edge.
function getPlotFraction(clientX) {
  const { left, width } = getElement("charts").getBoundingClientRect();
  return (clientX - left - PLOT.left) / (width - PLOT.left - PLOT.right);
}

const interpolateTime = ([from, to], fraction) => from + fraction * (to - from);

function zoomBy(factor, anchorFraction) {
  const range = getViewRange();
  const span = range[1] - range[0];
  const isCursorVisible = state.cursorTime !== null && state.cursorTime >= range[0] && state.cursorTime <= range[1];
  const isFollowing = !report && range[1] === getFullRange()[1] && state.selection.incidentId === null;
  const fraction = anchorFraction ?? (isCursorVisible ? (state.cursorTime - range[0]) / span : isFollowing ? 1 : 0.5);
  setViewRange(span / factor, interpolateTime(range, fraction), fraction);
}

function panBy(fraction) {
  const [from, to] = getViewRange();
  setViewRange(to - from, from + fraction * (to - from), 0);
}

const resetRange = () => changeRange({ span: null, to: null });

function showLatestRange() {
  const [from, to] = getViewRange();
  changeRange({ span: to - from, to: null });
}

function setCursor(time) {
  state.cursorTime = time;
  drawCursors();
}

// Moves the cursor by `step` points of the first chart, and pans if it leaves the range.
function stepCursor(step) {
  const times = listCharts()[0]?.series.time ?? [];
  if (!times.length) return;
  const [from, to] = getViewRange();
  const index = findLowerBound(times, state.cursorTime ?? (from + to) / 2) + step;
  const time = times[clamp(index, 0, times.length - 1)];
  if (time < from || time > to) setViewRange(to - from, time, 0.5);
  setCursor(time);
}

function restartGesture(hasMoved) {
  const positions = [...pointerPositions.values()];
  gesture = positions.length ? { range: getViewRange(), positions, hasMoved } : null;
}

function handlePointerDown(event) {
  if (event.button !== 0 || !event.target.closest("svg")) return;
  event.currentTarget.setPointerCapture(event.pointerId);
  pointerPositions.set(event.pointerId, event.clientX);
  restartGesture(pointerPositions.size > 1);
}

// Keeps the time under each pointer fixed: one pointer pans, and two pointers also zoom.
function handlePointerMove(event) {
  if (!pointerPositions.has(event.pointerId)) {
    setCursor(interpolateTime(getViewRange(), clamp(getPlotFraction(event.clientX), 0, 1)));
    return;
  }
  pointerPositions.set(event.pointerId, event.clientX);
  const [before, after] = [gesture.positions, [...pointerPositions.values()]];
  gesture.hasMoved ||= Math.abs(after[0] - before[0]) > DRAG_THRESHOLD_PIXELS;
  if (!gesture.hasMoved) return;
  const getCenter = (positions) => getPlotFraction(sum(positions) / positions.length);
  const getDistance = (positions) => Math.max(Math.abs(positions.at(-1) - positions[0]), MIN_PINCH_DISTANCE_PIXELS);
  const span = ((gesture.range[1] - gesture.range[0]) * getDistance(before)) / getDistance(after);
  setViewRange(span, interpolateTime(gesture.range, getCenter(before)), getCenter(after));
}

function handlePointerEnd(event) {
  if (!pointerPositions.delete(event.pointerId)) return;
  const isTap = event.type === "pointerup" && !gesture.hasMoved;
  if (isTap) setCursor(interpolateTime(getViewRange(), getPlotFraction(event.clientX)));
  restartGesture(true);
}

function handleWheel(event) {
  if (!event.target.closest("svg")) return;
  event.preventDefault();
  const pixelsPerUnit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : WHEEL_LINE_PIXELS;
  if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
    panBy((event.deltaX * pixelsPerUnit) / event.currentTarget.clientWidth);
  } else {
    // A pinch on a trackpad arrives as small wheel events with ctrlKey set.
    const zoomPixels = event.ctrlKey ? PINCH_ZOOM_PIXELS : WHEEL_ZOOM_PIXELS;
    const exponent = clamp((-event.deltaY * pixelsPerUnit) / zoomPixels, -1, 1);
    zoomBy(ZOOM_FACTOR ** exponent, clamp(getPlotFraction(event.clientX), 0, 1));
  }
}

function handleKeyDown(event) {
  const move = (direction) => (event.shiftKey ? stepCursor(direction) : panBy(direction * PAN_FRACTION));
  const action = {
    ArrowLeft: () => move(-1),
    ArrowRight: () => move(1),
    "+": () => zoomBy(ZOOM_FACTOR),
    "=": () => zoomBy(ZOOM_FACTOR),
    "-": () => zoomBy(1 / ZOOM_FACTOR),
    Home: resetRange,
    End: showLatestRange,
    Escape: () => setCursor(null),
  }[event.key];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
}

function attachGestures() {
  const charts = updateElement(getElement("charts"), {
    onpointerdown: handlePointerDown,
    onpointermove: handlePointerMove,
    onpointerup: handlePointerEnd,
    onpointercancel: handlePointerEnd,
    // A touch pointer leaves when the finger lifts, and the cursor of a tap must stay.
    onpointerleave: (event) => event.pointerType === "mouse" && setCursor(null),
    ondblclick: resetRange,
    onkeydown: handleKeyDown,
  });
  charts.addEventListener("wheel", handleWheel, { passive: false });
  getElement("zoom-in").onclick = () => zoomBy(ZOOM_FACTOR);
  getElement("zoom-out").onclick = () => zoomBy(1 / ZOOM_FACTOR);
  getElement("pan-left").onclick = () => panBy(-2 * PAN_FRACTION);
  getElement("pan-right").onclick = () => panBy(2 * PAN_FRACTION);
}
