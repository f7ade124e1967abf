// What the page does for each task, in the order in which a model's tasks are offered.
//
// A task has:
//   fields(model)            its form. A field's `name` is the request's, and one that is left empty is not sent
//   run(input, job)          asks the server, and shows the result through the `job` of page.js
//   attend(input, job)       [what the maps are of, the request for them], where that is not simply the text

const isTranslator = (model) => model.family === "encoder-decoder";
const linesOf = (text) => text.split("\n").filter((line) => line.trim());
const commaList = (text) => text.split(",").map((item) => item.trim()).filter(Boolean);

function seriesOf(text) {
  try {
    return JSON.parse(text);
  } catch {
    throw new Error("Values must be a JSON list, such as [1, 2.5] or [[1, 2], [3, 4]].");
  }
}

const areaField = (name, label, example, parse) => ({ name, label, example, parse, tag: "textarea", required: true });
const lineField = (name, label, example) => ({ name, label, example, required: true });
const optionField = (name, label, placeholder, parse) => ({ name, label, parse, attributes: { placeholder } });
const numberField = (name, label, example, limits) => {
  const attributes = { type: "number", placeholder: "the model's", ...limits };
  return { name, label, example, parse: Number, attributes };
};

const SAMPLING = [
  numberField("max_tokens", "Most new tokens", "128", { min: 1 }),
  numberField("temperature", "Temperature", "0", { min: 0, step: "any" }),
];
const LANGUAGES = [
  optionField("source_lang", "Source language", "if it takes one"),
  optionField("target_lang", "Target language", "if it takes one"),
];
const SOURCE = "translate English to German: The house is by the river.";
const wave = (length) => `[${Array.from({ length }, (_, i) => (0.5 + 0.4 * Math.sin(i / 2)).toFixed(2)).join(", ")}]`;
const PASSAGES = [
  "Herons build their nests in early spring.",
  "Wading birds start to breed in March.",
  "The ferry leaves at noon.",
].join("\n");

const TASKS = {
  chat: {
    fields: () => [
      { ...areaField("text", "Message", "Why is the sky blue?"), sendsOnEnter: true },
      { ...optionField("system", "System message", "the model's"), wide: true },
      ...SAMPLING,
    ],
    async run({ text, system, ...options }, job) {
      const messages = conversation(system, job.history, text);
      const [question, reply] = [turn("You", text), turn("Model")];
      job.add(question.element, reply.element);
      job.draft.value = "";
      try {
        await job.stream("chat/completions", { messages, ...options }, ({ delta }) => {
          reply.reasoning.append(delta.reasoning_content ?? "");
          reply.content.append(delta.content ?? "");
        });
      } catch (error) {
        // A stopped reply stays as far as it got. A failed turn is forgotten, and can be sent again.
        if (!job.signal.aborted) {
          for (const { element } of [question, reply]) element.remove();
          job.draft.value ||= text;
          throw error;
        }
      }
      job.history.push(messages.at(-1), { role: "assistant", content: reply.content.textContent });
    },
    // With no new message, the maps are of the prompt that the last reply was written from.
    attend: ({ text, system }, { history }) => [
      "the conversation up to your last message",
      { messages: conversation(system, text ? history : history.slice(0, -1), text) },
    ],
  },
  generate: {
    fields: (model) =>
      isTranslator(model)
        ? [areaField("text", "Source", SOURCE), ...SAMPLING, ...LANGUAGES]
        : [areaField("text", "Text to continue", "The old lighthouse keeper opened the door and"), ...SAMPLING],
    run({ text, ...options }, job) {
      const prompt = isTranslator(job.model) ? [] : [make("span", { class: "prompt" }, text)];
      const passage = make("p", { class: "text", dir: "auto" }, ...prompt);
      job.show(passage);
      return job.stream("completions", { prompt: text, ...options }, (choice) => passage.append(choice.text));
    },
    attend: (input, { model }) =>
      isTranslator(model) ? ["the source and a new output", { max_tokens: 128, ...input }] : ["the text", plain(input)],
  },
  score: {
    fields: (model) =>
      isTranslator(model)
        ? [areaField("text", "Source", SOURCE), areaField("target", "Target", "Das Haus liegt am Fluss."), ...LANGUAGES]
        : [areaField("text", "Text", "The capital of France is Paris.")],
    async run(input, job) {
      const { token_ids, logprobs, perplexity } = await job.call("score", input);
      const text = input.target ?? input.text;
      const { tokens, offsets, token_ids: spelled } = await job.call("tokenize", { text });
      const characters = [...text];
      const texts = offsets.map((span, i) => visibleText(characters.slice(...span).join("") || tokens[i]));
      // A target with a vocabulary or a language tag of its own has other tokens than /v1/tokenize gives.
      const agrees = `${token_ids.slice(-spelled.length)}` === `${spelled}`;
      const names = (agrees ? texts : token_ids.map((id) => `id ${id}`)).slice(-logprobs.length);
      const rows = names.map((name, i) => [name, Math.exp(logprobs[i])]);
      job.show(bars(`Perplexity ${figure(perplexity)}. The probability of each token, given those before it:`, rows));
    },
    attend: (input) => (input.target ? ["the source and the target", input] : ["the text", plain(input)]),
  },
  rerank: {
    fields: () => [
      lineField("query", "Query", "When do herons nest?"),
      areaField("documents", "Passages, one a line", PASSAGES, linesOf),
    ],
    async run(input, job) {
      const { results } = await job.call("rerank", input);
      job.show(bars("Relevance", results.map((result) => [input.documents[result.index], result.relevance_score])));
    },
    attend: ({ documents }) => ["the first passage alone", plain({ text: documents?.[0] })],
  },
  classify: {
    fields: () => [
      areaField("text", "Text", "A warm, funny film that I would gladly see again."),
      { ...optionField("labels", "Your own labels, for an entailment model", "cinema, sport", commaList), wide: true },
    ],
    async run(input, job) {
      const { labels } = await job.call("classify", input);
      job.show(bars("Labels", labels.map(({ label, score }) => [label, score])));
    },
  },
  tag: {
    fields: () => [areaField("text", "Text", "Charles Darwin sailed from Plymouth with the Royal Navy.")],
    async run(input, job) {
      const { entities } = await job.call("tag", input);
      const rows = entities.map(({ label, text, score }) => [`${label}: ${text}`, score]);
      job.show(marked(input.text, entities), bars(rows.length ? "Entities" : "No entities", rows));
    },
  },
  answer: {
    fields: () => [lineField("question", "Question", "When do herons nest?"), areaField("text", "Text", PASSAGES)],
    async run(input, job) {
      const answer = await job.call("answer", input);
      job.show(marked(input.text, [answer]), bars("Answer", [[answer.text, answer.score]]));
    },
  },
  fill: {
    fields: (model) => [areaField("text", "Text with masks", `Paris is the ${model.mask} of France.`)],
    async run(input, job) {
      const { candidates, masks = [candidates] } = await job.call("fill", input);
      const rows = (mask) => mask.map(({ text, score }) => [visibleText(text), score]);
      job.show(...masks.map((mask, i) => bars(`Mask ${i + 1}`, rows(mask))));
    },
  },
  predict: {
    fields: ({ context }) => [areaField("values", "A number or a list for each step", wave(context ?? 20), seriesOf)],
    async run(input, job) {
      const { values } = await job.call("predict", input);
      job.show(make("p", {}, "Prediction: ", make("strong", {}, values.map(figure).join(", "))));
    },
    attend: (input) => ["the values", input],
  },
  embed: {
    fields: () => [areaField("input", "Texts, one a line", PASSAGES, linesOf)],
    async run({ input }, job) {
      const { data } = await job.call("embeddings", { input });
      job.show(similarities(input, data.map(({ embedding }) => embedding)));
    },
    attend: ({ input }) => ["the first line", plain({ text: input?.[0] })],
  },
  tokenize: {
    fields: () => [areaField("text", "Text", "Tokenizers split unfamiliar words: naïveté, 3.14159.")],
    run: async (input, job) => job.show(tokenChips(await job.call("tokenize", input))),
  },
};

function conversation(system, history, text) {
  const message = (role, content) => (content ? [{ role, content }] : []);
  return [...message("system", system), ...history, ...message("user", text)];
}

/** The request for the maps of a text, with no chat template around it. */
function plain({ text }) {
  return { text, raw: true };
}
