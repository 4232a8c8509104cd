// The table of loss and faults per node.

const TABLE_PAGE_SIZE = report ? 100 : 15;
const createCountColumn = (title, field) =>
  ({ title, getSortKey: (node) => node[field], format: (node) => formatCount(node[field]) });
const COLUMNS = [
  { title: "Node" },
  { title: report ? "At the end" : "Now", getSortKey: getNodeUrgency },
  {
    title: "Lost",
    getSortKey: (node) => node.lost / node.slots || 0,
    format: (node) => formatPercent(node.lost, node.slots),
  },
  createCountColumn("Suspect", "suspect"),
  createCountColumn("Faulty", "faulty"),
  createCountColumn("Fault incidents", "faults"),
];
const nodeTable = { column: COLUMNS[report ? 4 : 1], limit: TABLE_PAGE_SIZE };

// Returns `nodes` in the order of the selected column. Ties are broken by faulty readings, and then by name.
function sortNodes(nodes) {
  const { getSortKey } = nodeTable.column;
  return getSortKey ? sortDescending(nodes, (node) => [getSortKey(node), node.faulty]) : nodes;
}

function changeTable(changes) {
  Object.assign(nodeTable, changes);
  drawTable();
}

function drawTable() {
  renderKeyedList(getElement("columns"), COLUMNS, {
    getKey: (column) => column.title,
    create: (column) =>
      createHtml("th", {}, createHtml("button", { onclick: () => changeTable({ column }) }, column.title)),
    update: (cell, column) => {
      const order = column.getSortKey ? "descending" : "ascending";
      updateElement(cell, { "aria-sort": column === nodeTable.column ? order : "none" });
    },
  });
  const matches = sortNodes(state.nodes.filter((node) => matchesSearch(node.name)));
  renderKeyedList(getElement("rows"), matches.slice(0, nodeTable.limit), {
    getKey: (node) => node.name,
    create: ({ name }) => createHtml("tr", {},
      createHtml("td", {}, createHtml("button", { onclick: () => selectNode(name) }, name)),
      ...COLUMNS.slice(1).map(() => createHtml("td"))),
    update: ({ cells }, node) => {
      renderIfChanged(cells[1], [node.health, node.severity], () => [createHealthBadge(node)]);
      COLUMNS.forEach(({ format }, index) => format && setText(cells[index], format(node)));
    },
  });
  setText(getElement("table-message"), matches.length || !state.nodes.length ? "" : formatNoMatchMessage());
  const button = getElement("more-nodes");
  button.hidden = matches.length <= nodeTable.limit;
  setText(button, `Show more (${formatCount(nodeTable.limit)} of ${formatCount(matches.length)})`);
  button.onclick = () => changeTable({ limit: PAGE_GROWTH_FACTOR * nodeTable.limit });
}
