"""The page that `simak attention --output maps.html` writes, in headless Chromium, against the same command's JSON."""

import base64
import json
import re
import shutil
import struct
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect

MODELS = Path(__file__).resolve().parents[1] / "fixtures/models"
MARKUP = "</script><b>"
COMMENT = "<!--<script>"
OVERRIDE = "\u202eab"
#: Tokens that take the places of these characters in a tiny vocabulary.
ADDED_TOKENS = {"~": MARKUP, "|": COMMENT, "{": OVERRIDE, "}": "\n\n"}
TEXT = f"a{MARKUP}b {COMMENT}{OVERRIDE}\n\nc"
SHOWN_AS = {OVERRIDE: "<U+202E>ab", "\n\n": "↵↵", " ": "␣"}
#: The page holds a weight in 16 bits.
STORAGE_ERROR = 0.5 / 65535 + 1e-7

# A canvas cannot be asked for its text, so this notes what each one has drawn since it was last cleared, and where.
RECORD_TEXT = """
const context = CanvasRenderingContext2D.prototype, {fillText, setTransform} = context;
context.setTransform = function (...args) { this.canvas.texts = []; setTransform.apply(this, args); };
context.fillText = function (text, x, y) {
  const at = this.getTransform().transformPoint({x, y});
  this.canvas.texts.push({text, x: at.x, y: at.y, align: this.textAlign});
  fillText.call(this, text, x, y);
};
"""
DECODE_PNG = """async (base64) => {
  const image = await createImageBitmap(new Blob([Uint8Array.from(atob(base64), (c) => c.charCodeAt(0))]));
  const context = new OffscreenCanvas(image.width, image.height).getContext("2d");
  context.drawImage(image, 0, 0);
  const pixels = new Uint32Array(context.getImageData(0, 0, image.width, image.height).data.buffer);
  const below = pixels.subarray(Math.floor(image.height / 2) * image.width);
  return {size: [image.width, image.height], colours: new Set(below).size};
}"""


def capture(simak, folder, name, *options):
    """Runs a tiny checkpoint that has the added tokens. Its `page(...)` writes the page for more options."""
    model = shutil.copytree(MODELS / name, folder / name)
    tokenizer = json.loads((model / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    for character, token in ADDED_TOKENS.items():
        vocabulary[token] = vocabulary.pop(character)
        entry = {"id": vocabulary[token], "content": token, "special": False}
        tokenizer["added_tokens"].append({**tokenizer["added_tokens"][0], **entry})
    (model / "tokenizer.json").write_text(json.dumps(tokenizer))
    command = ["attention", model, TEXT, *options]
    (result,) = simak.json(*command)

    def page(*more):
        path = folder / f"maps{''.join(more)}.html"
        if not path.exists():
            done = simak.run(*command, *more, "--output", path)
            assert done.returncode == 0, done.stderr
        return path

    maps = {kind: np.array(weights) for kind, weights in result["maps"].items()}
    return SimpleNamespace(page=page, maps=maps, tokens=result["tokens"], source=result.get("source_tokens"))


@pytest.fixture(scope="module")
def gpt2(simak, tmp_path_factory):
    return capture(simak, tmp_path_factory.mktemp("decoder"), "gpt2")


@pytest.fixture(scope="module")
def t5(simak, tmp_path_factory):
    return capture(simak, tmp_path_factory.mktemp("translator"), "t5", "--max-tokens", 4)


class Viewer:
    def __init__(self, page):
        self.page = page
        self.canvas = page.locator("[role=application] canvas")
        self.readout = page.get_by_role("status")

    def open(self, path, address=""):
        self.page.goto("about:blank")
        self.page.goto(f"{path.as_uri()}#{address}")
        self.settle()

    def settle(self):
        self.page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        self.settle()

    def drawn(self, align=None):
        return [text for text in self.canvas.evaluate("(canvas) => canvas.texts") if align in (None, text["align"])]

    def point(self, x, y, click=False):
        box = self.canvas.bounding_box()
        (self.page.mouse.click if click else self.page.mouse.move)(box["x"] + x, box["y"] + y)
        self.settle()

    def expect_address(self, address):
        expect(self.page).to_have_url(re.compile(f"#{address}$"))

    def expect_cell(self, head, query, key):
        found = re.search(r"query (\d+) .* key (\d+) .* weight ([\d.]+)$", self.readout.text_content())
        assert found and (int(found[1]), int(found[2])) == (query, key)
        assert_printed(found[3], head[query, key])


@pytest.fixture(scope="module")
def tab(browser):
    page = browser.new_page(viewport={"width": 1100, "height": 760})
    page.add_init_script(RECORD_TEXT)
    faults = []
    page.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)
    page.on("pageerror", faults.append)
    page.on("request", lambda request: None if request.is_navigation_request() else faults.append(request.url))
    return page, faults


@pytest.fixture
def viewer(tab):
    """Every test also shows that the page logs no error and asks for nothing but itself."""
    page, faults = tab
    faults.clear()
    page.mouse.move(0, 0)
    page.emulate_media(color_scheme="light")
    yield Viewer(page)
    assert faults == []


def assert_printed(text, weight):
    digits = len(text.partition(".")[2])
    assert digits >= 2 and abs(float(text) - weight) <= 0.5 * 10**-digits + STORAGE_ERROR


def shown(tokens):
    return [SHOWN_AS.get(token, token) for token in tokens]


def texts(drawn):
    return [item["text"] for item in drawn]


def test_tokens_stay_text(viewer, gpt2):
    assert set(ADDED_TOKENS.values()) <= set(gpt2.tokens)
    viewer.open(gpt2.page(), f"token={gpt2.tokens.index(MARKUP)}")
    for view in ("Grid", "Head", "Matrix"):
        viewer.page.get_by_role("button", name=view).click()
        viewer.settle()
        assert viewer.page.locator(".passage .token").all_text_contents() == shown(gpt2.tokens)
        expect(viewer.readout).to_contain_text(MARKUP)
        assert viewer.page.locator("b").count() == 0
        assert view == "Grid" or set(shown(gpt2.tokens)) <= set(texts(viewer.drawn()))


def test_the_grid_shows_every_head_and_opens_one(viewer, gpt2):
    viewer.open(gpt2.page())
    labels = {item["text"]: item for item in viewer.drawn()}
    assert list(labels) == ["layer 0", "layer 1", "head 0", "head 1", "head 2"]

    # The middle of each cell of the last thumbnail: the more weight, the darker.
    head = gpt2.maps["decoder"][1, 2]
    x, y = labels["head 2"]["x"], labels["layer 1"]["y"]
    side = x - labels["head 1"]["x"] - 6
    offsets = ((np.arange(len(head)) + 0.5) / len(head) - 0.5) * side
    read = "(canvas, points) => points.map(([x, y]) => canvas.getContext('2d').getImageData(x, y, 1, 1).data[0])"
    red = np.array(viewer.canvas.evaluate(read, [[x + across, y + down] for down in offsets for across in offsets]))
    by_weight = red[np.argsort(head.ravel())]
    assert by_weight[0] > by_weight[-1] and (np.diff(by_weight) <= 0).all()

    viewer.point(x, y, click=True)
    viewer.expect_address("map=decoder&view=head&layer=1&head=2")
    viewer.page.go_back()
    expect(viewer.page.get_by_role("button", name="Grid")).to_have_attribute("aria-pressed", "true")


def test_the_head_view_follows_the_pointer_and_pins(viewer, gpt2):
    viewer.open(gpt2.page(), "view=head&layer=1&head=1")
    head = gpt2.maps["decoder"][1, 1]
    queries = viewer.drawn("right")[1:]
    assert texts(queries) == shown(gpt2.tokens)

    def expect_row(query):
        values = [text for text in texts(viewer.drawn()) if re.fullmatch(r"\d\.\d+", text)]
        for text, weight in zip(values, head[query], strict=True):
            assert_printed(text, weight)
        first = viewer.page.get_by_role("listitem").first.text_content().split()
        assert int(first[0]) == head[query].argmax()
        assert_printed(first[-1], head[query].max())

    viewer.point(queries[5]["x"], queries[5]["y"], click=True)
    viewer.point(queries[7]["x"], queries[7]["y"])
    expect_row(7)
    viewer.page.mouse.move(0, 0)
    viewer.settle()
    expect_row(5)
    viewer.expect_address("map=decoder&view=head&layer=1&head=1&token=5")


@pytest.mark.parametrize("kind", ["encoder", "decoder", "cross"])
def test_the_matrix_prints_each_map_of_a_translator(viewer, t5, kind):
    viewer.open(t5.page(), "view=matrix&layer=1&head=2")
    viewer.page.get_by_label("Map", exact=True).select_option(kind)
    viewer.settle()
    head = t5.maps[kind][1, 2]
    rows, columns = viewer.drawn("right"), viewer.drawn("left")
    assert texts(rows) == shown(t5.source if kind == "encoder" else t5.tokens)
    assert texts(columns) == shown(t5.tokens if kind == "decoder" else t5.source)
    assert (len(rows), len(columns)) == head.shape

    # A cell whose weight rounds to zero is blank.
    values = {(round(item["x"]), round(item["y"])): item["text"] for item in viewer.drawn("center")}
    for (query, key), weight in np.ndenumerate(head):
        assert_printed(values.get((round(columns[key]["x"]), round(rows[query]["y"])), ".00"), weight)
    viewer.point(columns[0]["x"], rows[-1]["y"])
    viewer.expect_cell(head, len(rows) - 1, 0)


def test_a_subset_keeps_the_models_numbers(viewer, t5):
    viewer.open(t5.page("--layers", "1", "--heads", "0,2"), "map=cross&view=matrix&layer=1&head=2&token=0&key=3")
    assert viewer.page.get_by_label("Head", exact=True).locator("option").all_text_contents() == ["0", "2"]
    expect(viewer.readout).to_contain_text("Layer 1, head 2 of cross attention")
    viewer.expect_cell(t5.maps["cross"][1, 2], 0, 3)


def test_an_address_out_of_range_opens_the_grid(viewer, gpt2):
    viewer.open(gpt2.page(), "map=cross&view=constructor&layer=9&head=-1&token=999&key=x")
    viewer.expect_address("map=decoder&view=grid&layer=0&head=0")


def test_the_keyboard_alone_reaches_a_value_and_exports(viewer, gpt2):
    viewer.open(gpt2.page())
    maps = gpt2.maps["decoder"]
    # Past the map, three views, the layer, the head and the export button.
    viewer.press(*["Tab"] * 8)
    expect(viewer.page.get_by_role("application")).to_be_focused()
    expect(viewer.page.get_by_role("application")).to_have_css("outline-style", "solid")
    viewer.press("ArrowDown", "ArrowRight", "Enter", "End", "ArrowUp", "ArrowRight", "ArrowRight")
    query = len(gpt2.tokens) - 2
    viewer.expect_cell(maps[1, 1], query, 1)
    viewer.press("3", "h", "Shift+L", "ArrowRight")
    viewer.expect_cell(maps[0, 2], query, 2)
    viewer.expect_address(f"map=decoder&view=matrix&layer=0&head=2&token={query}&key=2")
    viewer.press("Escape")
    viewer.expect_address("map=decoder&view=matrix&layer=0&head=2")
    with viewer.page.expect_download() as download:
        viewer.press("Shift+Tab", "Enter")
    assert download.value.suggested_filename == "attention-decoder-matrix-layer0-head2.png"


@pytest.mark.parametrize(("view", "scheme"), [("grid", "light"), ("head", "dark"), ("matrix", "light")])
def test_export_gives_a_png_of_the_view(viewer, gpt2, view, scheme):
    viewer.page.emulate_media(color_scheme=scheme)
    viewer.open(gpt2.page(), f"view={view}&token=7")
    with viewer.page.expect_download() as download:
        viewer.page.get_by_role("button", name="Export PNG").click()
    png = download.value.path().read_bytes()
    assert png.startswith(b"\x89PNG\r\n\x1a\n")
    picture = viewer.page.evaluate(DECODE_PNG, base64.b64encode(png).decode())
    assert picture["size"] == list(struct.unpack(">II", png[16:24]))
    box = viewer.canvas.bounding_box()
    assert picture["size"][0] >= 2 * box["width"] and picture["size"][1] > 2 * box["height"]
    assert picture["colours"] > 20
