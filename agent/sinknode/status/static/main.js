// Start-up, polling, and the header and footer.

const POLL_INTERVAL_MILLISECONDS = 1000;
const POLL_DELAY_MILLISECONDS_PER_NODE = 0.5;
const MIN_PAGE_WIDTH_PIXELS = 200;
const OUTLIER_RANGE_SLOTS = 240;

function setOverview(overview) {
  const nodes = parseNodeRows(overview.nodes);
  Object.assign(state, { overview, nodes, nodesByName: new Map(nodes.map((node) => [node.name, node])) });
  drawPage();
}

// Without a selection, the charts show the node of the most severe alert: live, of the open ones.
function getDefaultNode() {
  const alerts = state.overview.incidents.filter((incident) => isAlert(incident) && (report || isOpen(incident)));
  const [alert] = sortDescending(alerts, INCIDENT_SORT_KEYS.severity);
  const currentNode = state.nodesByName.get(state.chartNodes[0]);
  const hasValues = (node) => node?.slots > 0;
  return alert?.nodes[0] ?? [currentNode, ...sortNodes(state.nodes)].find(hasValues)?.name ?? state.nodes[0]?.name;
}

function drawPage() {
  // A hidden frame has no width to draw in.
  if (!state.overview || innerWidth < MIN_PAGE_WIDTH_PIXELS) return;
  const { nodes } = state.selection;
  state.chartNodes = nodes.length ? nodes : [getDefaultNode()].filter((name) => name !== undefined);
  drawHeader(state.overview);
  drawSiteTotals(state.overview, state.nodes);
  drawSearchResults();
  drawIncidents();
  drawNodes();
  drawTable();
  drawNodePanel();
  drawFooter(state.overview);
  loadDetails();
}

const countAlerts = (counts) => counts.warning + counts.critical;

function drawHeader({ site, history, end, open_by_severity: openCounts }) {
  const alertCount = report ? 0 : countAlerts(openCounts);
  document.title = `${alertCount ? `(${alertCount}) ` : ""}${site} · sinknode`;
  setText(getElement("site"), site);
  const [first, last] = getFullRange();
  const start = report ? `${formatTime(first)} to` : "up to";
  setText(getElement("when"), history ? `${start} ${formatFullTime(last)}` : "");

  const outlyingTimes = report && history ? [history.start, end].filter((time) => time < first || time > last) : [];
  renderIfChanged(getElement("outliers"), outlyingTimes, () => outlyingTimes.map((time) => {
    const showOutliers = () => setViewRange(OUTLIER_RANGE_SLOTS * getChartPeriod(), time, 0.5);
    return createHtml("button", { class: "link", onclick: showOutliers },
      `Show the values from ${formatTime(time)}, far from the rest`);
  }));
}

function drawSiteTotals(overview, nodes) {
  const severityCounts = report ? countBySeverity(overview.incidents) : overview.open_by_severity;
  const isLowerBound = report && ["warning", "critical"].some(isSeverityTruncated);
  const [slots, lost, suspect, faulty] = ["slots", "lost", "suspect", "faulty"]
    .map((field) => sum(nodes.map((node) => node[field])));
  const alertCount = formatCount(countAlerts(severityCounts));
  const alertStyle = ["critical", "warning"].find((severity) => severityCounts[severity]);
  const figures = [
    [isLowerBound ? `${alertCount}+` : alertCount, report ? "alerts" : "open alerts", alertStyle],
    [formatCount(nodes.filter((node) => !isWaiting(node)).length), "nodes"],
    [formatPercent(slots - lost - suspect - faulty, slots), "passed as read"],
    [formatPercent(lost, slots), "readings lost"],
    [formatPercent(suspect, slots), "suspect"],
    [formatPercent(faulty, slots), "faulty"],
  ];
  renderIfChanged(getElement("figures"), figures, () => figures.map(([figure, label, style = ""]) =>
    createHtml("div", { class: style }, createHtml("dt", {}, label), createHtml("dd", {}, figure))));
}

function drawFooter({ start, vitals: service }) {
  setText(getElement("counted-since"), report || start === null ? "" : `since ${formatTime(start)}`);
  if (!service) return;
  const drops = Object.entries(service.drops).map(([cause, count]) => `${formatCount(count)} ${cause}`);
  setText(getElement("service"), `Broker ${service.broker}, since the agent started: ` +
    `${formatCount(service.received)} messages in, ${formatCount(service.published)} out, ` +
    `${formatCount(service.outbox)} waiting. Left out: ${drops.join(", ") || "nothing"}.`);
}

function showConnectionState(text, style) {
  renderIfChanged(getElement("connection"), text, () => [createBadge(text, style)]);
}

const showConnectionError = () =>
  showConnectionState(report ? "cannot read the report" : "agent not answering", "critical");

async function pollOverview() {
  const parameters = { limit: incidentList.limit };
  const overview = !document.hidden && (await fetchJson("api/overview", parameters).catch(showConnectionError));
  setTimeout(pollOverview, POLL_INTERVAL_MILLISECONDS + state.nodes.length * POLL_DELAY_MILLISECONDS_PER_NODE);
  if (!overview) return;
  if (overview.vitals.connected) showConnectionState("live", "ok");
  else showConnectionState("agent has no broker", "critical");
  // A row that moved between pointerdown and pointerup would lose the click.
  if (!document.querySelector("button:active, .bar:active")) setOverview(overview);
}

attachGestures();
attachIncidentControls();
attachSearch();
addEventListener("popstate", applyFragment);
addEventListener("resize", drawPage);
applyFragment();
if (report) setOverview(report.overview);
else pollOverview();
