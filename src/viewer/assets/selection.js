// What the reader has chosen, and how the address and the keyboard change it.
//
// A selection is {map, view, layer, head, token, key}. `view` is a name, and the rest are positions in the data's
// lists. `token` is the pinned query; it and `key` may be null.

const VIEWS = {
  grid: { name: "Grid", make: gridView },
  head: { name: "Head", make: headView },
  matrix: { name: "Matrix", make: matrixView },
};

function countsOf(map) {
  return { layer: map.layers.length, head: map.heads.length, token: map.queries.count, key: map.keys.count };
}

/** The address names layers and heads by the model's numbers, so a link holds for any subset of them. */
function selectionFromHash(hash, maps) {
  const fields = new URLSearchParams(hash.slice(1));
  const number = (name) => (/^\d+$/.test(fields.get(name)) ? Number(fields.get(name)) : null);
  const index = Math.max(0, maps.findIndex((map) => map.kind === fields.get("map")));
  const map = maps[index];
  const counts = countsOf(map);
  const position = (name) => (number(name) !== null && number(name) < counts[name] ? number(name) : null);
  const firstView = counts.layer * counts.head > 1 ? "grid" : counts.token > 1 ? "matrix" : "head";
  return {
    map: index,
    view: Object.hasOwn(VIEWS, fields.get("view")) ? fields.get("view") : firstView,
    layer: Math.max(0, map.layers.indexOf(number("layer"))),
    head: Math.max(0, map.heads.indexOf(number("head"))),
    token: counts.token === 1 ? 0 : position("token"),
    key: position("key"),
  };
}

function hashOf({ map, view, layer, head, token, key }, maps) {
  const fields = { map: maps[map].kind, view, layer: maps[map].layers[layer], head: maps[map].heads[head], token, key };
  return `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => value !== null))}`;
}

/** The same layer and head of another map, where it has them. Its tokens are not the same. */
function selectionInMap(selection, index, maps) {
  const hash = hashOf({ ...selection, token: null, key: null }, maps);
  return selectionFromHash(hash.replace(maps[selection.map].kind, maps[index].kind), maps);
}

/** The fields of the selection that a key press changes, or undefined for a key that means nothing here. */
function changeForKey(event, selection, map, [vertical, horizontal]) {
  if (event.ctrlKey || event.metaKey || event.altKey) return undefined;
  const counts = countsOf(map);
  const move = (field, by) => {
    const from = selection[field] ?? (by > 0 ? -1 : 0);
    return { [field]: clamp(from + by, 0, counts[field] - 1) };
  };
  // The far jumps go along the queries; with Shift, or with one query, along the keys.
  const far = event.shiftKey || counts[vertical] === 1 ? horizontal : vertical;
  const down = counts[vertical] === 1 ? horizontal : vertical;
  // A matrix's cursor is a cell, so its first move places both ends.
  const cursor = selection.view === "matrix" ? { token: selection.token ?? 0, key: selection.key ?? 0 } : {};
  const moves = {
    ArrowUp: [down, -1],
    ArrowDown: [down, 1],
    ArrowLeft: [horizontal, -1],
    ArrowRight: [horizontal, 1],
    PageUp: [far, -20],
    PageDown: [far, 20],
    Home: [far, -Infinity],
    End: [far, Infinity],
  };
  if (event.key in moves) return { ...cursor, ...move(...moves[event.key]) };
  return {
    l: move("layer", 1),
    L: move("layer", -1),
    h: move("head", 1),
    H: move("head", -1),
    1: { view: "grid" },
    2: { view: "head" },
    3: { view: "matrix" },
    Enter: selection.view === "grid" ? { view: "head" } : undefined,
    Escape: { token: counts.token === 1 ? 0 : null, key: null },
  }[event.key];
}
