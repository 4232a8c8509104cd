// Loads data from the agent's API, or from the compressed data that a report embeds.

const REQUEST_TIMEOUT_MILLISECONDS = 20000;
// Downsampled data is requested again once its range is more than this many times the visible range.
const MAX_DOWNSAMPLED_SPAN_RATIO = 2.5;
const UNKNOWN_NODE_DETAIL = { isUnknown: true, curves: [], incidents: [] };
const reportDetails = new Map(report?.details);

// Returns the decoded response, or null for status 404.
async function fetchJson(path, parameters) {
  const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MILLISECONDS);
  const response = await fetch(`${path}?${new URLSearchParams(parameters)}`, { signal });
  if (response.status === 404) return null;
  if (!response.ok) throw new Error(`${path}: ${response.status} ${response.statusText}`);
  return response.json();
}

async function decodeReportDetail(name) {
  if (!reportDetails.has(name)) return UNKNOWN_NODE_DETAIL;
  const bytes = Uint8Array.from(atob(reportDetails.get(name)), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

// Requests half a span more on each side, so that a pan has data to show before the next response.
async function fetchDetail(name, [from, to]) {
  const request = { name, from: from - (to - from) / 2, to: to + (to - from) / 2 };
  const { end } = state.overview;
  return { ...((await fetchJson("api/node", request)) ?? UNKNOWN_NODE_DETAIL), request, end };
}

function isDetailCurrent(name, [from, to]) {
  if (!state.details.has(name)) return false;
  if (report) return true;
  const { request, spacing, end } = state.details.get(name);
  const hasNewSlots = end !== state.overview.end && request.to >= end;
  const isTooCoarse = spacing > 0 && request.to - request.from > MAX_DOWNSAMPLED_SPAN_RATIO * (to - from);
  return request.from <= from && request.to >= to && !hasNewSlots && !isTooCoarse;
}

// Loads what the charts lack, one request at a time, and redraws them after each response.
let isLoading = false;
async function loadDetails() {
  if (isLoading) return;
  isLoading = true;
  try {
    // The selection and the range can change while a request is pending.
    const listOutdatedNodes = () => state.chartNodes.filter((name) => !isDetailCurrent(name, getViewRange()));
    for (let names; (names = listOutdatedNodes()).length; ) {
      for (const name of names) {
        const request = report ? decodeReportDetail(name) : fetchDetail(name, getViewRange());
        const detail = await request.catch(showConnectionError);
        if (!detail) return;
        state.details.set(name, detail);
        drawNodePanel();
      }
    }
  } finally {
    isLoading = false;
  }
  for (const name of state.details.keys()) if (!state.chartNodes.includes(name)) state.details.delete(name);
}
