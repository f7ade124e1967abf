// Results as elements. All text goes in through `make`, so it is never markup.

/** The server's Content-Security-Policy forbids style attributes, but lets a script set properties. */
function styled(element, style) {
  Object.assign(element.style, style);
  return element;
}

/** Small values keep three digits, so that unlikely choices can still be compared. */
function figure(value) {
  if (value === null) return "not finite";
  return value !== 0 && Math.abs(value) < 0.001 ? value.toExponential(2) : value.toFixed(4);
}

/** `rows` are [label, score]. The scale is 0 to 1, widened for scores that are no probabilities. */
function bars(caption, rows) {
  const low = rows.reduce((least, [, score]) => Math.min(least, score), 0);
  const high = rows.reduce((most, [, score]) => Math.max(most, score), 1);
  const percent = (length) => `${(100 * length) / (high - low)}%`;
  const row = ([label, score]) => {
    const style = { marginLeft: percent(Math.min(score, 0) - low), width: percent(Math.abs(score)) };
    const filled = styled(make("div", score < 0 ? { class: "negative" } : {}), style);
    const bar = make("td", { class: "bar" }, make("div", {}, filled));
    return make("tr", {}, make("th", { scope: "row" }, make("bdi", {}, label)), bar, make("td", {}, figure(score)));
  };
  return make("table", { class: "bars" }, make("caption", {}, caption), ...rows.map(row));
}

/** `text` with its `spans` marked. They are in order, and count code points. */
function marked(text, spans) {
  const characters = [...text];
  const passage = make("p", { class: "text", dir: "auto" });
  let done = 0;
  const upTo = (end) => characters.slice(done, (done = Math.max(done, end))).join("");
  for (const { start, end, label } of spans) {
    passage.append(upTo(start), make("mark", label ? { "data-label": label } : {}, upTo(end)));
  }
  passage.append(upTo(characters.length));
  return passage;
}

/** The cosine of each pair of vectors. */
function similarities(lines, vectors) {
  const dot = (a, b) => a.reduce((sum, value, i) => sum + value * b[i], 0);
  const lengths = vectors.map((vector) => Math.sqrt(dot(vector, vector)));
  const cell = (i, j) => {
    const cosine = dot(vectors[i], vectors[j]) / (lengths[i] * lengths[j]);
    const background = `color-mix(in srgb, var(--middle) ${100 * clamp(cosine, 0, 1)}%, var(--low))`;
    return styled(make("td", {}, cosine.toFixed(3)), { background });
  };
  const heading = (line, i) => make("th", { scope: "row" }, `${i + 1}. `, make("bdi", {}, line));
  const row = (line, i) => make("tr", {}, heading(line, i), ...lines.map((_, j) => cell(i, j)));
  return make(
    "table",
    {},
    make("caption", {}, `Cosine similarity, in ${vectors[0].length} dimensions`),
    make("tr", {}, make("td"), ...lines.map((_, j) => make("th", { scope: "col" }, `${j + 1}`))),
    ...lines.map(row),
  );
}

function tokenChips({ tokens, token_ids }) {
  const chip = (token, i) => make("li", {}, tokenElement(visibleText(token)), make("small", {}, `${token_ids[i]}`));
  return make("ol", { class: "chips" }, ...tokens.map(chip));
}

/** One turn of a conversation, whose `reasoning` and `content` can be added to. */
function turn(speaker, text = "") {
  const reasoning = make("p", { class: "text reasoning", dir: "auto" });
  const content = make("p", { class: "text", dir: "auto" }, text);
  return { element: make("article", {}, make("h2", {}, speaker), reasoning, content), reasoning, content };
}

/** A reply of /v1/attention, as `showAttention` takes it. */
function viewerData(model, { maps, layers, heads, texts, source_texts }) {
  const source = source_texts?.length ? source_texts : texts;
  const prepare = (kind) => {
    const weights = maps[kind];
    const queries = kind === "encoder" ? source : texts;
    return {
      kind,
      layers: layers.slice(0, weights.length),
      heads: heads.slice(0, weights[0].length),
      queries: weights[0][0].length === queries.length ? queries : ["(all)"],
      keys: kind === "decoder" ? texts : source,
      weights: (layer, head) => Float32Array.from(weights[layer][head].flat()),
    };
  };
  return { model, maps: ["encoder", "decoder", "cross"].filter((kind) => kind in maps).map(prepare) };
}
