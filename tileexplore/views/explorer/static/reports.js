// Where a configuration's parts come from (see report.py): Python, or the page itself.

/** @returns {KernelReport} */
function cached(key, fetch, given = {}, held = []) {
  const parts = new Map(Object.entries(given).map(([name, part]) => [name, Promise.resolve(part)]));
  return {
    key,
    has: (name) => parts.has(name) || held.includes(name),
    get(name) {
      const part = parts.get(name) ?? fetch(name);
      parts.set(name, part);
      return part;
    },
  };
}

/**
 * Calls `onMove(report)` now and at each move. A late part goes to the report that asked for it, and to no other.
 * @param {Data} state
 * @param {Host} host
 * @param {(report: KernelReport) => void} onMove
 */
export function liveReports(state, host, onMove) {
  let move = -1;
  let waiting = [];
  const fetch = (key) => (name) =>
    new Promise((resolve) => {
      const wait = { key, name, resolve };
      const settle = (part) => {
        if (part) {
          waiting = waiting.filter((other) => other !== wait);
          resolve(part);
        }
      };
      waiting.push(wait);
      host.ask({ key, part: name }).then(
        ({ part }) => settle(part),
        (error) => settle({ error: error.message }),
      );
    });
  /** @param {Data} message */
  function receive({ state: next, key, name, part }) {
    if (next?.move > move) {
      move = next.move;
      onMove(cached(next.key, fetch(next.key), next.parts));
    }
    for (const wait of waiting) if (wait.key === key && wait.name === name) wait.resolve(part);
    waiting = waiting.filter((wait) => wait.key !== key || wait.name !== name);
  }
  host.listen(receive);
  receive({ state });
  host.ask({}).then(receive); // the controls may have moved since the widget was made
}

async function inflate(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

function keyOf(data, settings) {
  const moved = data.first.filter(([name, label]) => settings[name] !== label);
  return moved.map(([name]) => `${name}=${settings[name]}`).join(",");
}

/**
 * The report of these settings, or null if the page does not hold it.
 * @param {Data} data
 * @param {Record<string, string>} settings
 */
export function storedReport(data, settings) {
  const key = keyOf(data, settings);
  if (!Object.hasOwn(data.configurations, key)) return null;
  return cached(
    key,
    async (name) => {
      const part = data.parts[data.configurations[key][name]];
      if (part === undefined) return { absent: true, error: data.absent };
      return typeof part === "string" ? inflate(part) : part;
    },
    {},
    Object.keys(data.configurations[key]),
  );
}
