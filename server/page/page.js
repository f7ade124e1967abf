// Joins the choice of a model and a task, their form, the result and the attention viewer.

// Far above any model's count, and small enough to list.
const MOST_INDICES = 4096;

/** "0,2-5" as a list, or undefined for all. */
function indicesOf(text, what) {
  if (["", "all"].includes(text.trim())) return undefined;
  return commaList(text).flatMap((item) => {
    const [, first, last = first] = item.match(/^(\d+)(?:-(\d+))?$/) ?? [];
    if (!(+first <= +last && +last < MOST_INDICES)) throw new Error(`${what} must be numbers from 0, such as 0,2-5.`);
    return Array.from({ length: last - first + 1 }, (_, i) => +first + i);
  });
}

function fieldElement({ name, label, tag = "input", required = false, wide = required, attributes }, value) {
  const control = make(tag, { name, dir: "auto", autocomplete: "off", ...attributes });
  Object.assign(control, { value, required });
  return make("label", wide ? { class: "wide" } : {}, label, control);
}

async function loadModels() {
  const { data: models } = await call("models");
  for (const model of models) {
    if (!model.tasks.includes("predict")) model.tasks.push("tokenize");
    if (!model.tasks.includes("fill")) continue;
    // The example needs the model's own mask, which is the spelling that stays one token.
    const { tokens } = await call("tokenize", { model: model.id, text: "<mask>" });
    model.mask = tokens.includes("<mask>") ? "<mask>" : "[MASK]";
  }
  return models;
}

/** What a task works with for one request. `notes` collects the status line. */
function makeJob(model, history, signal) {
  const started = performance.now();
  const seconds = () => (performance.now() - started) / 1000;
  const result = byId("result");
  const notes = [];
  const count = (usage) => {
    if (usage?.prompt_tokens) notes.push(`${usage.prompt_tokens} tokens in`);
    if (usage?.truncated_tokens) notes.push(`${usage.truncated_tokens} more did not fit`);
  };
  return {
    model,
    history,
    signal,
    notes,
    draft: byId("form").elements.text,
    summary: () => [...notes, `${seconds().toFixed(2)} s`].join(" · "),
    show: (...elements) => result.replaceChildren(...elements),
    add(...elements) {
      result.append(...elements);
      result.scrollTop = result.scrollHeight;
    },
    async call(route, body) {
      const reply = await call(route, { model: model.id, ...body }, signal);
      count(reply.usage);
      return reply;
    },
    async stream(route, body, take) {
      let [usage, finish] = [];
      for await (const chunk of chunksOf(route, { model: model.id, ...body }, signal)) {
        const following = result.scrollHeight - result.scrollTop - result.clientHeight < 8;
        chunk.choices.forEach(take);
        if (following) result.scrollTop = result.scrollHeight;
        finish = chunk.choices[0]?.finish_reason ?? finish;
        usage = chunk.usage ?? usage;
      }
      count(usage);
      const written = usage.completion_tokens;
      notes.push(`${written} out${finish === "length" ? ", cut off at the limit" : ""}`);
      notes.push(`${(written / seconds()).toFixed(1)} tokens/s`);
    },
  };
}

function closeViewer() {
  const viewer = byId("viewer");
  viewer.dispatchEvent(new Event("attentionreplaced"));
  viewer.replaceChildren();
  // The viewer keeps its selection in the address, and the next maps need not have that head or token.
  history.replaceState(null, "", location.pathname + location.search);
}

async function showMaps(task, input, job) {
  const [subject, request] = task.attend?.(input, job) ?? ["the text alone", plain(input)];
  const choice = { layers: indicesOf(byId("layers").value, "Layers"), heads: indicesOf(byId("heads").value, "Heads") };
  const reply = await job.call("attention", { ...request, ...choice });
  closeViewer();
  showAttention(byId("viewer"), viewerData(job.model.id, reply));
  job.notes.unshift(`Attention over ${subject}`);
  byId("viewer").scrollIntoView({ block: "nearest" });
  byId("viewer").querySelector("[role=application]").focus({ preventScroll: true });
}

function report(status, error = "") {
  byId("status").textContent = status;
  byId("error").textContent = error;
}

function offerModels(models) {
  const form = byId("form");
  // What the reader typed outlasts a change of model, so that models can be compared.
  const edits = new Map();
  let model, task, fields, messages, running;

  function setRunning(controller) {
    running = controller;
    if (!running && document.activeElement === byId("stop")) byId("run").focus();
    byId("stop").disabled = !running;
    byId("result").setAttribute("aria-busy", Boolean(running));
    for (const id of ["run", "attend"]) byId(id).setAttribute("aria-disabled", Boolean(running));
  }

  function clear() {
    running?.abort();
    setRunning(null);
    messages = [];
    byId("result").replaceChildren();
    closeViewer();
    report("");
  }

  function chooseTask() {
    clear();
    const name = byId("task").value;
    task = TASKS[name];
    fields = task.fields(model);
    const valueOf = (field) => edits.get(`${name} ${field.name}`) ?? field.example ?? "";
    byId("fields").replaceChildren(...fields.map((field) => fieldElement(field, valueOf(field))));
    byId("fields").oninput = ({ target }) => edits.set(`${name} ${target.name}`, target.value);
  }

  function chooseModel() {
    model = models[byId("model").selectedIndex];
    const names = Object.keys(TASKS).filter((name) => model.tasks.includes(name));
    byId("task").replaceChildren(...names.map((name) => new Option(name)));
    const context = model.context ? `, up to ${model.context} tokens` : "";
    byId("about").textContent = model.family + context;
    byId("maps").hidden = !model.tasks.includes("attention");
    byId("layers").value = byId("heads").value = "";
    chooseTask();
  }

  function readForm() {
    const filled = fields.filter(({ name }) => form.elements[name].value !== "");
    return Object.fromEntries(filled.map(({ name, parse = String }) => [name, parse(form.elements[name].value)]));
  }

  function run(job) {
    // The last result would pass for this input's. A conversation goes on.
    if (messages.length === 0) job.show();
    closeViewer();
    return task.run(readForm(), job);
  }

  async function perform(work) {
    if (running) return;
    const controller = new AbortController();
    const job = makeJob(model, messages, controller.signal);
    setRunning(controller);
    report("Running…");
    let failure = "";
    try {
      await work(job);
    } catch (error) {
      failure = error.message;
    }
    if (running !== controller) return;
    setRunning(null);
    if (controller.signal.aborted) report("Stopped");
    else report(failure ? "" : job.summary(), failure);
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    perform(run);
  };
  form.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    const sends = fields.find(({ name }) => name === event.target.name)?.sendsOnEnter && !event.shiftKey;
    const attends = event.target.matches("#maps input");
    if (!(sends || attends || event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    byId(attends ? "attend" : "run").click();
  };
  byId("attend").onclick = () => {
    // A conversation has maps with no new message.
    if (messages.length > 0 || form.reportValidity()) perform((job) => showMaps(task, readForm(), job));
  };
  byId("stop").onclick = () => running.abort();
  byId("clear").onclick = clear;
  byId("task").onchange = chooseTask;
  byId("model").onchange = chooseModel;
  byId("model").replaceChildren(...models.map(({ id }) => new Option(id)));
  chooseModel();
  form.hidden = false;
}

function startPage() {
  loadModels().then(offerModels, (error) => report("Reload the page to try again.", error.message));
}
