// The incident list with its filters, and the timeline above it.

const INCIDENT_PAGE_SIZE = 100;
const LANE_HEIGHT = 16;
const TIMELINE_LEFT = 44;
const INCIDENT_SORT_KEYS = {
  alerts: (incident) =>
    [isAlert(incident), isOpen(incident), isOpen(incident) && getSeverityRank(incident), incident.start],
  severity: (incident) => [getSeverityRank(incident), isOpen(incident), incident.start],
  newest: (incident) => [incident.start],
};
const incidentList = { hiddenSeverities: new Set(), limit: INCIDENT_PAGE_SIZE, timeline: null };

// Returns `items` in descending order of `getKeys(item)`, an array that is compared element by element.
function sortDescending(items, getKeys) {
  const compare = ([, a], [, b]) => a.reduce((order, key, index) => order || b[index] - key, 0);
  return items.map((item) => [item, getKeys(item)]).sort(compare).map(([item]) => item);
}

const formatIncidentText = ({ text, cause }) => (cause && !text.includes(cause) ? `${text} (${cause})` : text);

function formatIncidentTimes(incident) {
  const duration = formatDuration(getIncidentEnd(incident) - incident.start);
  return `${formatTime(incident.start)} · ${isOpen(incident) ? `open ${duration}` : duration}`;
}

function drawIncidents() {
  const kind = getElement("incident-kind").value;
  const candidates = state.overview.incidents.filter((incident) =>
    (!kind || incident.kind === kind) && [incident.text, ...incident.nodes].some(matchesSearch));
  drawSeverityFilters(candidates);
  const matches = sortDescending(
    candidates.filter((incident) => !incidentList.hiddenSeverities.has(incident.severity)),
    INCIDENT_SORT_KEYS[getElement("incident-order").value]);
  drawTimeline(matches);
  renderKeyedList(getElement("incidents"), matches.slice(0, incidentList.limit), {
    getKey: (incident) => incident.id,
    create: () => createHtml("li", {}, createHtml("button")),
    update: ({ firstChild }, incident) => updateIncidentButton(firstChild, incident),
  });
  const emptyMessage = state.overview.incidents.length ? "No incident matches the filters." : "No incidents.";
  setText(getElement("incident-message"), matches.length ? "" : emptyMessage);
  const canLoadMore = !report && SEVERITIES.some(isSeverityTruncated);
  getElement("more-incidents").hidden = matches.length <= incidentList.limit && !canLoadMore;
}

const countBySeverity = (incidents) => Object.fromEntries(
  SEVERITIES.map((severity) => [severity, incidents.filter((incident) => incident.severity === severity).length]));

// Returns true if the overview may lack older incidents of `severity`.
const isSeverityTruncated = (severity) =>
  countBySeverity(state.overview.incidents)[severity] >= state.overview.incident_limit;

function drawSeverityFilters(incidents) {
  const { hiddenSeverities } = incidentList;
  const counts = countBySeverity(incidents);
  const toggleSeverity = (severity) => {
    if (!hiddenSeverities.delete(severity)) hiddenSeverities.add(severity);
    drawPage();
  };
  renderKeyedList(getElement("severities"), SEVERITIES.toReversed(), {
    getKey: (severity) => severity,
    create: (severity) =>
      createHtml("button", { class: `chip key ${severity}`, onclick: () => toggleSeverity(severity) }),
    update: (button, severity) => {
      setText(button, `${formatCount(counts[severity])}${isSeverityTruncated(severity) ? "+" : ""} ${severity}`);
      updateElement(button, { "aria-pressed": !hiddenSeverities.has(severity) });
    },
  });
}

function updateIncidentButton(button, incident) {
  updateElement(button, {
    class: isOpen(incident) ? "open" : "",
    "aria-current": incident.id === state.selection.incidentId,
    onclick: () => selectIncident(incident),
  });
  const [text, note] = [formatIncidentText(incident), `${incident.kind} · ${formatIncidentTimes(incident)}`];
  renderIfChanged(button, [incident.severity, text, note], () => [
    createBadge(incident.severity),
    createHtml("span", { class: "text" }, text),
    createHtml("span", { class: "note" }, note),
  ]);
}

// Draws one lane per kind over the full range. Bars of higher severity are drawn last, on top.
function drawTimeline(matches) {
  const range = getFullRange();
  // An open incident can start after the newest final slot.
  const incidents = matches.filter((incident) => isOpen(incident) || isInRange(incident, range));
  const kinds = INCIDENT_KINDS.filter((kind) => incidents.some((incident) => incident.kind === kind));
  const [width, bottom] = [getElement("timeline").clientWidth, kinds.length * LANE_HEIGHT];
  const scaleX = createScale(...range, TIMELINE_LEFT, width - PLOT.right);
  const bars = incidents.sort(compareSeverity).map((incident) => {
    const y = kinds.indexOf(incident.kind) * LANE_HEIGHT + 3;
    const bar = createIncidentRect(incident, range, scaleX, { class: `bar ${incident.severity}`, y, height: 10 });
    return updateElement(bar, { onclick: () => selectIncident(incident) }, [createSvg("title", {}, incident.text)]);
  });
  const marker = createSvg("rect", { class: "view-marker", y: 0.5, height: bottom });
  incidentList.timeline = { marker, scaleX, range };
  const timeline = createSvg("svg", { width, height: bottom + 20, role: "img", "aria-label": "Incident timeline" },
    ...createTimeAxis(range, scaleX, bottom),
    ...kinds.map((kind, lane) => createSvg("text", { x: 0, y: lane * LANE_HEIGHT + 12 }, kind)),
    marker, ...bars);
  getElement("timeline").replaceChildren(incidents.length ? timeline : "");
}

// Outlines the range of the charts on the timeline.
function drawViewMarker(viewRange) {
  const { marker, scaleX, range } = incidentList.timeline;
  const [left, right] = viewRange.map((time) => scaleX(clamp(time, ...range)));
  updateElement(marker, { x: left, width: right - left });
}

function attachIncidentControls() {
  getElement("incident-kind").append(...INCIDENT_KINDS.map((kind) => createHtml("option", {}, kind)));
  getElement("incident-kind").onchange = getElement("incident-order").onchange = drawPage;
  getElement("more-incidents").onclick = () => {
    incidentList.limit *= PAGE_GROWTH_FACTOR;
    drawPage();
  };
}
