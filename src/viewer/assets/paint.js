// Colours, heat maps and text on a canvas.

const SHADES = 256;

function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}

function peakOf(weights) {
  let peak = 0;
  for (let i = 0; i < weights.length; i++) if (weights[i] > peak) peak = weights[i];
  return peak || 1;
}

/** The style sheet's colours, and a ramp of RGB triples through its three stops. */
function readTheme(element) {
  const style = getComputedStyle(element);
  const colour = (name) => style.getPropertyValue(`--${name}`).trim();
  const rgb = (name) => colour(name).match(/\w\w/g).map((pair) => parseInt(pair, 16));
  const stops = ["low", "middle", "high"].map(rgb);
  const ramp = Array.from({ length: SHADES }, (_, shade) => {
    const half = Math.floor((2 * shade) / SHADES);
    const along = (2 * shade) / (SHADES - 1) - half;
    return stops[half].map((from, channel) => Math.round(from + along * (stops[half + 1][channel] - from)));
  });
  const names = ["paper", "ink", "faint", "rule", "link", "mark"];
  return { ...Object.fromEntries(names.map((name) => [name, colour(name)])), ramp, font: `13px ${style.fontFamily}` };
}

/** The scale is a square root, because one token often takes most of a row and would hide the others. */
function shadeOf(weight, peak) {
  return Math.round(Math.sqrt(weight > 0 ? weight / peak : 0) * (SHADES - 1));
}

function inkOn(shade, theme) {
  return shade > 0.66 * SHADES ? theme.paper : theme.ink;
}

/** The indices [first, end) of the items, `step` pixels apart, that show between `start` and `start + length`. */
function visibleRange(start, length, step, count) {
  return [clamp(Math.floor(start / step), 0, count), clamp(Math.ceil((start + length) / step), 0, count)];
}

/** The index of the item at `offset`, or null. */
function indexAt(offset, step, count) {
  return offset >= 0 && offset < step * count ? Math.floor(offset / step) : null;
}

/** Part of a head in at most `width` by `height` pixels. Each takes its largest weight, so thin lines survive. */
function heatImage({ weights, keys, peak }, [top, bottom], [left, right], width, height, theme) {
  const columns = clamp(Math.floor(width), 1, right - left);
  const rows = clamp(Math.floor(height), 1, bottom - top);
  const columnOf = Int32Array.from({ length: right - left }, (_, i) => (i * columns) / (right - left));
  const pooled = new Float32Array(rows * columns);
  for (let query = top; query < bottom; query++) {
    const to = Math.floor(((query - top) * rows) / (bottom - top)) * columns;
    const from = query * keys + left;
    for (let i = 0; i < columnOf.length; i++) {
      if (weights[from + i] > pooled[to + columnOf[i]]) pooled[to + columnOf[i]] = weights[from + i];
    }
  }
  const image = new ImageData(columns, rows);
  const pixels = image.data.fill(255);
  for (let i = 0; i < pooled.length; i++) {
    const colour = theme.ramp[shadeOf(pooled[i], peak)];
    for (let channel = 0; channel < 3; channel++) pixels[4 * i + channel] = colour[channel];
  }
  const canvas = make("canvas", { width: columns, height: rows });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

/** Sizes and clears a canvas, and returns a context that draws in CSS pixels. */
function prepareCanvas(canvas, width, height, scale, theme) {
  const size = [Math.round(width * scale), Math.round(height * scale)];
  if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const context = canvas.getContext("2d");
  context.setTransform(scale, 0, 0, scale, 0, 0);
  Object.assign(context, { imageSmoothingEnabled: false, textBaseline: "middle", fillStyle: theme.paper });
  context.fillRect(0, 0, width + 1, height + 1);
  return context;
}

function paintText(context, text, x, y, align, colour, font) {
  Object.assign(context, { textAlign: align, fillStyle: colour, font }).fillText(text, x, y);
}

/** The label of a token, a layer or a head, which stands out when it is `current`. */
function paintLabel(context, text, x, y, align, current, theme) {
  paintText(context, text, x, y, align, current ? theme.mark : theme.ink, (current ? "bold " : "") + theme.font);
}

function paintOutline(context, x, y, width, height, colour, lineWidth) {
  Object.assign(context, { strokeStyle: colour, lineWidth });
  context.strokeRect(x - lineWidth / 2, y - lineWidth / 2, width + lineWidth, height + lineWidth);
}

function paintClipped(context, x, y, width, height, paint) {
  context.save();
  context.beginPath();
  context.rect(x, y, width, height);
  context.clip();
  paint();
  context.restore();
}
