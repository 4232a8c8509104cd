// Constants, DOM helpers and the state that all panels share. The scripts are concatenated into one.
"use strict";

const QUALITY_NAMES = ["good", "unchecked", "replaced", "rejected", "filled", "missing", "suspect"];
const SEVERITIES = ["info", "warning", "critical"];
const INCIDENT_KINDS = ["event", "limit", "fault", "silent"];
const DAY_SECONDS = 86400;
// "Show more" multiplies the length of a list by this.
const PAGE_GROWTH_FACTOR = 4;

const getElement = (id) => document.getElementById(id);
const report = JSON.parse(getElement("report").textContent);

const state = {
  overview: null,
  nodes: [],
  nodesByName: new Map(),
  // Mirrored in the URL fragment. A null `to` follows the newest slot, and a null `span` is the default.
  selection: { nodes: [], incidentId: null, span: null, to: null },
  // The nodes in the charts: those of `selection`, or a default.
  chartNodes: [],
  // By node name: a response of /api/node, or UNKNOWN_NODE_DETAIL.
  details: new Map(),
  cursorTime: null,
};

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const clamp = (value, min, max) => Math.min(Math.max(value, min), max);
const getSeverityRank = ({ severity }) => SEVERITIES.indexOf(severity);
const compareSeverity = (a, b) => getSeverityRank(a) - getSeverityRank(b);
const isOpen = (incident) => incident.end === null;
const isAlert = (incident) => getSeverityRank(incident) > 0;

// Returns the index of the first element of `sorted` that is not less than `value`.
function findLowerBound(sorted, value) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

// Children are appended as DOM nodes or text and never parsed, so a name cannot inject markup.
function updateElement(element, attributes, children = []) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (element.getAttribute(name) !== String(value)) element.setAttribute(name, value);
  }
  element.append(...children);
  return element;
}
const createHtml = (tag, attributes = {}, ...children) =>
  updateElement(document.createElement(tag), attributes, children);
const createSvg = (tag, attributes = {}, ...children) =>
  updateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const createBadge = (text, style = text) => createHtml("span", { class: `badge ${style}` }, text);

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// Replaces the children of `element` only if `inputs` differ from the last call, to keep text selections.
const renderedInputs = new WeakMap();
function renderIfChanged(element, inputs, createChildren) {
  const key = JSON.stringify(inputs);
  if (renderedInputs.get(element) === key) return;
  renderedInputs.set(element, key);
  element.replaceChildren(...createChildren());
}

// Gives `container` one child per item. A child is reused while its key is present, so it keeps the focus.
const childrenByKey = new WeakMap();
function renderKeyedList(container, items, { getKey, create, update }) {
  const previous = childrenByKey.get(container) ?? new Map();
  const current = new Map(items.map((item) => [getKey(item), previous.get(getKey(item)) ?? create(item)]));
  childrenByKey.set(container, current);
  for (const [key, child] of previous) if (!current.has(key)) child.remove();
  const focused = document.activeElement;
  let nextChild = container.firstChild;
  for (const item of items) {
    const child = current.get(getKey(item));
    if (child === nextChild) nextChild = child.nextSibling;
    else container.insertBefore(child, nextChild);
    update?.(child, item);
  }
  // Moving an element blurs it.
  if (focused !== document.activeElement && container.contains(focused)) focused.focus({ preventScroll: true });
}
