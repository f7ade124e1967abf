// Shows a view in a scrolling window, under a caption, and exports it. Only what is on screen is drawn.
//
// A `frame` is the part {x, y, width, height} of a view that shows. A view has:
//   width, height, title, subtitle, help, and a `legend` of three tick labels if it uses the colour ramp
//   paint(context, frame, selection)    draws the frame at the origin, and returns true if it has more to draw
//   at(x, y, frame)                     the part of a selection that a point of the frame stands for, or null
//   scrollFor(selection, frame, moved)  the scroll position [x, y] at which the selection shows
//   axes                                the fields of the selection that the vertical and horizontal keys move

const CAPTION_HEIGHT = 52;
const LEGEND_WIDTH = 180;
// Its square is 16 megapixels, the largest canvas that every browser makes.
const LARGEST_EXPORT = 4096;

/** The scroll position nearest to `scroll` at which item `index` lies within `length` pixels. */
function scrollToItem(scroll, length, index, step) {
  return index === null ? scroll : clamp(scroll, (index + 1) * step - length, index * step);
}

function captionWidth(context, view, theme) {
  context.font = `bold ${theme.font}`;
  const title = context.measureText(view.title).width;
  context.font = theme.font;
  const text = Math.ceil(Math.max(title, context.measureText(view.subtitle).width));
  return text + 24 + (view.legend ? LEGEND_WIDTH + 24 : 0);
}

function paintCaption(context, width, view, theme) {
  const needed = captionWidth(context, view, theme);
  const left = Math.min(width, needed) - LEGEND_WIDTH - 12;
  paintClipped(context, 0, 0, view.legend ? left - 12 : width, CAPTION_HEIGHT, () => {
    paintText(context, view.title, 12, 18, "left", theme.ink, `bold ${theme.font}`);
    paintText(context, view.subtitle, 12, 37, "left", theme.faint, theme.font);
  });
  if (!view.legend) return;
  for (let x = 0; x < LEGEND_WIDTH; x++) {
    context.fillStyle = `rgb(${theme.ramp[Math.round((x * (SHADES - 1)) / (LEGEND_WIDTH - 1))]})`;
    context.fillRect(left + x, 12, Math.min(2, LEGEND_WIDTH - x), 12);
  }
  paintOutline(context, left, 12, LEGEND_WIDTH, 12, theme.rule, 1);
  ["left", "center", "right"].forEach((align, i) => {
    paintText(context, view.legend[i], left + (i * LEGEND_WIDTH) / 2, 37, align, theme.faint, theme.font);
  });
}

function makeStage() {
  const caption = make("canvas", { role: "img" });
  const canvas = make("canvas", { "aria-hidden": "true" });
  const extent = make("div", { class: "extent" }, canvas);
  // As an application, it gets the arrow keys that a screen reader would otherwise keep.
  const scroller = make("div", { class: "scroller", tabindex: 0, role: "application" }, extent);
  const frame = () => ({
    x: scroller.scrollLeft,
    y: scroller.scrollTop,
    width: scroller.clientWidth,
    height: scroller.clientHeight,
  });
  return {
    element: make("div", { class: "stage" }, caption, scroller),
    scroller,
    frame,
    mount(view, name) {
      Object.assign(extent.style, { width: `${view.width}px`, height: `${view.height}px` });
      scroller.setAttribute("aria-label", `${name} view. ${view.help}`);
      const legend = view.legend ? `. Colours run from 0 to ${view.legend[2]}` : "";
      caption.setAttribute("aria-label", `${view.title}. ${view.subtitle}${legend}`);
    },
    paint(view, shown, theme) {
      const { width, height } = frame();
      paintCaption(prepareCanvas(caption, width, CAPTION_HEIGHT, devicePixelRatio, theme), width, view, theme);
      const size = [Math.min(width, view.width), Math.min(height, view.height)];
      return view.paint(prepareCanvas(canvas, ...size, devicePixelRatio, theme), frame(), shown);
    },
  };
}

/** Downloads the whole view. Along a side too long for a picture, it takes what is on screen. */
async function exportPng(view, onScreen, selection, theme, name) {
  const frame = { ...onScreen };
  if (view.width <= LARGEST_EXPORT) Object.assign(frame, { x: 0, width: view.width });
  if (view.height + CAPTION_HEIGHT <= LARGEST_EXPORT) Object.assign(frame, { y: 0, height: view.height });
  const canvas = make("canvas");
  const width = Math.max(frame.width, captionWidth(canvas.getContext("2d"), view, theme));
  const height = frame.height + CAPTION_HEIGHT;
  const scale = 2 * Math.max(width, height) <= LARGEST_EXPORT ? 2 : 1;
  for (let unfinished = true; unfinished; ) {
    await new Promise((resume) => setTimeout(resume));
    const context = prepareCanvas(canvas, width, height, scale, theme);
    paintCaption(context, width, view, theme);
    context.translate(0, CAPTION_HEIGHT);
    paintClipped(context, 0, 0, frame.width, frame.height, () => (unfinished = view.paint(context, frame, selection)));
  }
  const href = URL.createObjectURL(await new Promise((resolve) => canvas.toBlob(resolve)));
  make("a", { href, download: name }).click();
  // Nothing tells a page when a download has been read.
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
