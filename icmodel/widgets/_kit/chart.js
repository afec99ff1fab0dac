// Draws a Vega-Lite chart with the Vega that the kernel sends, so that nothing needs the internet.

const OPTIONS = { actions: false, renderer: "svg", defaultStyle: false };

// Every chart carries Vega, but a page runs it only once.
function loadVega(model) {
  globalThis.icmodelVega ??= import(
    URL.createObjectURL(new Blob([model.get("library")], { type: "text/javascript" }))
  ).then(() => globalThis.icmodelVegaEmbed);
  return globalThis.icmodelVega;
}

function render({ model, el }) {
  el.classList.add("ic-chart");
  let shown = null; // the embedded chart, with its template as text
  let drawnFrom;
  let queue = Promise.resolve();

  function replace(next, ...nodes) {
    shown?.embedded.finalize();
    shown = next;
    el.replaceChildren(...nodes);
  }

  async function draw() {
    const figure = model.get("figure");
    if (figure === drawnFrom) return;
    drawnFrom = figure;
    if (!figure) return replace(null);
    const { template, data } = structuredClone(figure); // Vega marks the rows that it is given
    const shape = JSON.stringify(template);
    if (shape === shown?.shape) {
      const { view } = shown.embedded;
      const used = view.getState({ data: () => true, signals: () => false }).data;
      for (const name of Object.keys(data)) if (name in used) view.data(name, data[name]);
      return view.resize().runAsync();
    }
    const node = document.createElement("div");
    const embed = await loadVega(model);
    replace({ shape, embedded: await embed(node, { ...template, datasets: data }, OPTIONS) }, node);
  }

  function redraw() {
    queue = queue
      .then(draw)
      .catch((error) => replace(null, `The chart could not be drawn: ${error.message}`));
  }

  model.on("change:figure", redraw);
  loadVega(model);
  redraw();
  return () => replace(null);
}

export default { render };
