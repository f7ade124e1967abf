"""simak's recurrent models in PyTorch. A model's `state_dict` is its checkpoint, which docs/recurrent.md defines.

Batches are padded on the right, and come with their lengths. E, D and A are the widths of the encoder's output, the
decoder and the attention.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.functional import linear
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

Config: TypeAlias = dict[str, Any]
#: What one layer remembers: (h,), or (h, c) in an LSTM.
LayerState: TypeAlias = tuple[Tensor, ...]

CELLS = {"elman": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda x: x,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "relu": torch.relu,
}
ATTENTIONS = {
    "sequence_to_sequence": ["none", "bahdanau", "luong_dot", "luong_general", "luong_concat"],
    "classification": ["none", "pooling"],
    "regression": ["none", "pooling"],
}


class Memory(NamedTuple):
    """The encoder's output, as each step of the decoder reads it."""

    values: Tensor  # [batch, source, E]
    keys: Tensor  # The values, projected for the score.
    padding: Tensor  # [batch, source]

    def select(self, rows: Tensor) -> "Memory":
        values = self.values[rows]
        return Memory(values, values if self.keys is self.values else self.keys[rows], self.padding[rows])


class State(NamedTuple):
    """The decoder between two steps."""

    layers: list[LayerState]
    output: Tensor  # What the logits are read from, and what input feeding passes on: [batch, D].

    def select(self, rows: Tensor) -> "State":
        return State([tuple(part[rows] for part in layer) for layer in self.layers], self.output[rows])


def padding_of(states: Tensor, lengths: Tensor) -> Tensor:
    return torch.arange(states.shape[1]) >= lengths[:, None]


def weigh(scores: Tensor, values: Tensor, padding: Tensor) -> tuple[Tensor, Tensor]:
    """The context [batch, E] and the attention weights [batch, source]."""
    weights = scores.masked_fill(padding, -torch.inf).softmax(-1)
    return torch.bmm(weights[:, None], values)[:, 0], weights


class Pooling(nn.Module):
    """e_j = tanh(w . h_j + b_j)"""

    def __init__(self, width: int, biases: int) -> None:
        super().__init__()
        self.score = nn.Linear(width, 1, bias=False)
        self.bias = nn.Parameter(torch.zeros(biases))

    def forward(self, states: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return weigh(torch.tanh(self.score(states)[..., 0] + self.bias), states, padding_of(states, lengths))


class Bahdanau(nn.Module):
    """e_j = v . tanh(W_a s + U_a h_j)"""

    def __init__(self, encoder_size: int, decoder_size: int, size: int) -> None:
        super().__init__()
        self.query = nn.Linear(decoder_size, size, bias=False)
        self.key = nn.Linear(encoder_size, size, bias=False)
        self.score = nn.Linear(size, 1, bias=False)

    def keys(self, values: Tensor) -> Tensor:
        return self.key(values)

    def forward(self, state: Tensor, memory: Memory) -> tuple[Tensor, Tensor]:
        scores = self.score((self.query(state)[:, None] + memory.keys).tanh_())[..., 0]
        return weigh(scores, memory.values, memory.padding)


class Luong(nn.Module):
    """e_j = s . h_j (dot), s . W_a h_j (general) or v . tanh(W_a [s; h_j]) (concat)"""

    def __init__(self, kind: str, encoder_size: int, decoder_size: int, size: int) -> None:
        super().__init__()
        self.kind, self.decoder_size = kind, decoder_size
        if kind == "luong_general":
            self.key = nn.Linear(encoder_size, decoder_size, bias=False)
        elif kind == "luong_concat":
            self.joint = nn.Linear(decoder_size + encoder_size, size, bias=False)
            self.score = nn.Linear(size, 1, bias=False)
        elif encoder_size != decoder_size:
            raise ValueError(f"luong_dot needs equal widths: encoder {encoder_size}, decoder {decoder_size}")
        self.combine = nn.Linear(encoder_size + decoder_size, decoder_size, bias=False)

    def keys(self, values: Tensor) -> Tensor:
        if self.kind == "luong_concat":
            # W_a [s; h] is a sum of two products, and the one with h is the same at every step.
            return linear(values, self.joint.weight[:, self.decoder_size :])
        return self.key(values) if self.kind == "luong_general" else values

    def forward(self, state: Tensor, memory: Memory) -> tuple[Tensor, Tensor]:
        if self.kind == "luong_concat":
            query = linear(state, self.joint.weight[:, : self.decoder_size])
            scores = self.score((query[:, None] + memory.keys).tanh_())[..., 0]
        else:
            scores = torch.bmm(state[:, None], memory.keys.mT)[:, 0]
        return weigh(scores, memory.values, memory.padding)


class Recurrent(nn.Module):
    """What all the models have: a config and an encoder."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config, self.kind = config, config.get("attention", "none")
        if self.kind not in (kinds := ATTENTIONS[config["task"]]):
            raise ValueError(f"the attention for {config['task']} is one of {', '.join(kinds)}, not {self.kind}")
        self.reads_tokens = config["task"] != "regression"
        if self.reads_tokens:
            self.embedding = nn.Embedding(config["vocab_size"], config["embedding_size"])
        self.encoder = CELLS[config["cell"]](
            config["embedding_size" if self.reads_tokens else "input_size"],
            config["hidden_size"],
            config.get("num_layers", 1),
            batch_first=True,
            bidirectional=config.get("bidirectional", False),
        )
        self.encoder_size = config["hidden_size"] * (1 + self.encoder.bidirectional)

    def encode(self, inputs: Tensor, lengths: Tensor) -> tuple[Tensor, list[LayerState]]:
        """The top layer's states [batch, time, E], and each layer's last state, with its directions joined."""
        x = self.embedding(inputs) if self.reads_tokens else inputs
        if (lengths == x.shape[1]).all():  # Packing would forgo PyTorch's fused kernels.
            states, last = self.encoder(x)
        else:
            packed, last = self.encoder(pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False))
            states, _ = pad_packed_sequence(packed, batch_first=True, total_length=x.shape[1])
        # Each part comes as [layers * directions, batch, hidden].
        parts = last if isinstance(last, tuple) else (last,)
        joined = (part.unflatten(0, (self.encoder.num_layers, -1)).transpose(1, 2).flatten(2) for part in parts)
        return states.contiguous(), list(zip(*joined, strict=True))


class ManyToOne(Recurrent):
    """Labels from tokens [batch, time], or numbers from numbers [batch, time, input_size]."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        if self.kind == "pooling":
            self.attention = Pooling(self.encoder_size, config.get("sequence_length") or 1)
        self.output = nn.Linear(self.encoder_size, config["output_size"])
        self.activation = ACTIVATIONS[config.get("output_activation", "linear")]

    def embed(self, inputs: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor | None]:
        """The vectors that `output` reads, and the attention weights [batch, time]."""
        states, last = self.encode(inputs, lengths)
        return self.attention(states, lengths) if self.kind == "pooling" else (last[-1][0], None)

    def forward(self, inputs: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor | None]:
        """Logits or predictions, and the attention weights."""
        vectors, weights = self.embed(inputs, lengths)
        return self.activation(self.output(vectors)), weights


class EncoderDecoder(Recurrent):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        width, layers = config.get("decoder_hidden_size") or config["hidden_size"], self.encoder.num_layers
        self.input_feeding = config.get("input_feeding", False)
        if self.input_feeding and not self.kind.startswith("luong"):
            raise ValueError("input feeding needs one of Luong's attentions")

        sizes = self.encoder_size, width, config.get("attention_size") or width
        if self.kind != "none":
            self.attention = Bahdanau(*sizes) if self.kind == "bahdanau" else Luong(self.kind, *sizes)
        fed = self.encoder_size if self.kind == "bahdanau" else width if self.input_feeding else 0
        self.decoder_embedding = nn.Embedding(config["vocab_size"], config["embedding_size"])
        self.decoder = CELLS[config["cell"]](config["embedding_size"] + fed, width, layers)
        self.output = nn.Linear(width, config["vocab_size"])

        self.bridged = self.encoder.bidirectional or self.encoder_size != width
        if self.bridged:
            self.bridge = nn.ModuleList(nn.Linear(self.encoder_size, width) for _ in range(layers))
            if config["cell"] == "lstm":
                self.cell_bridge = nn.ModuleList(nn.Linear(self.encoder_size, width) for _ in range(layers))

    def start(self, sources: Tensor, lengths: Tensor) -> tuple[State, Memory | None]:
        values, layers = self.encode(sources, lengths)
        if self.bridged:
            bridges = [self.bridge, self.cell_bridge] if self.config["cell"] == "lstm" else [self.bridge]
            layers = [
                tuple(torch.tanh(bridge[depth](part)) for bridge, part in zip(bridges, layer, strict=True))
                for depth, layer in enumerate(layers)
            ]
        state = State(layers, torch.zeros_like(layers[-1][0]))
        if self.kind == "none":
            return state, None
        return state, Memory(values, self.attention.keys(values), padding_of(values, lengths))

    def advance(self, x: Tensor, layers: list[LayerState]) -> list[LayerState]:
        """One timestep of `decoder`. The cell functions cost less than the module does on a sequence of one."""
        advanced = []
        for layer, weights in zip(layers, self.decoder.all_weights, strict=True):
            if self.config["cell"] == "lstm":
                advanced.append(torch.lstm_cell(x, layer, *weights))
            else:
                cell = torch.gru_cell if self.config["cell"] == "gru" else torch.rnn_tanh_cell
                advanced.append((cell(x, layer[0], *weights),))
            x = advanced[-1][0]
        return advanced

    def step(self, tokens: Tensor, state: State, memory: Memory | None) -> tuple[State, Tensor | None]:
        """The state after one token for each row, and the attention weights [batch, source]."""
        x, weights = self.decoder_embedding(tokens), None
        if self.kind == "bahdanau":  # It attends from the previous state, before the cell.
            context, weights = self.attention(state.layers[-1][0], memory)
            x = torch.cat([x, context], -1)
        elif self.input_feeding:
            x = torch.cat([x, state.output], -1)
        layers = self.advance(x, state.layers)
        output = layers[-1][0]
        if self.kind.startswith("luong"):  # It attends from the new state.
            context, weights = self.attention(output, memory)
            output = torch.tanh(self.attention.combine(torch.cat([context, output], -1)))
        return State(layers, output), weights

    def forward(self, sources: Tensor, lengths: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor | None]:
        """Logits [batch, time, vocabulary] and attention weights [batch, time, source], with teacher forcing.

        `inputs` are the start token and then the target's tokens.
        """
        state, memory = self.start(sources, lengths)
        outputs, rows = [], []
        for tokens in inputs.unbind(1):
            state, weights = self.step(tokens, state, memory)
            outputs.append(state.output)
            rows.append(weights)
        return self.output(torch.stack(outputs, 1)), None if memory is None else torch.stack(rows, 1)

    @torch.inference_mode()
    def greedy(self, sources: Tensor, lengths: Tensor, max_tokens: int, min_tokens: int = 0) -> list[list[int]]:
        """Each source's new tokens, with the end token. A row leaves the batch when it ends."""
        end = self.config["eos_token_id"]
        state, memory = self.start(sources, lengths)
        rows = torch.arange(len(sources))
        tokens = torch.full_like(rows, self.config["decoder_start_token_id"])
        written = torch.full((len(rows), max_tokens), -1)
        for position in range(max_tokens):
            state, _ = self.step(tokens, state, memory)
            logits = self.output(state.output)
            if position < min_tokens:
                logits[:, end] = -torch.inf
            tokens = logits.max(-1).indices
            written[rows, position] = tokens
            running = (tokens != end).nonzero()[:, 0]
            if len(running) == 0:
                break
            if len(running) < len(rows):
                rows, tokens, state = rows[running], tokens[running], state.select(running)
                memory = None if memory is None else memory.select(running)
        return [[token for token in row if token >= 0] for row in written.tolist()]


def build(config: Config) -> ManyToOne | EncoderDecoder:
    return EncoderDecoder(config) if config["task"] == "sequence_to_sequence" else ManyToOne(config)


def save(model: Recurrent, folder: Path) -> None:
    """Writes config.json and model.safetensors. A model that reads tokens also needs its tokenizer.json."""
    folder.mkdir(parents=True, exist_ok=True)
    config = {"model_type": "rnn", "format_version": 1, **model.config}
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    save_file(model.state_dict(), folder / "model.safetensors")


def load(folder: Path) -> ManyToOne | EncoderDecoder:
    model = build(json.loads((folder / "config.json").read_bytes()))
    # A cell's biases may be absent from the file.
    zeros = {name: torch.zeros_like(tensor) for name, tensor in model.state_dict().items() if ".bias_" in name}
    model.load_state_dict(zeros | load_file(folder / "model.safetensors"))
    return model.eval()
