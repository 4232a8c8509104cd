// The panel of the selected nodes: its heading, the selected incident, the range buttons and the charts.

const MAX_INCIDENT_CHART_COUNT = 12;
const MAX_NODE_BUTTON_COUNT = 12;
const MIN_PRESET_SLOTS = 12;
// The ends of a shorter range are shown with seconds.
const MIN_MINUTE_FORMAT_SPAN_SECONDS = 600;
const RANGE_PRESETS = [
  ["1 h", 3600], ["6 h", 21600], ["24 h", DAY_SECONDS], ["7 d", 7 * DAY_SECONDS], ["30 d", 30 * DAY_SECONDS],
];

// Returns every series of one node, or the selected incident's quantities of several nodes. The quantities of
// the selected incident, or else of the node's open alerts, come first.
function listCharts() {
  const isOpenAlert = (incident) =>
    isOpen(incident) && isAlert(incident) && incident.nodes.includes(state.chartNodes[0]);
  const quantities = getSelectedIncident()?.quantities ??
    state.overview.incidents.filter(isOpenAlert).flatMap((incident) => incident.quantities);
  const isOfIncident = ({ series }) => quantities.includes(series.quantity);
  const hasOneNode = state.chartNodes.length === 1;
  const charts = state.chartNodes.flatMap((name) => {
    const { curves, incidents: incidentsInRange } = state.details.get(name) ?? UNKNOWN_NODE_DETAIL;
    // The overview lacks old incidents, but its copies are the most recent.
    const recentIncidents = state.overview.incidents.filter((incident) => incident.nodes.includes(name));
    const incidents = [...new Map([...incidentsInRange, ...recentIncidents].map((item) => [item.id, item])).values()];
    return curves.map((series) => {
      const title = `${hasOneNode ? "" : `${name} · `}${series.quantity}${series.unit && ` (${series.unit})`}`;
      return { key: JSON.stringify([name, series.quantity]), title, series, incidents };
    });
  });
  if (hasOneNode) return charts.sort((a, b) => isOfIncident(b) - isOfIncident(a));
  return (charts.some(isOfIncident) ? charts.filter(isOfIncident) : charts).slice(0, MAX_INCIDENT_CHART_COUNT);
}

let isChartUpdateScheduled = false;
function scheduleChartUpdate() {
  if (isChartUpdateScheduled) return;
  isChartUpdateScheduled = true;
  requestAnimationFrame(() => {
    isChartUpdateScheduled = false;
    drawNodePanel();
    loadDetails();
  });
}

function drawNodePanel() {
  const [charts, range] = [listCharts(), getViewRange()];
  drawNodeHeading();
  drawIncidentBanner(getSelectedIncident());
  drawRangeControls(range);
  drawViewMarker(range);
  const width = getElement("charts").clientWidth;
  const size = { width, height: Math.floor(clamp(500 / charts.length, 130, 0.7 * width)) };
  renderKeyedList(getElement("charts"), charts, {
    getKey: (chart) => chart.key,
    create: createFigure,
    update: (figure, chart) => drawFigure(figure, chart, range, size),
  });
  drawCursors();
  setText(getElement("node-message"), getNodeMessage(charts, range));
  setText(getElement("resolution"), getResolutionNote(range));
  getElement("chart-help").hidden = !charts.length;
  getElement("limit-key").hidden = !charts.some(({ series }) => series.limits.length);
}

function drawNodeHeading() {
  const { chartNodes } = state;
  const node = chartNodes.length === 1 ? state.nodesByName.get(chartNodes[0]) : undefined;
  const title = chartNodes.length > 1 ? "Nodes of the incident" : `Node ${chartNodes[0]}`;
  setText(getElement("node-name"), chartNodes.length ? title : "No readings yet");
  renderIfChanged(getElement("node-health"), [node?.health, node?.severity], () =>
    (node ? [createHealthBadge(node)] : []));
}

function drawIncidentBanner(incident) {
  const banner = getElement("selected-incident");
  banner.className = incident?.severity ?? "";
  const content = incident && { ...incident, times: formatIncidentTimes(incident), chartNodes: state.chartNodes };
  renderIfChanged(banner, content ?? null, () => (incident ? createIncidentBanner(incident, content.times) : []));
}

function createIncidentBanner(incident, times) {
  const createNodeButton = (label, nodes) => createHtml("button", {
    class: "chip",
    "aria-pressed": String(nodes.slice(0, MAX_CHART_NODE_COUNT)) === String(state.chartNodes),
    onclick: () => navigateTo({ ...state.selection, nodes }),
  }, label);
  const names = incident.nodes.slice(0, MAX_NODE_BUTTON_COUNT);
  const omittedCount = incident.node_count - names.length;
  const nodeButtons = incident.node_count < 2 ? [] : [
    createNodeButton(names.length > MAX_CHART_NODE_COUNT ? `First ${MAX_CHART_NODE_COUNT}` : "All", names),
    ...names.map((name) => createNodeButton(name, [name])),
    omittedCount ? `and ${formatCount(omittedCount)} more` : "",
  ];
  const deselect = () => selectNode(state.chartNodes[0]);
  return [
    createHtml("button", { class: "close", "aria-label": "Deselect the incident", onclick: deselect }, "×"),
    createHtml("p", {}, createBadge(incident.severity), " ", formatIncidentText(incident)),
    createHtml("p", { class: "note" }, `${incident.kind} · ${times}`),
    createHtml("p", { class: "note chips" }, ...nodeButtons),
  ];
}

function drawRangeControls([from, to]) {
  const [first, last] = getFullRange();
  const isUseful = ([, span]) => span < last - first && span >= MIN_PRESET_SLOTS * getChartPeriod();
  const presets = [...RANGE_PRESETS.filter(isUseful), ["All"]];
  const getSpan = ([, span]) => span ?? getFullRange()[1] - getFullRange()[0];
  const showPreset = (preset) => changeRange({ span: getSpan(preset), to: null });
  renderKeyedList(getElement("presets"), presets, {
    getKey: ([label]) => label,
    create: (preset) => createHtml("button", { class: "chip", onclick: () => showPreset(preset) }, preset[0]),
    update: (button, preset) =>
      updateElement(button, { "aria-pressed": to === last && Math.abs(to - from - getSpan(preset)) < 0.001 }),
  });
  const fields = to - from < MIN_MINUTE_FORMAT_SPAN_SECONDS ? SECOND_FIELDS : MINUTE_FIELDS;
  setText(getElement("range"), `${formatTime(from, fields)} – ${formatTime(to, fields)}`);
  getElement("range-controls").hidden = !state.overview.history;
}

function getNodeMessage(charts, range) {
  const [name] = state.chartNodes;
  const node = state.nodesByName.get(name);
  if (!state.details.has(name)) return "";
  if (state.details.get(name).isUnknown && !node) return `No node is named “${name}”.`;
  if (node?.health === "waiting") {
    return "This node is waiting to be admitted. Its readings come out once its period is known.";
  }
  if (node?.mutedUntil) {
    return `Muted until ${formatTime(node.mutedUntil)}. Its readings pass unchecked and raise no incidents.`;
  }
  const hasPoints = ({ series }) => findVisibleIndices(series, range).reduce((first, stop) => stop > first);
  if (charts.some(hasPoints)) return "";
  const isExpired = !report && range[1] < state.overview.history?.start;
  return isExpired ? "The values of this period are no longer stored." : "No values in this range.";
}

function getResolutionNote([from, to]) {
  const details = state.chartNodes.map((name) => state.details.get(name)).filter((detail) => detail?.curves.length);
  const isDownsampled = ({ spacing, full_resolution: ranges }) =>
    spacing > 0 && !ranges.some(([start, end]) => start <= from && end >= to);
  const downsampled = details.find(isDownsampled);
  if (!downsampled) return details.length ? "Every value is shown." : "";
  const exception = report ? ", and every value around incidents" : "; zoom in for every value";
  return `The minimum and maximum of every ${formatDuration(downsampled.spacing)} are shown${exception}.`;
}
