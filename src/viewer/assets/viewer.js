// Joins the toolbar, the stage and the details around one selection.

// Browsers ration changes of the address, and a held key would exceed the ration.
const ADDRESS_DELAY_MS = 120;

/** A map of the data, with labelled axes and heads that know their rows. */
function prepareMap(map, font) {
  const keys = map.keys.length;
  const head = (layer, index) => {
    const weights = map.weights(layer, index);
    return {
      weights,
      keys,
      peak: peakOf(weights),
      row: (query) => weights.subarray(query * keys, (query + 1) * keys),
      title: `Layer ${map.layers[layer]}, head ${map.heads[index]} of ${map.kind} attention`,
    };
  };
  const { kind, layers, heads } = map;
  return { kind, layers, heads, head, queries: makeAxis(map.queries, font), keys: makeAxis(map.keys, font) };
}

/** Calls `compute` again only when its arguments change. */
function keepingLast(compute) {
  let last = null;
  return (...inputs) => {
    if (!last || inputs.some((input, i) => input !== last.inputs[i])) last = { inputs, result: compute(...inputs) };
    return last.result;
  };
}

/**
 * Fills `element`, which is in the document, with a viewer of `data`, in place of any that it had. The data is
 * {model, maps: [{kind, layers, heads, queries, keys, weights(layerIndex, headIndex)}]}. The arguments of `weights`
 * are positions in `layers` and `heads`, and its result is a Float32Array [query][key].
 */
function showAttention(element, data) {
  element.dispatchEvent(new Event("attentionreplaced"));
  element.classList.add("attention");
  let theme = readTheme(element);
  const maps = data.maps.map((map) => prepareMap(map, theme.font));
  let selection = selectionFromHash(location.hash, maps);
  // What the pointer is over. It is shown in place of the selection's fields, and never kept.
  let pointed = null;
  let cells = "auto";
  let frameRequest = 0;
  let addressTimer = 0;

  const stage = makeStage();
  const details = makeDetails((key) => select({ key }));
  const toolbar = makeToolbar(maps, {
    select,
    selectMap: (index) => select(selectionInMap(selection, index, maps)),
    setCells(name) {
      cells = name;
      select({});
    },
    save() {
      const { kind, layers, heads } = maps[selection.map];
      const which = selection.view === "grid" ? "" : `-layer${layers[selection.layer]}-head${heads[selection.head]}`;
      exportPng(currentView(), stage.frame(), selection, theme, `attention-${kind}-${selection.view}${which}.png`);
    },
  });
  element.replaceChildren(toolbar.element, stage.element, details.element);

  const headAt = keepingLast((map, layer, head) => maps[map].head(layer, head));
  const viewOf = keepingLast((name, map, head, theme, cells, width, height) => {
    const view = VIEWS[name].make({ model: data.model, map, head, theme, cells, room: { width, height } });
    stage.mount(view, VIEWS[name].name);
    details.help.textContent = view.help;
    return view;
  });

  function currentView() {
    const { map, view, layer, head } = selection;
    const { width, height } = stage.frame();
    return viewOf(view, maps[map], view === "grid" ? null : headAt(map, layer, head), theme, cells, width, height);
  }

  function redraw() {
    frameRequest ||= requestAnimationFrame(() => {
      frameRequest = 0;
      const shown = { ...selection, ...pointed };
      if (stage.paint(currentView(), shown, theme)) redraw();
      details.show(maps[shown.map], headAt(shown.map, shown.layer, shown.head), shown, theme);
    });
  }

  function select(change) {
    const before = selection;
    selection = { ...selection, ...change };
    pointed = null;
    toolbar.show(selection);
    if (selection.view !== before.view || selection.map !== before.map) stage.scroller.scrollTo(0, 0);
    // A change of head leaves the picture where the reader scrolled it, so that heads can be compared.
    const view = currentView();
    const fields = Object.keys(change);
    if (fields.length === 0 || fields.some((field) => field === "view" || view.axes.includes(field))) {
      stage.scroller.scrollTo(...view.scrollFor(selection, stage.frame(), change));
    }
    redraw();
    clearTimeout(addressTimer);
    addressTimer = setTimeout(writeAddress, ADDRESS_DELAY_MS);
  }

  /** A change of view is a step in the history, so that Back returns to the grid. */
  function writeAddress() {
    if (location.protocol === "about:") return; // A notebook's frame has no address.
    const sameView = selectionFromHash(location.hash, maps).view === selection.view;
    history[sameView ? "replaceState" : "pushState"](history.state, "", hashOf(selection, maps));
  }

  function under(event) {
    const box = stage.scroller.getBoundingClientRect();
    return currentView().at(event.clientX - box.left, event.clientY - box.top, stage.frame());
  }

  function point(at) {
    if (JSON.stringify(at) === JSON.stringify(pointed)) return;
    pointed = at;
    stage.scroller.style.cursor = at ? "pointer" : "";
    redraw();
  }

  const listeners = new AbortController();
  const on = (target, type, listener) => target.addEventListener(type, listener, { signal: listeners.signal });
  on(stage.scroller, "scroll", redraw);
  on(stage.scroller, "pointermove", (event) => point(under(event)));
  on(stage.scroller, "pointerleave", () => point(null));
  on(stage.scroller, "click", (event) => {
    const at = under(event);
    if (at) select(selection.view === "grid" ? { ...at, view: "head" } : at);
  });
  on(stage.scroller, "keydown", (event) => {
    const change = changeForKey(event, selection, maps[selection.map], currentView().axes);
    if (!change) return;
    event.preventDefault();
    select(change);
  });
  on(window, "hashchange", () => select(selectionFromHash(location.hash, maps)));
  on(matchMedia("(prefers-color-scheme: dark)"), "change", () => {
    theme = readTheme(element);
    redraw();
  });
  const resizes = new ResizeObserver(redraw);
  resizes.observe(stage.scroller);
  on(element, "attentionreplaced", () => {
    listeners.abort();
    resizes.disconnect();
    cancelAnimationFrame(frameRequest);
    clearTimeout(addressTimer);
  });
  select({});
}
