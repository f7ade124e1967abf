// Calls to the server. Addresses are relative, so that the page works under a proxy's path prefix.

const byId = (id) => document.getElementById(id);
let apiKey = "";

/** Resolves to whether the reader gave a key. */
function askForKey() {
  const dialog = byId("key-dialog");
  byId("key-reason").textContent = apiKey ? "The server refused that key." : "This server needs an API key.";
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      apiKey = byId("key").value.trim();
      byId("key").value = "";
      resolve(dialog.returnValue === "use");
    };
  });
}

async function respond(route, body, signal) {
  const headers = { "Content-Type": "application/json", ...(apiKey && { Authorization: `Bearer ${apiKey}` }) };
  const method = body ? "POST" : "GET";
  const response = await fetch(`v1/${route}`, { method, headers, body: JSON.stringify(body), signal }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  // A proxy's error need not be JSON.
  const failure = await response.json().catch(() => null);
  if (response.status === 401 && (await askForKey())) return respond(route, body, signal);
  throw new Error(failure?.error?.message ?? `The server answered with status ${response.status}.`);
}

async function call(route, body, signal) {
  return (await respond(route, body, signal)).json();
}

/** The chunks of a streamed reply. */
async function* chunksOf(route, body, signal) {
  const response = await respond(route, { ...body, stream: true, stream_options: { include_usage: true } }, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let part; !(part = await reader.read()).done; ) {
    const lines = (unfinished + part.value).split("\n");
    unfinished = lines.pop();
    for (const line of lines.filter((line) => line.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      const chunk = JSON.parse(line.slice("data: ".length));
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
  throw new Error("The connection ended before the reply did.");
}
