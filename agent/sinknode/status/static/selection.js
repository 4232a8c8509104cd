// The selected nodes, incident and time range, and their copy in the URL fragment.

const MAX_CHART_NODE_COUNT = 6;
const INCIDENT_PADDING_SLOTS = 30;
const FALLBACK_PERIOD_SECONDS = 60;
const MIN_SPAN_SLOTS = 4;
// The default span of the live page is one day, within these bounds.
const MIN_DEFAULT_SPAN_SLOTS = 100;
const MAX_DEFAULT_SPAN_SLOTS = 2880;
const FRAGMENT_DELAY_MILLISECONDS = 200;
let fragmentTimer;

const getNodePeriod = (name) => state.nodesByName.get(name)?.period || FALLBACK_PERIOD_SECONDS;
const getChartPeriod = () => getNodePeriod(state.chartNodes[0]);

function getSelectedIncident() {
  const incidentLists = [state.overview, ...state.details.values()].map((source) => source.incidents);
  return incidentLists.flat().find((incident) => incident.id === state.selection.incidentId);
}

// Returns the range that "All" shows.
function getFullRange() {
  const { history } = state.overview;
  const now = Date.now() / 1000;
  return history ? [history.view_start, history.view_end] : [now - 3600, now];
}

function getIncidentRange(incident) {
  const end = getIncidentEnd(incident);
  const period = getNodePeriod(incident.nodes[0]);
  const padding = Math.max((end - incident.start) / 2, INCIDENT_PADDING_SLOTS * period);
  return [incident.start - padding, Math.min(end + padding, Math.max(state.overview.end ?? end, end))];
}

// Returns [from, to] of the charts.
function getViewRange() {
  const { span, to } = state.selection;
  const [first, last] = getFullRange();
  if (span !== null) return [(to ?? last) - span, to ?? last];
  const incident = getSelectedIncident();
  if (incident) return getIncidentRange(incident);
  if (report) return [first, last];
  const period = getChartPeriod();
  const defaultSpan = clamp(DAY_SECONDS, MIN_DEFAULT_SPAN_SLOTS * period, MAX_DEFAULT_SPAN_SLOTS * period);
  return [Math.max(last - defaultSpan, first), last];
}

// Shows `span` seconds, with `anchorTime` at `anchorFraction` of the width, as far as the data allows.
function setViewRange(span, anchorTime, anchorFraction) {
  const { history, end } = state.overview;
  if (!history) return;
  const [viewFrom, viewTo] = getViewRange();
  const [first, last] = [Math.min(history.start, viewFrom), Math.max(end, viewTo)];
  const clampedSpan = Math.min(Math.max(span, MIN_SPAN_SLOTS * getChartPeriod()), last - first);
  const to = clamp(anchorTime + (1 - anchorFraction) * clampedSpan, first + clampedSpan, last);
  changeRange({ span: clampedSpan, to: to === history.view_end ? null : to });
}

function changeRange(range) {
  // The nodes are fixed too, or a new alert would replace the chart that is being examined.
  Object.assign(state.selection, range, { nodes: state.chartNodes });
  // Browsers limit the rate of replaceState.
  clearTimeout(fragmentTimer);
  const updateFragment = () => history.replaceState(null, "", formatFragment(state.selection));
  fragmentTimer = setTimeout(updateFragment, FRAGMENT_DELAY_MILLISECONDS);
  scheduleChartUpdate();
}

function formatFragment({ nodes, incidentId, span, to }) {
  const entries = [...nodes.map((name) => ["node", name]), ["incident", incidentId], ["span", span], ["to", to]];
  return `#${new URLSearchParams(entries.filter(([, value]) => value !== null))}`;
}

function parseFragment() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const parseSeconds = (name) => {
    const seconds = Number(parameters.get(name));
    return seconds >= 0.001 && seconds < 1e11 ? seconds : null;
  };
  return {
    nodes: [...new Set(parameters.getAll("node"))].slice(0, MAX_CHART_NODE_COUNT),
    incidentId: parameters.get("incident"),
    span: parseSeconds("span"),
    to: parseSeconds("to"),
  };
}

function applyFragment() {
  clearTimeout(fragmentTimer);
  state.selection = parseFragment();
  state.cursorTime = null;
  drawPage();
}

// Adds a browser history entry for `selection`, and scrolls the charts into view.
function navigateTo(selection) {
  history.pushState(null, "", formatFragment(selection));
  applyFragment();
  const { top } = getElement("node-panel").getBoundingClientRect();
  if (top < 0 || top > innerHeight / 3) getElement("node-panel").scrollIntoView();
}

// The time range is kept for comparing nodes, unless it belongs to an incident.
function selectNode(name) {
  const range = state.selection.incidentId === null ? {} : { span: null, to: null };
  navigateTo({ ...state.selection, nodes: [name], incidentId: null, ...range });
}

function selectIncident(incident) {
  // An explicit range lets a bookmark find a closed incident that has dropped out of the overview.
  const [from, to] = getIncidentRange(incident);
  const range = isOpen(incident) ? { span: null, to: null } : { span: to - from, to };
  navigateTo({ nodes: incident.nodes, incidentId: incident.id, ...range });
}
