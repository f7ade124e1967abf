// The matrix view: a row for each query and a column for each key. Of a cross map, it is the alignment.

const CELL_WITH_LABEL = 15;
const CELL_WITH_VALUE = 30;
const LARGEST_CELL = 44;

/** For each choice of "Cells": a cell's width and height, given the largest at which the whole map shows. */
const CELL_SIZES = {
  auto(width, height) {
    const side = clamp(Math.floor(Math.min(width, height)), CELL_WITH_LABEL, LARGEST_CELL);
    return [width >= CELL_WITH_VALUE ? Math.max(side, CELL_WITH_VALUE) : side, side];
  },
  values: () => [LARGEST_CELL, 24],
  whole: (...whole) => whole.map((size) => clamp(size, 0.001, LARGEST_CELL)),
};

function matrixView({ model, map, head, theme, room, cells }) {
  const { queries, keys } = map;
  const [left, top, margin] = [queries.width + 22, keys.width + 16, 12];
  const [stepX, stepY] = CELL_SIZES[cells](
    (room.width - left - margin) / keys.count,
    (room.height - top - margin) / queries.count,
  );
  let heat = {};

  /** Where labels would overlap it takes every nth, and leaves room around the current one. */
  function eachLabel([first, end], step, current, paint) {
    const every = Math.ceil(CELL_WITH_LABEL / step);
    for (let i = first; i < end; i++) {
      if (i === current || (i % every === 0 && (current === null || Math.abs(i - current) >= every))) paint(i);
    }
  }

  function paintValues(context, [firstQuery, endQuery], [firstKey, endKey], xOf, yOf) {
    const font = theme.font.replace(/^\d+/, stepX < 36 ? 11 : 12);
    const digits = stepX >= LARGEST_CELL && head.peak < 0.1 ? 4 : 2;
    for (let query = firstQuery; query < endQuery; query++) {
      const row = head.row(query);
      for (let key = firstKey; key < endKey; key++) {
        const text = row[key].toFixed(digits);
        if (Number(text) === 0) continue;
        const colour = inkOn(shadeOf(row[key], head.peak), theme);
        paintText(context, text.replace(/^0/, ""), xOf(key + 0.5), yOf(query + 0.5), "center", colour, font);
      }
    }
  }

  function paint(context, frame, { token, key }) {
    const rows = visibleRange(frame.y, frame.height - top, stepY, queries.count);
    const columns = visibleRange(frame.x, frame.width - left, stepX, keys.count);
    if (rows[0] >= rows[1] || columns[0] >= columns[1]) return;
    const xOf = (index) => left + index * stepX - frame.x;
    const yOf = (index) => top + index * stepY - frame.y;
    const size = [(columns[1] - columns[0]) * stepX, (rows[1] - rows[0]) * stepY];
    const part = `${rows} ${columns}`;
    if (heat.part !== part) {
      heat = { part, image: heatImage(head, rows, columns, ...size.map((side) => side * devicePixelRatio), theme) };
    }
    paintClipped(context, left - 2, top - 2, frame.width, frame.height, () => {
      context.drawImage(heat.image, xOf(columns[0]), yOf(rows[0]), ...size);
      paintOutline(context, xOf(0), yOf(0), keys.count * stepX, queries.count * stepY, theme.rule, 1);
      if (stepX >= CELL_WITH_VALUE && stepY >= CELL_WITH_LABEL) paintValues(context, rows, columns, xOf, yOf);
      const [x, width] = key === null ? [xOf(0), keys.count * stepX] : [xOf(key), stepX];
      const [y, height] = token === null ? [yOf(0), queries.count * stepY] : [yOf(token), stepY];
      if (token !== null || key !== null) paintOutline(context, x, y, width, height, theme.mark, 2);
    });
    paintClipped(context, 0, top - 8, left, frame.height, () => {
      eachLabel(rows, stepY, token, (i) => {
        paintLabel(context, queries.labels[i], left - 8, yOf(i + 0.5), "right", i === token, theme);
      });
    });
    paintClipped(context, left - 8, 0, frame.width, top, () => {
      context.rotate(-Math.PI / 2);
      eachLabel(columns, stepX, key, (i) => {
        paintLabel(context, keys.labels[i], 8 - top, xOf(i + 0.5), "left", i === key, theme);
      });
    });
  }

  return {
    width: Math.round(left + keys.count * stepX + margin),
    height: Math.round(top + queries.count * stepY + margin),
    title: head.title,
    subtitle: `${model} · rows attend to columns`,
    help: "Point at a cell, or click to pin it. Arrow keys move the cursor. Esc unpins.",
    legend: ["0", (head.peak / 4).toPrecision(2), head.peak.toPrecision(2)],
    axes: ["token", "key"],
    paint,
    at(x, y, frame) {
      const token = y < top ? null : indexAt(y - top + frame.y, stepY, queries.count);
      const key = x < left ? null : indexAt(x - left + frame.x, stepX, keys.count);
      const beyond = (y >= top && token === null) || (x >= left && key === null);
      return beyond || (x < left && y < top) ? null : { token, key };
    },
    scrollFor: ({ token, key }, frame) => [
      scrollToItem(frame.x, frame.width - left - margin, key, stepX),
      scrollToItem(frame.y, frame.height - top - margin, token, stepY),
    ],
  };
}
