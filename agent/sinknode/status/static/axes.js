// Scales, axes and incident rectangles, shared by the charts and the timeline.

const MAX_PIXEL_COORDINATE = 1e6;
const MIN_INCIDENT_WIDTH_PIXELS = 3;
const CHARACTER_WIDTH_PIXELS = 6.5;
const TICK_GAP_PIXELS = 20;
const MAX_VALUE_STEP_COUNT = 5;
const MAX_MARGIN_LABEL_LENGTH = 6;
const MONTH_SECONDS = 30.44 * DAY_SECONDS;
const TIME_STEPS = [
  0.01, 0.05, 0.2, 1, 2, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200,
  ...[1, 2, 4, 7, 14].map((days) => days * DAY_SECONDS),
  ...[1, 2, 3, 6, 12, 24, 60, 120, 240, 1200].map((months) => months * MONTH_SECONDS),
];

// Returns a function that maps [from, to] to the pixel range [fromPixel, toPixel].
function createScale(from, to, fromPixel, toPixel) {
  // The operands are halved so that the difference of two values near Number.MAX_VALUE stays finite.
  return (value) => {
    const pixel = fromPixel + ((value / 2 - from / 2) / (to / 2 - from / 2)) * (toPixel - fromPixel);
    return Math.round(clamp(pixel, -MAX_PIXEL_COORDINATE, MAX_PIXEL_COORDINATE) * 10) / 10;
  };
}

function listMultiples(step, from, to) {
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, index) => (first + index) * step);
}

const getUtcOffset = (time) => (timeZone ? 0 : -new Date(time * 1000).getTimezoneOffset() * 60);

// Returns the times in [from, to] at which the local clock or calendar shows a multiple of `step`.
function listTimeTicks(from, to, step) {
  const [localFrom, localTo] = [from, to].map((time) => time + getUtcOffset(time));
  const localTicks = step < MONTH_SECONDS
    ? listMultiples(step, localFrom, localTo)
    : listMultiples(Math.round(step / MONTH_SECONDS), localFrom / MONTH_SECONDS - 1, localTo / MONTH_SECONDS + 1)
      .map((month) => Date.UTC(1970, month) / 1000);
  return localTicks
    .map((tick) => tick - getUtcOffset(tick - getUtcOffset(tick)))
    .filter((time) => time >= from && time <= to);
}

function formatTimeTick(time, step) {
  if (step >= MONTH_SECONDS) return formatFields(time, { month: "short", ...YEAR_FIELDS });
  if (step < 1) return formatFields(time, { ...SECOND_FIELDS, fractionalSecondDigits: 2 });
  if (step < 60) return formatFields(time, SECOND_FIELDS);
  if ((time + getUtcOffset(time)) % DAY_SECONDS) return formatFields(time, MINUTE_FIELDS);
  return formatFields(time, step < DAY_SECONDS ? DATE_FIELDS : getDateFields(time));
}

function createTimeAxis([from, to], scaleX, bottom) {
  const secondsPerPixel = (to - from) / (scaleX(to) - scaleX(from));
  const isWideEnough = (step) =>
    step / secondsPerPixel >= CHARACTER_WIDTH_PIXELS * formatTimeTick(0, step).length + TICK_GAP_PIXELS;
  const step = TIME_STEPS.find(isWideEnough) ?? TIME_STEPS.at(-1);
  return listTimeTicks(from, to, step).flatMap((time) => {
    const [x, label] = [scaleX(time), formatTimeTick(time, step)];
    const anchor = scaleX(to) - x < 3 * label.length ? "end" : "middle";
    return [
      createSvg("path", { class: "gridline", d: `M${x} 0V${bottom}` }),
      createSvg("text", { x, y: bottom + 13, "text-anchor": anchor }, label),
    ];
  });
}

function createValueAxis([low, high], scaleY, left, right) {
  const minStep = high / MAX_VALUE_STEP_COUNT - low / MAX_VALUE_STEP_COUNT;
  const magnitude = 10 ** Math.floor(Math.log10(minStep));
  const step = [1, 2, 5, 10].map((factor) => factor * magnitude).find((size) => size >= minStep);
  return listMultiples(step, low, high).flatMap((value) => {
    const [y, label] = [scaleY(value), formatNumber(value)];
    return [
      createSvg("path", { class: "gridline", d: `M${left} ${y}H${right}` }),
      // A label too wide for the margin goes above its gridline.
      label.length > MAX_MARGIN_LABEL_LENGTH
        ? createSvg("text", { x: 0, y: y - 2 }, label)
        : createSvg("text", { x: left - 5, y: y + 4, "text-anchor": "end" }, label),
    ];
  });
}

const getIncidentEnd = (incident) => incident.end ?? Math.max(state.overview.end ?? 0, incident.updated);
const isInRange = (incident, [from, to]) => getIncidentEnd(incident) >= from && incident.start <= to;

function createIncidentRect(incident, [from, to], scaleX, attributes) {
  const left = scaleX(clamp(incident.start, from, to));
  const right = scaleX(Math.min(getIncidentEnd(incident), to));
  return createSvg("rect", { x: left, width: Math.max(right - left, MIN_INCIDENT_WIDTH_PIXELS), ...attributes });
}
