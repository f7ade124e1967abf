// The data that `simak attention` writes into a page.

/** Little-endian uint16, as fractions of 65535. */
function decodeWeights(base64) {
  const bytes = atob(base64);
  const weights = new Float32Array(bytes.length / 2);
  for (let i = 0; i < weights.length; i++) {
    weights[i] = (bytes.charCodeAt(2 * i) | (bytes.charCodeAt(2 * i + 1) << 8)) / 65535;
  }
  return weights;
}

function showEmbedded() {
  const data = JSON.parse(document.getElementById("maps").textContent);
  const unclaimed = [...document.querySelectorAll("script.weights")];
  for (const map of data.maps) {
    const scripts = unclaimed.splice(0, map.layers.length * map.heads.length);
    map.weights = (layer, head) => decodeWeights(scripts[layer * map.heads.length + head].textContent);
  }
  const element = document.getElementById("viewer");
  element.classList.add("whole-window");
  showAttention(element, data);
}
