// The head view: queries on the left, keys on the right, and a line for each weight.

// Lines that are fainter than this, beside the strongest, could not be seen.
const FAINTEST_LINE = 0.02;
// How many of a query's lines are drawn in the overview, and how many may lead off screen.
const STRONGEST_LINES = 8;

/** The indices of the `count` largest weights above zero, the largest first. */
function strongest(weights, count) {
  const best = [];
  for (let i = 0; i < weights.length; i++) {
    if (!(weights[i] > (best.length < count ? 0 : weights[best[count - 1]]))) continue;
    const place = best.findIndex((other) => weights[other] < weights[i]);
    best.splice(place < 0 ? best.length : place, 0, i);
    best.length = Math.min(best.length, count);
  }
  return best;
}

function headView({ model, map, head, theme, room }) {
  const { queries, keys } = map;
  const [top, step, barWidth] = [26, 22, 80];
  const linesLeft = Math.max(queries.width, 44) + 24;
  const keysAndValues = Math.max(keys.width, 32) + 72;
  const linesRight = linesLeft + clamp(room.width - linesLeft - keysAndValues - barWidth - 20, 60, 220);
  const valuesRight = linesRight + keysAndValues;
  const digits = head.peak < 0.1 ? 4 : 3;
  const fits = (axis, frame) => top + axis.count * step <= frame.height;
  // A column that fits stays in place while the other scrolls.
  const scrollOf = (axis, frame) => (fits(axis, frame) ? 0 : frame.y);
  const rangeOf = (axis, frame) => visibleRange(scrollOf(axis, frame), frame.height - top, step, axis.count);
  const yOf = (axis, index, frame) => top + (index + 0.5) * step - scrollOf(axis, frame);

  function paintLines(context, frame, { token, key }) {
    const line = (from, to, strength, widest) => {
      if (!(strength >= FAINTEST_LINE)) return;
      context.globalAlpha = 0.95 * strength ** 0.6;
      context.lineWidth = 1 + (widest - 1) * strength;
      context.beginPath();
      context.moveTo(linesLeft, yOf(queries, from, frame));
      context.lineTo(linesRight, yOf(keys, to, frame));
      context.stroke();
    };
    Object.assign(context, { strokeStyle: theme.link, lineCap: "round" });
    if (token !== null) {
      const row = head.row(token);
      const peak = peakOf(row);
      const linked = new Set(strongest(row, STRONGEST_LINES));
      for (let [to, end] = rangeOf(keys, frame); to < end; to++) linked.add(to);
      for (const to of linked) line(token, to, row[to] / peak, 4);
    } else if (key !== null) {
      for (let from = 0; from < queries.count; from++) line(from, key, head.row(from)[key] / head.peak, 3);
    } else {
      const [first, end] = rangeOf(queries, frame);
      for (let from = first; from < end; from++) {
        const row = head.row(from);
        for (const to of strongest(row, STRONGEST_LINES)) line(from, to, row[to] / head.peak, 2);
      }
    }
    context.globalAlpha = 1;
  }

  function paintColumns(context, frame, { token, key }) {
    for (let [i, end] = rangeOf(queries, frame); i < end; i++) {
      paintLabel(context, queries.labels[i], linesLeft - 10, yOf(queries, i, frame), "right", i === token, theme);
    }
    const row = token === null ? null : head.row(token);
    const peak = row && peakOf(row);
    for (let [i, end] = rangeOf(keys, frame); i < end; i++) {
      const y = yOf(keys, i, frame);
      paintLabel(context, keys.labels[i], linesRight + 10, y, "left", i === key, theme);
      if (!row) continue;
      const colour = row[i] >= 0.1 * peak ? theme.ink : theme.faint;
      const font = (row[i] === peak ? "bold " : "") + theme.font;
      paintText(context, row[i].toFixed(digits), valuesRight, y, "right", colour, font);
      context.fillStyle = theme.link;
      context.fillRect(valuesRight + 8, y - 6, (barWidth * row[i]) / peak, 11);
    }
    const box = (axis, index, x) =>
      paintOutline(context, x, yOf(axis, index, frame) - 10, axis.width + 10, 19, theme.mark, 1);
    if (token !== null) box(queries, token, linesLeft - queries.width - 15);
    if (key !== null) box(keys, key, linesRight + 5);
  }

  const width = valuesRight + barWidth + 20;
  return {
    width,
    height: top + Math.max(queries.count, keys.count) * step + 8,
    title: head.title,
    subtitle: model,
    help: "Point at a token, or click to pin it. Up and Down move the query, Left and Right the key. Esc unpins.",
    axes: ["token", "key"],
    paint(context, frame, shown) {
      context.translate(-frame.x, 0);
      paintText(context, "query", linesLeft - 10, 12, "right", theme.faint, theme.font);
      paintText(context, "key", linesRight + 10, 12, "left", theme.faint, theme.font);
      if (shown.token !== null) paintText(context, "weight", valuesRight, 12, "right", theme.faint, theme.font);
      paintClipped(context, 0, top, width, frame.height, () => {
        paintLines(context, frame, shown);
        paintColumns(context, frame, shown);
      });
    },
    at(x, y, frame) {
      const [axis, field] = x + frame.x < (linesLeft + linesRight) / 2 ? [queries, "token"] : [keys, "key"];
      const index = indexAt(y - top + scrollOf(axis, frame), step, axis.count);
      return y < top || index === null || x + frame.x > width ? null : { [field]: index };
    },
    scrollFor({ token, key }, frame, moved) {
      const onlyKeyMoved = "key" in moved && !("token" in moved);
      const followsKey = token === null || queries.count === 1 || onlyKeyMoved;
      const [axis, index] = followsKey ? [keys, key] : [queries, token];
      return [frame.x, fits(axis, frame) ? frame.y : scrollToItem(frame.y, frame.height - top, index, step)];
    },
  };
}
