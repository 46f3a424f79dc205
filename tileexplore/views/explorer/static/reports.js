// Where a configuration's parts come from (see report.py): Python, or the page itself.

// Nobody has asked for what follows a move by itself.
const UNASKED = /^(machine|allocation|fixes|savings|profiler|verdict|benchmark|trace$)/;

/** @returns {KernelReport} */
function cached(key, fetch, given = {}, held = {}) {
  const parts = new Map(Object.entries(given).map(([name, part]) => [name, Promise.resolve(part)]));
  return {
    key,
    has: (name) => parts.has(name) || Object.hasOwn(held, name),
    get(name) {
      const part = parts.get(name) ?? fetch(name);
      parts.set(name, part);
      return part;
    },
    forget(...kinds) {
      for (const name of [...parts.keys(), ...Object.keys(held)])
        if (kinds.includes(name.split("/")[0])) {
          parts.delete(name);
          delete held[name];
        }
    },
  };
}

async function inflate(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

// A part that the page does not hold is asked for, if there is anyone to ask.
export function reportOf(data, key, given, ask) {
  const held = Object.hasOwn(data.configurations, key) ? data.configurations[key] : {};
  const fetch = async (name) => {
    const part = data.parts[held[name]];
    if (part === undefined) return ask ? ask(key, name) : { absent: true, error: data.absent };
    return typeof part === "string" ? inflate(part) : part;
  };
  return cached(key, fetch, given, held);
}

/**
 * For a notebook. Calls `onState(state, report, pinned)` now and, if it is live, at each change.
 * A late part goes to the report that asked for it, and to no other.
 * @param {Data} data
 * @param {Host} host
 * @param {(state: Data, report: KernelReport, pinned: KernelReport | null) => void} onState
 */
export function followStates(data, host, onState) {
  let move = -1;
  let waiting = [];
  /** @type {(KernelReport | null)[]} */
  let reports = [];
  const ask = (key, name) =>
    new Promise((resolve) => {
      const wait = { key, name, resolve };
      const settle = (part) => {
        if (part) {
          waiting = waiting.filter((other) => other !== wait);
          resolve(part);
        }
      };
      waiting.push(wait);
      host.ask({ key, part: name }, { quiet: UNASKED.test(name) }).then(
        ({ part }) => settle(part),
        (error) => settle({ error: error.message }),
      );
    });
  const find = (key, given) =>
    reports.find((report) => report?.key === key) ?? reportOf(data, key, given, host.live && ask);
  /** @param {Data} message */
  function receive({ state, key, name, part }) {
    if (state?.move > move) {
      move = state.move;
      const report = find(state.key, state.parts);
      reports = [
        report,
        state.pinned === state.key ? report : state.pinned === null ? null : find(state.pinned),
      ];
      onState(state, report, reports[1]);
    }
    for (const wait of waiting) if (wait.key === key && wait.name === name) wait.resolve(part);
    waiting = waiting.filter((wait) => wait.key !== key || wait.name !== name);
  }
  receive({ state: data.state });
  if (!host.live) return;
  host.listen(receive);
  host.ask({}, { quiet: true }).then(receive); // the controls may have moved since the copy was made
}

/**
 * For a saved page: the report of these settings, or null if it does not hold it.
 * @param {Data} data
 * @param {Record<string, string>} settings
 */
export function storedReport(data, settings) {
  const moved = data.first.filter(([name, label]) => settings[name] !== label);
  const key = moved.map(([name]) => `${name}=${settings[name]}`).join(",");
  return Object.hasOwn(data.configurations, key) ? reportOf(data, key) : null;
}
