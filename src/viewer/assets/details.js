// The panel beside the picture. It says in text what the canvas shows, and reaches keys that are off screen.

const RANKED_KEYS = 8;

function makeDetails(chooseKey) {
  const readout = make("p", { class: "readout", role: "status" });
  const ranking = make("ol", { class: "ranking", "aria-label": "Strongest keys" });
  const rankingSection = make("section", {}, make("h2", {}, "Strongest keys"), ranking);
  const passage = make("p", { class: "passage" });
  const help = make("p", { class: "help" });
  const element = make(
    "aside",
    { "aria-label": "Details", tabindex: 0 },
    help,
    readout,
    rankingSection,
    make("section", {}, make("h2", {}, "All keys"), passage),
  );
  let last = {};
  let chips = [];

  function describe(map, head, { token, key }) {
    const line = (name, axis, index) =>
      make("span", {}, make("span", { class: "name" }, `${name} ${index} `), tokenElement(axis.texts[index]), " ");
    const lines = [make("span", { class: "name" }, `${head.title} `)];
    if (token !== null) lines.push(line("query", map.queries, token));
    if (key !== null) lines.push(line("key", map.keys, key));
    if (token !== null && key !== null) {
      const weight = make("strong", {}, head.row(token)[key].toFixed(4));
      lines.push(make("span", {}, make("span", { class: "name" }, "weight "), weight));
    }
    readout.replaceChildren(...lines);
  }

  function rank(map, row) {
    const items = strongest(row, RANKED_KEYS).map((key) => {
      const parts = [make("span", { class: "name" }, `${key} `), tokenElement(map.keys.texts[key]), " "];
      const button = make("button", { type: "button" }, ...parts, make("span", {}, row[key].toFixed(4)));
      button.onclick = () => chooseKey(key);
      return make("li", {}, button);
    });
    ranking.replaceChildren(...items);
    rankingSection.hidden = items.length === 0;
  }

  function shadePassage(row, theme) {
    const peak = peakOf(row);
    chips.forEach((chip, key) => {
      // Few levels, so that most tokens keep theirs from one row to the next and need no new style.
      const shade = shadeOf(row[key], peak) & ~15;
      if (chip.shade === shade && last.theme === theme) return;
      chip.shade = shade;
      Object.assign(chip.element.style, { background: `rgb(${theme.ramp[shade]})`, color: inkOn(shade, theme) });
    });
  }

  function show(map, head, shown, theme) {
    const { token, key } = shown;
    if (map !== last.map) {
      chips = map.keys.texts.map((text) => ({ element: tokenElement(text.trim()) }));
      passage.replaceChildren();
      for (const chip of chips) passage.append(chip.element, " ");
    }
    const newRow = head !== last.head || token !== last.token;
    const row = token === null ? [] : head.row(token);
    if (newRow || key !== last.key) describe(map, head, shown);
    if (newRow) rank(map, row);
    if (newRow || theme !== last.theme) shadePassage(row, theme);
    last = { map, head, token, key, theme };
  }

  return { element, help, show };
}
