// Tokens as text that can be read, whatever they hold.

const SYMBOLS = { " ": "␣", "\n": "↵", "\r": "␍", "\t": "⇥" };
const ONLY_INVISIBLE = /^[\s\p{Cc}\p{Default_Ignorable_Code_Point}]*$/u;
// The joiners and tags are spared because they shape emoji and Arabic script.
const CONTROLS = /(?![\u200c\u200d\u{e0020}-\u{e007f}])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;
const LONGEST_TOKEN = 200;
const WIDEST_LABEL = 150;

function symbolOf(character) {
  return SYMBOLS[character] ?? `<U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}>`;
}

function visibleText(token) {
  const characters = [...token.replace(ONLY_INVISIBLE.test(token) ? /./gsu : CONTROLS, symbolOf)];
  return characters.slice(0, LONGEST_TOKEN).join("") + (characters.length > LONGEST_TOKEN ? "…" : "") || "∅";
}

/** The tokens' `texts`, their `labels` cut to fit a margin of the canvas, and the `width` of that margin. */
function makeAxis(tokens, font) {
  const ruler = document.createElement("canvas").getContext("2d");
  ruler.font = `bold ${font}`;
  const texts = tokens.map(visibleText);
  let width = 0;
  const labels = texts.map((text) => {
    let label = text.trim();
    const characters = [...label].slice(0, 60);
    while (ruler.measureText(label).width > WIDEST_LABEL) {
      characters.pop();
      label = `${characters.join("")}…`;
    }
    width = Math.max(width, Math.ceil(ruler.measureText(label).width));
    return label;
  });
  return { texts, labels, width, count: tokens.length };
}

/** Strings among `children` become text nodes, never markup. */
function make(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** Isolated, so that a right-to-left token cannot reorder what is around it. */
function tokenElement(text) {
  return make("bdi", { class: "token" }, text);
}
