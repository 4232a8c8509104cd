// Times and numbers as text. Times are seconds since the Unix epoch.

// A report uses UTC, like the files that accompany it. The live page uses the browser's zone.
const timeZone = report ? "UTC" : undefined;
const DATE_FIELDS = { day: "numeric", month: "short" };
const MINUTE_FIELDS = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const SECOND_FIELDS = { ...MINUTE_FIELDS, second: "2-digit" };
const YEAR_FIELDS = { year: "numeric" };

const dateFormats = new Map();
function formatFields(time, fields) {
  const key = JSON.stringify(fields);
  if (!dateFormats.has(key)) dateFormats.set(key, new Intl.DateTimeFormat(undefined, { timeZone, ...fields }));
  return dateFormats.get(key).format(Math.round(time * 1000));
}

// Dates include the year unless they and all stored values are in one year.
function getDateFields(time) {
  const { history, end } = state.overview;
  const years = new Set([time, history?.start ?? time, end ?? time].map((item) => formatFields(item, YEAR_FIELDS)));
  return years.size > 1 ? { ...DATE_FIELDS, ...YEAR_FIELDS } : DATE_FIELDS;
}

const formatTime = (time, fields = MINUTE_FIELDS) => formatFields(time, { ...getDateFields(time), ...fields });
const formatFullTime = (time) => formatTime(time, { ...MINUTE_FIELDS, ...YEAR_FIELDS, timeZoneName: "short" });
const formatExactTime = (time, period) =>
  formatTime(time, period < 1 ? { ...SECOND_FIELDS, fractionalSecondDigits: 3 } : SECOND_FIELDS);

function formatDuration(seconds) {
  const units = [[DAY_SECONDS, "days"], [3600, "h"], [60, "min"]];
  const [unitSeconds, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  const decimalCount = unitSeconds > 60 || seconds < 10 ? 1 : 0;
  return `${Number((seconds / unitSeconds).toFixed(decimalCount))} ${unit}`;
}

const formatCount = (count) => count.toLocaleString();

function formatNumber(value, digits = 12) {
  const rounded = Number(value.toPrecision(digits));
  return Math.abs(rounded) >= 1e12 ? rounded.toExponential() : String(rounded);
}

function formatPercent(count, total) {
  if (!total) return "–";
  const percent = (100 * count) / total;
  return count && percent < 0.1 ? "<0.1%" : `${percent.toFixed(count ? 1 : 0)}%`;
}
