// The grid view: a thumbnail of every head, a layer to a row.

const THUMBNAIL_MS_PER_FRAME = 12;

function gridView({ model, map, theme, room }) {
  const [left, top, gap] = [72, 24, 6];
  const [queries, keys] = [map.queries.count, map.keys.count];
  const side = clamp(Math.floor((room.width - left - gap) / map.heads.length) - gap, 56, 200);
  const tall = clamp(Math.round((side * queries) / keys), 28, side);
  const [stepX, stepY] = [side + gap, tall + gap];
  const look = `${side} ${devicePixelRatio} ${theme.paper}`;
  if (map.thumbnails?.look !== look) map.thumbnails = { look, images: [] };
  const { images } = map.thumbnails;

  function thumbnail(layer, head) {
    const pixels = [side * devicePixelRatio, tall * devicePixelRatio];
    return heatImage(map.head(layer, head), [0, queries], [0, keys], ...pixels, theme);
  }

  function paint(context, frame, shown) {
    const [firstLayer, endLayer] = visibleRange(frame.y, frame.height - top, stepY, map.layers.length);
    const [firstHead, endHead] = visibleRange(frame.x, frame.width - left, stepX, map.heads.length);
    const xOf = (head) => left + head * stepX + gap / 2 - frame.x;
    const yOf = (layer) => top + layer * stepY + gap / 2 - frame.y;
    let deadline = null;
    let unfinished = false;
    paintClipped(context, left, top, frame.width, frame.height, () => {
      for (let layer = firstLayer; layer < endLayer; layer++) {
        for (let head = firstHead; head < endHead; head++) {
          const index = layer * map.heads.length + head;
          if (!images[index]) {
            // The clock starts at the first missing thumbnail, so that every frame adds at least one.
            deadline ??= performance.now() + THUMBNAIL_MS_PER_FRAME;
            if (performance.now() < deadline) images[index] = thumbnail(layer, head);
          }
          if (images[index]) context.drawImage(images[index], xOf(head), yOf(layer), side, tall);
          else unfinished = true;
          paintOutline(context, xOf(head), yOf(layer), side, tall, theme.rule, 1);
        }
      }
      paintOutline(context, xOf(shown.head), yOf(shown.layer), side, tall, theme.mark, 3);
    });
    paintClipped(context, 0, top, left, frame.height, () => {
      for (let layer = firstLayer; layer < endLayer; layer++) {
        const y = yOf(layer) + tall / 2;
        paintLabel(context, `layer ${map.layers[layer]}`, left - 4, y, "right", layer === shown.layer, theme);
      }
    });
    paintClipped(context, left, 0, frame.width, top, () => {
      for (let head = firstHead; head < endHead; head++) {
        paintLabel(context, `head ${map.heads[head]}`, xOf(head) + side / 2, 14, "center", head === shown.head, theme);
      }
    });
    return unfinished;
  }

  return {
    width: left + map.heads.length * stepX + gap,
    height: top + map.layers.length * stepY + gap,
    title: `All heads of ${map.kind} attention`,
    subtitle: `${model} · each head is scaled to its own peak`,
    help: "Arrow keys choose a head. Enter or a click opens it.",
    legend: ["0", "¼", "peak"],
    axes: ["layer", "head"],
    paint,
    at(x, y, frame) {
      const layer = indexAt(y - top + frame.y, stepY, map.layers.length);
      const head = indexAt(x - left + frame.x, stepX, map.heads.length);
      return x < left || y < top || layer === null || head === null ? null : { layer, head };
    },
    scrollFor: ({ layer, head }, frame) => [
      scrollToItem(frame.x, frame.width - left, head, stepX),
      scrollToItem(frame.y, frame.height - top, layer, stepY),
    ],
  };
}
