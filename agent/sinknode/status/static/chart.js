// The chart of one series: clean values, margins, faulty and suspect readings, limits and incidents.

const PLOT = { left: 46, right: 6, top: 4, axisHeight: 18 };
const SUSPECT_QUALITY = QUALITY_NAMES.indexOf("suspect");
const MAX_OUTLIER_DISTANCE_SPANS = 2;
// Each value is drawn as a dot if its slot is wider than this.
const DOT_THRESHOLD_PIXELS = 6;

// Returns [first, stop) of the indices of the points in `range`.
function findVisibleIndices({ time }, [from, to]) {
  const stop = findLowerBound(time, to);
  return [findLowerBound(time, from), time[stop] === to ? stop + 1 : stop];
}

function extendExtent(extent, value) {
  if (value < extent[0]) extent[0] = value;
  if (value > extent[1]) extent[1] = value;
}

// Returns [low, high] of the value axis. The clean values define it. A faulty reading or a limit extends it
// only if it lies within MAX_OUTLIER_DISTANCE_SPANS times their span, so that they stay legible.
function computeValueRange(series, [first, stop]) {
  const extent = [Infinity, -Infinity];
  const outliers = [];
  for (let index = first; index < stop; index++) {
    const [value, margin, raw] = [series.value[index], series.margin[index] ?? 0, series.raw[index] ?? null];
    if (value !== null) for (const bound of [value - margin, value + margin]) extendExtent(extent, bound);
    if (raw !== null) outliers.push(raw);
  }
  if (extent[0] > extent[1]) for (const value of outliers.length ? outliers : [0, 1]) extendExtent(extent, value);
  const [min, max] = extent;
  const maxDistance = MAX_OUTLIER_DISTANCE_SPANS * (max - min);
  for (const value of outliers.concat(series.limits.map((limit) => limit.value))) {
    if (value > min - maxDistance && value < max + maxDistance) extendExtent(extent, value);
  }
  const [low, high] = extent;
  const padding = (high > low ? Math.max(high / 12 - low / 12, Math.abs(high) * 1e-9) : Math.abs(high) / 100) || 1;
  return [Math.max(low - padding, -Number.MAX_VALUE), Math.min(high + padding, Number.MAX_VALUE)];
}

// Returns the path of the clean values, with at most four vertices per pixel column.
function buildValuePath(series, [first, stop], scaleX, scaleY) {
  const gaps = new Set(series.gaps);
  const commands = [];
  let column = null;
  const flushColumn = () => {
    if (column?.count > 1) commands.push(`V${column.extent[0]}V${column.extent[1]}L${column.x} ${column.y}`);
    column = null;
  };
  // One more point on each side continues the line to the edge of the plot.
  for (let index = Math.max(first - 1, 0); index <= Math.min(stop, series.time.length - 1); index++) {
    if (series.value[index] === null || gaps.has(index)) flushColumn();
    if (series.value[index] === null) continue;
    const [x, y] = [scaleX(series.time[index]), scaleY(series.value[index])];
    if (column && Math.floor(x) === Math.floor(column.x)) {
      Object.assign(column, { x, y, count: column.count + 1 });
      extendExtent(column.extent, y);
    } else {
      const command = column ? `L${x} ${y}` : `M${x} ${y}h0`;
      flushColumn();
      commands.push(command);
      column = { x, y, count: 1, extent: [y, y] };
    }
  }
  flushColumn();
  return commands.join("");
}

// Returns the path commands of the marks, by CSS class. Marks on the same pixel are drawn once.
function buildMarkPaths(series, [first, stop], scaleX, scaleY, [low, high], hasDots) {
  const marks = { margin: new Set(), dot: new Set(), suspect: new Set(), raw: new Set(), overflow: new Set() };
  for (let index = first; index < stop; index++) {
    const [value, margin, raw] = [series.value[index], series.margin[index], series.raw[index] ?? null];
    const x = hasDots ? scaleX(series.time[index]) : Math.round(scaleX(series.time[index]));
    if (margin !== undefined) {
      // At least 4 pixels high, so that an estimate with a small margin is still recognisable.
      marks.margin.add(`M${x} ${Math.round(scaleY(value - margin)) + 2}V${Math.round(scaleY(value + margin)) - 2}`);
    } else if (series.quality[index] === SUSPECT_QUALITY) marks.suspect.add(`M${x} ${Math.round(scaleY(value))}h0`);
    else if (hasDots && value !== null) marks.dot.add(`M${x} ${scaleY(value)}h0`);
    if (raw === null) continue;
    if (raw > high) marks.overflow.add(`M${x} ${scaleY(high) - 3}l4 7h-8z`);
    else if (raw < low) marks.overflow.add(`M${x} ${scaleY(low)}l-4 -7h8z`);
    else marks.raw.add(`M${x} ${Math.round(scaleY(raw))}h0`);
  }
  return Object.fromEntries(Object.entries(marks).map(([name, commands]) => [name, [...commands].join("")]));
}

function createSeriesPaths(series, range, indices, scaleX, scaleY, valueRange) {
  const slotWidth = scaleX(range[0] + series.period) - scaleX(range[0]);
  const hasDots = slotWidth > DOT_THRESHOLD_PIXELS;
  const { margin, suspect, ...marks } = buildMarkPaths(series, indices, scaleX, scaleY, valueRange, hasDots);
  const paths = { suspect, value: buildValuePath(series, indices, scaleX, scaleY), ...marks };
  return [
    createSvg("path", { class: "margin", d: margin, "stroke-width": clamp(slotWidth + 0.3, 1, 14) }),
    ...Object.entries(paths).map(([name, d]) => createSvg("path", { class: name, d })),
  ];
}

// Shades the incidents. While one is selected, the others shrink to strips along the top.
function createIncidentSpans({ series, incidents }, range, scaleX, height) {
  const visible = incidents
    .filter((incident) => isInRange(incident, range))
    .filter((incident) => incident.kind === "silent" || incident.quantities.includes(series.quantity))
    .sort(compareSeverity);
  const selected = visible.find((incident) => incident.id === state.selection.incidentId);
  const createSpan = (incident, style, spanHeight) =>
    createIncidentRect(incident, range, scaleX, { class: `${style} ${incident.severity}`, y: -2, height: spanHeight });
  const hasSelection = state.selection.incidentId !== null;
  const spans = visible.map((incident) => createSpan(incident, "span", hasSelection ? 5 : height + 4));
  // The opacity is that of the group, so that overlapping incidents do not darken each other.
  const group = createSvg("g", { opacity: hasSelection ? 0.8 : 0.18 }, ...spans);
  return selected ? [createSpan(selected, "span selected", height + 4), group] : [group];
}

function createLimitLines({ limits }, [low, high], scaleY, right) {
  return limits.filter(({ value }) => value >= low && value <= high).map(({ value }) =>
    createSvg("path", { class: "limit-line", d: `M${PLOT.left} ${scaleY(value)}H${right}` }));
}

const formatLimit = ({ direction, value, duration }) =>
  `${direction} ${formatNumber(value)}${duration ? ` for ${formatDuration(duration)}` : ""}`;

function createFigure() {
  const caption = createHtml("figcaption", {}, createHtml("b"), createHtml("small"), createHtml("output"));
  return createHtml("figure", {}, caption, createSvg("svg", { role: "img" }));
}

// What drawCursors needs of each figure's last drawing.
const figureLayouts = new WeakMap();

function drawFigure(figure, chart, range, { width, height }) {
  const { series, title } = chart;
  const [right, bottom] = [width - PLOT.right, height - PLOT.axisHeight];
  const indices = findVisibleIndices(series, range);
  const valueRange = computeValueRange(series, indices);
  const scaleX = createScale(...range, PLOT.left, right);
  const scaleY = createScale(...valueRange, bottom, PLOT.top);
  const cursor = createSvg("path", { class: "cursor" });
  // A nested <svg> clips its content to the plot area.
  const area = { x: PLOT.left - 3, width: right - PLOT.left + 6, height: bottom };
  const plot = createSvg("svg", { ...area, viewBox: `${area.x} 0 ${area.width} ${bottom}` },
    ...createIncidentSpans(chart, range, scaleX, bottom),
    ...createLimitLines(series, valueRange, scaleY, right),
    ...createSeriesPaths(series, range, indices, scaleX, scaleY, valueRange),
    cursor);
  updateElement(figure.lastChild, { width, height, "aria-label": title }).replaceChildren(
    ...createTimeAxis(range, scaleX, bottom), ...createValueAxis(valueRange, scaleY, PLOT.left, right), plot);
  setText(figure.querySelector("b"), title);
  setText(figure.querySelector("small"), series.limits.map((limit) => `limit: ${formatLimit(limit)}`).join(", "));
  figureLayouts.set(figure, { series, indices, scaleX, bottom, cursor });
}

// Shows, in every chart, the visible point nearest to the cursor, or without a cursor the last one.
function drawCursors() {
  for (const figure of getElement("charts").children) {
    const { series, indices: [first, stop], scaleX, bottom, cursor } = figureLayouts.get(figure);
    const time = state.cursorTime ?? Infinity;
    let index = clamp(findLowerBound(series.time, time), first, stop - 1);
    if (index > first && time - series.time[index - 1] < series.time[index] - time) index--;
    const hasPoint = stop > first;
    setText(figure.querySelector("output"), hasPoint ? formatPoint(series, index) : "no values in this range");
    const hasCursor = hasPoint && state.cursorTime !== null;
    cursor.setAttribute("d", hasCursor ? `M${scaleX(series.time[index])} 0V${bottom}` : "");
  }
}

function formatPoint(series, index) {
  const [value, margin, raw] = [series.value[index], series.margin[index], series.raw[index] ?? null];
  const parts = [formatExactTime(series.time[index], series.period), QUALITY_NAMES[series.quality[index]]];
  if (margin !== undefined) parts.push(`${formatNumber(value, 6)} ± ${formatNumber(margin, 2)}`);
  else if (value !== null) parts.push(formatNumber(value));
  if (raw !== null) parts.push(`read ${formatNumber(raw)}`);
  return parts.join(" · ");
}
