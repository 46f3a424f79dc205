// The anywidget entry point (see wire.py). It offers a line to Python, by name, to any view in the page.

// Into the notebook, if this is JupyterLab. A display's own updates would be lost after a reload or a drag.
function save(notebook, name, { summary, data }) {
  const head = `<div data-tileexplore="${name}">`;
  for (const { outputs } of notebook?.cells ?? [])
    for (let k = 0; k < outputs?.length; k++) {
      const html = outputs.get(k).data["text/html"];
      if (!html?.startsWith?.(head)) continue;
      const start = html.lastIndexOf("\nconst data = ") + 1;
      const script = html.slice(html.indexOf("</div>\n<script>"), start);
      const text = `${head}${summary}${script}const data = ${data};${html.slice(html.indexOf("\n", start))}`;
      const output = outputs.get(k).toJSON();
      if (text !== html) outputs.set(k, { ...output, data: { ...output.data, "text/html": text } });
    }
}

/** @returns {Line} */
function lineOf(model, name, onEnd) {
  const { kernel } = model.widget_manager; // only JupyterLab's manager has one
  const waiting = new Map();
  const prefix = Math.random(); // replies go to every page that has the notebook open
  let asked = 0;

  // A question waits for the running cell to end. The kernel's control channel does not.
  function signal(body) {
    const header = {
      msg_id: `${prefix}:${asked++}`,
      msg_type: "tileexplore_signal",
      session: kernel.clientId,
      username: kernel.username,
      date: new Date().toISOString(),
      version: "5.3",
    };
    const content = { name, body };
    kernel.sendControlMessage({
      channel: "control",
      header,
      parent_header: {},
      metadata: {},
      content,
      buffers: [],
    });
  }

  /** @type {Line} */
  const line = {
    listeners: new Set(),
    ask: (question, { urgent, onStart }) =>
      new Promise((resolve, reject) => {
        const id = `${prefix}:${asked++}`;
        const status = ({ content }) => {
          if (content.execution_state === "busy") onStart?.();
          else if (waiting.has(id)) onEnd(); // another Python, which has never heard of this view
        };
        waiting.set(id, { resolve, reject });
        try {
          if (urgent && kernel?.sendControlMessage) signal(question.body);
          model.send({ id, ...question }, { iopub: { status } });
        } catch {
          onEnd();
        }
      }),
  };
  model.on("msg:custom", ({ id, body, error, copy }) => {
    if (copy) {
      line.copy = copy.data;
      save(model.widget_manager.context?.model, name, copy);
    } else if (id === undefined) for (const callback of line.listeners) callback(JSON.parse(body));
    else if (error !== undefined) waiting.get(id)?.reject(new Error(error));
    else waiting.get(id)?.resolve(JSON.parse(body));
    waiting.delete(id);
  });
  model.on("comm:close", onEnd);
  kernel?.disposed?.connect(onEnd);
  kernel?.statusChanged?.connect((_, status) => /restarting|terminating|dead/.test(status) && onEnd());
  return line;
}

export default {
  initialize({ model }) {
    const name = model.get("name");
    window.tileexploreLines ??= new Map();
    const lines = window.tileexploreLines;
    const announce = () => dispatchEvent(new Event(`tileexplore-${name}`));
    const end = () => lines.get(name) === line && lines.delete(name) && announce();
    const line = lineOf(model, name, end);
    model.widget_manager.get_model(name).then((whole) => {
      if (whole.comm_live === false) return; // it comes from a notebook's saved state
      lines.set(name, line);
      model.on("comm_live_update", () => whole.comm_live || end());
      announce();
    });
  },
  render: ({ model, el }) => follow(el, JSON.parse(model.get("data")), model.get("name")),
};
