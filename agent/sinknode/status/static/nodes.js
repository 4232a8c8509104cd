// Every node as a tile, on a floor map if it has a location and in a grid otherwise.

const MAX_LABELLED_NODE_COUNT = 150;
const MAX_WAITING_TILE_COUNT = 12;
// The styles of a tile, most urgent first. A node with an open incident takes the style of its severity.
const NODE_STYLES = ["critical", "warning", "silent", "info", "muted", "waiting", "unchecked", "ok"];
const LABEL_GAP_PIXELS = 2;
const MAP_PADDING_PIXELS = 14;
const collator = new Intl.Collator(undefined, { numeric: true });
let mapLayoutKey = null;

function parseNodeRows(rows) {
  return rows
    .map(([name, health, slots, lost, faulty, faults, location, suspect, severity, period, mutedUntil]) =>
      ({ name, health, slots, lost, faulty, faults, location, suspect, severity, period, mutedUntil }))
    .sort((a, b) => collator.compare(a.name, b.name));
}

const isWaiting = (node) => node.health === "waiting";
const getNodeStyle = (node) => node.severity ?? node.health;
const getNodeUrgency = (node) => -NODE_STYLES.indexOf(getNodeStyle(node));
const createHealthBadge = (node) => createBadge(node.health, getNodeStyle(node));

function drawNodes() {
  // Stray ids, such as those of passing cars, can outnumber the site's nodes. The table lists them all.
  const omittedNodes = new Set(state.nodes.filter(isWaiting).slice(MAX_WAITING_TILE_COUNT));
  const nodes = state.nodes.filter((node) => !omittedNodes.has(node));
  const isDense = nodes.length > MAX_LABELLED_NODE_COUNT;
  const panel = getElement("nodes-panel");
  panel.classList.toggle("dense", isDense);
  panel.style.setProperty("--dot", `${clamp(Math.floor(300 / Math.sqrt(nodes.length)), 3, 14)}px`);
  const tiles = {
    getKey: (node) => node.name,
    create: ({ name }) => createHtml("button", { onclick: () => selectNode(name), "aria-label": name }, name),
    update: (tile, node) => updateElement(tile, {
      class: `node ${getNodeStyle(node)}`,
      title: `${node.name}: ${node.health}${node.severity ? `, ${node.severity}` : ""}`,
      "aria-pressed": state.chartNodes.includes(node.name),
      "data-health": node.health,
      // Thousands of tab stops would trap the keyboard. The search box reaches every node.
      tabindex: isDense ? -1 : 0,
    }),
  };
  const locatedNodes = nodes.filter((node) => node.location);
  renderKeyedList(getElement("map"), locatedNodes, tiles);
  renderKeyedList(getElement("grid"), nodes.filter((node) => !node.location), tiles);
  layOutMap(locatedNodes, isDense);

  const counts = NODE_STYLES
    .map((style) => [style, state.nodes.filter((node) => getNodeStyle(node) === style).length])
    .filter(([, count]) => count);
  renderIfChanged(getElement("healths"), counts, () =>
    counts.map(([style, count]) => createHtml("span", { class: `key ${style}` }, `${formatCount(count)} ${style}`)));
}

function layOutMap(nodes, isDense) {
  const map = getElement("map");
  const key = JSON.stringify([map.clientWidth, nodes.map((node) => [node.name, isDense || getNodeStyle(node)])]);
  if (key === mapLayoutKey || !nodes.length) return;
  mapLayoutKey = key;
  const [xs, ys] = [0, 1].map((axis) => Float64Array.from(nodes, (node) => node.location[axis]).sort());
  const [spanX, spanY] = [xs, ys].map((sorted) => sorted.at(-1) - sorted[0]);
  const maxHeight = clamp(50 * Math.sqrt(nodes.length), 120, 280);
  const size = { width: map.clientWidth, height: clamp((map.clientWidth * spanY) / spanX || 0, 60, maxHeight) };
  map.style.height = `${size.height}px`;
  const scaleX = createScale(xs[0], xs.at(-1), MAP_PADDING_PIXELS, size.width - MAP_PADDING_PIXELS);
  const scaleY = createScale(ys[0], ys.at(-1), size.height - MAP_PADDING_PIXELS, MAP_PADDING_PIXELS);
  const entries = nodes.map((node, index) => ({
    node,
    tile: map.children[index],
    x: spanX ? scaleX(node.location[0]) : size.width / 2,
    y: spanY ? scaleY(node.location[1]) : size.height / 2,
  }));
  let prefix = "";
  if (isDense) for (const { tile, x, y } of entries) moveTile(tile, x, y);
  else if (!placeLabels(entries, size, "") && (prefix = findCommonPrefix(nodes))) placeLabels(entries, size, prefix);
  setText(getElement("map-note"), prefix && `Names on the map start with “${prefix}”.`);
}

function moveTile(tile, x, y) {
  Object.assign(tile.style, { left: `${x}px`, top: `${y}px` });
}

// Returns the prefix, ending in a separator, that all names have in common, or "".
function findCommonPrefix(nodes) {
  let prefix = nodes[0].name;
  while (!nodes.every(({ name }) => name.startsWith(prefix) && name !== prefix)) prefix = prefix.slice(0, -1);
  return prefix.match(/^.*[-_/.: ]/s)?.[0] ?? "";
}

// Labels the tiles with their names without `prefix`, most urgent first. A tile shifts by up to two rows to
// avoid an overlap, or else collapses to a dot. Returns true if no tile collapsed.
function placeLabels(entries, { width, height }, prefix) {
  for (const { node, tile } of entries) {
    setText(tile, node.name.slice(prefix.length));
    tile.toggleAttribute("data-collapsed", false);
  }
  const measured = entries
    .map((entry) => ({ ...entry, width: entry.tile.offsetWidth, height: entry.tile.offsetHeight }));
  const boxes = [];
  const isFree = (box) => boxes.every((other) =>
    Math.abs(box.x - other.x) >= (box.width + other.width) / 2 + LABEL_GAP_PIXELS ||
    Math.abs(box.y - other.y) >= (box.height + other.height) / 2 + LABEL_GAP_PIXELS);
  for (const entry of sortDescending(measured, ({ node }) => [getNodeUrgency(node)])) {
    const box = [0, -0.5, 0.5, -1, 1, -1.5, 1.5, -2, 2].map((rows) => ({
      ...entry,
      x: clamp(entry.x, entry.width / 2, width - entry.width / 2),
      y: clamp(entry.y + rows * (entry.height + LABEL_GAP_PIXELS), entry.height / 2, height - entry.height / 2),
    })).find(isFree);
    if (box) boxes.push(box);
    entry.tile.toggleAttribute("data-collapsed", !box);
    moveTile(entry.tile, (box ?? entry).x, (box ?? entry).y);
  }
  return boxes.length === entries.length;
}
