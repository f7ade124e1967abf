// The controls above the picture.

function makeToolbar(maps, { select, selectMap, setCells, save }) {
  const options = (texts) => texts.map((text) => make("option", {}, String(text)));
  const menu = (name, texts, choose) => {
    const list = make("select", { "aria-label": name }, ...options(texts));
    list.onchange = () => choose(list.selectedIndex, list.value);
    return { list, label: make("label", {}, name, list) };
  };
  const button = (name, press) => Object.assign(make("button", { type: "button" }, name), { onclick: press });

  const kind = menu("Map", maps.map((map) => map.kind), selectMap);
  const layer = menu("Layer", [], (index) => select({ layer: index }));
  const head = menu("Head", [], (index) => select({ head: index }));
  const cells = menu("Cells", Object.keys(CELL_SIZES), (_, name) => setCells(name));
  const views = Object.entries(VIEWS).map(([view, { name }]) => [view, button(name, () => select({ view }))]);
  const element = make(
    "header",
    {},
    make("h1", {}, "Attention"),
    kind.label,
    make("div", { class: "views", role: "group", "aria-label": "View" }, ...views.map(([, control]) => control)),
    layer.label,
    head.label,
    cells.label,
    button("Export PNG", save),
  );
  let listed = null;

  function show(selection) {
    if (listed !== selection.map) {
      listed = selection.map;
      layer.list.replaceChildren(...options(maps[listed].layers));
      head.list.replaceChildren(...options(maps[listed].heads));
    }
    kind.list.selectedIndex = selection.map;
    layer.list.selectedIndex = selection.layer;
    head.list.selectedIndex = selection.head;
    cells.list.disabled = selection.view !== "matrix";
    for (const [view, control] of views) control.setAttribute("aria-pressed", view === selection.view);
  }

  return { element, show };
}
