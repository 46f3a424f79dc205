// The anywidget entry point. It follows a bundle, which defines `start`.

export default {
  render({ model, el }) {
    const waiting = new Map();
    const prefix = Math.random(); // replies go to every display of the model
    let asked = 0;
    const listeners = [];
    /** @type {Host} */
    const host = {
      live: true,
      listen: (callback) => listeners.push(callback),
      ask: (body) =>
        new Promise((resolve, reject) => {
          const id = `${prefix}:${asked++}`;
          waiting.set(id, { resolve, reject });
          model.send({ id, body });
        }),
    };
    const receive = ({ id, body, error }) => {
      if (id === undefined) for (const callback of listeners) callback(JSON.parse(body));
      else if (error !== undefined) waiting.get(id)?.reject(new Error(error));
      else waiting.get(id)?.resolve(JSON.parse(body));
      waiting.delete(id);
    };
    model.on("msg:custom", receive);
    const stop = start(el, JSON.parse(model.get("data")), host);
    return () => {
      model.off("msg:custom", receive);
      stop();
    };
  },
};
