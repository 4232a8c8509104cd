// The search box. It lists matching nodes below itself, and filters the incidents and the table.

const MAX_SEARCH_RESULT_COUNT = 8;

const getSearchText = () => getElement("search").value.trim();
const normalizeText = (text) => text.normalize("NFC").toLowerCase();
const matchesSearch = (text) => normalizeText(text).includes(normalizeText(getSearchText()));
const formatNoMatchMessage = () => `No node matches “${getSearchText()}”.`;

// Returns the nodes to list, an exact match first.
function findSearchResults() {
  const matches = getSearchText() ? state.nodes.filter((node) => matchesSearch(node.name)) : [];
  return sortDescending(matches, (node) => [normalizeText(node.name) === normalizeText(getSearchText())])
    .slice(0, MAX_SEARCH_RESULT_COUNT);
}

function selectSearchResult(name) {
  getElement("search").value = "";
  selectNode(name);
  getElement("charts").focus({ preventScroll: true });
}

function drawSearchResults() {
  const results = findSearchResults();
  renderKeyedList(getElement("search-results"), results, {
    getKey: (node) => node.name,
    create: ({ name }) => createHtml("button", { class: "chip", onclick: () => selectSearchResult(name) }, name),
  });
  setText(getElement("search-message"), getSearchText() && !results.length ? formatNoMatchMessage() : "");
}

function attachSearch() {
  updateElement(getElement("search"), {
    oninput: drawPage,
    onkeydown: (event) => {
      const [first] = event.key === "Enter" ? findSearchResults() : [];
      if (first) selectSearchResult(first.name);
    },
  });
}
