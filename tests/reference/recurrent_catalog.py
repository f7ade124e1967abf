"""The tiny recurrent checkpoints: every cell with every attention, and the other settings spread over them."""

from dataclasses import dataclass, field, fields

from oracle import Json


@dataclass(frozen=True)
class TinyRecurrent:
    config: Json
    #: The cells' biases that the file leaves out.
    without: tuple[str, ...] = ()
    #: The most tokens or timesteps in a recorded input.
    longest: int = 33
    units: str = "characters"
    #: float16 halves the fixtures.
    storage: str = "float16"
    #: The norm of the rows of the matrices whose names hold these strings, where the usual one will not do.
    gains: dict[str, float] = field(default_factory=dict)


def tiny(task: str, cell: str, attention: str, hidden_size: int, **settings: object) -> TinyRecurrent:
    own = {each.name: settings.pop(each.name) for each in fields(TinyRecurrent) if each.name in settings}
    config = {"task": task, "cell": cell, "attention": attention, "hidden_size": hidden_size, **settings}
    return TinyRecurrent(config, **own)


def translator(
    cell: str, attention: str, encoder: int, decoder: int | None = None, **settings: object
) -> TinyRecurrent:
    widths = {"decoder_hidden_size": decoder} if decoder else {}
    return tiny("sequence_to_sequence", cell, attention, encoder, embedding_size=6, **widths, **settings)


def classifier(cell: str, attention: str, hidden_size: int, **settings: object) -> TinyRecurrent:
    labels = {"output_size": 3, "id2label": dict(enumerate(["red", "green", "blue"]))}
    return tiny("classification", cell, attention, hidden_size, embedding_size=6, **labels, **settings)


def regressor(cell: str, attention: str, inputs: int, hidden: int, outputs: int, **settings: object) -> TinyRecurrent:
    return tiny("regression", cell, attention, hidden, input_size=inputs, output_size=outputs, **settings)


BOTH_WAYS = {"bidirectional": True}
FED = {"input_feeding": True}
ONE_BIAS = {"without": ("bias_hh",)}

CATALOG = {
    "elman-none": translator("elman", "none", 17, **ONE_BIAS, storage="float32"),
    "gru-none": translator("gru", "none", 5, 9, **BOTH_WAYS, num_layers=2, units="words"),
    "lstm-none": translator("lstm", "none", 9, num_layers=2),
    "elman-bahdanau": translator("elman", "bahdanau", 33, 17, attention_size=5, num_layers=2),
    "elman-bahdanau-wide": translator("elman", "bahdanau", 129, 5, **BOTH_WAYS),
    "gru-bahdanau": translator("gru", "bahdanau", 9, **ONE_BIAS),
    "lstm-bahdanau": translator(
        "lstm", "bahdanau", 5, 9, attention_size=17, **BOTH_WAYS, num_layers=2, longest=300, units="characters-to-words"
    ),
    "elman-luong-dot": translator("elman", "luong_dot", 17, num_layers=3, **FED),
    "gru-luong-dot": translator("gru", "luong_dot", 17, without=("bias_ih",), longest=300),
    "lstm-luong-dot": translator("lstm", "luong_dot", 9, 18, **BOTH_WAYS, **FED, gains={"weight_ih": 6.0}),
    "elman-luong-general": translator("elman", "luong_general", 9, 33, **BOTH_WAYS, without=("bias_ih", "bias_hh")),
    "gru-luong-general": translator("gru", "luong_general", 5, 9, num_layers=2, **FED),
    "lstm-luong-general": translator("lstm", "luong_general", 17, 5, **ONE_BIAS, gains={"attention.key": 8.0}),
    "elman-luong-concat": translator("elman", "luong_concat", 5, 7, attention_size=259),
    "gru-luong-concat": translator("gru", "luong_concat", 7, **BOTH_WAYS, **FED, **ONE_BIAS),
    "lstm-luong-concat": translator(
        "lstm", "luong_concat", 9, attention_size=33, num_layers=2, **FED, gains={"attention.joint": 5.0}
    ),
    "classify-elman": classifier("elman", "none", 17, **BOTH_WAYS, num_layers=2, **ONE_BIAS),
    "classify-gru": classifier("gru", "none", 5, problem_type="multi_label_classification"),
    "classify-lstm": classifier("lstm", "none", 9, **BOTH_WAYS, longest=300),
    "classify-elman-pooling": classifier("elman", "pooling", 33, sequence_length=12),
    "classify-gru-pooling": classifier("gru", "pooling", 9, **BOTH_WAYS, longest=300),
    "classify-lstm-pooling": classifier("lstm", "pooling", 5, num_layers=2, **ONE_BIAS),
    "predict-11": regressor("elman", "none", 1, 2, 1, **ONE_BIAS, storage="float32"),
    "predict-33": regressor("elman", "pooling", 1, 2, 1, sequence_length=20, **ONE_BIAS, storage="float32"),
    "predict-gru": regressor("gru", "none", 3, 17, 2, output_activation="tanh", sequence_length=7),
    "predict-lstm": regressor("lstm", "none", 3, 5, 5, output_activation="relu", **BOTH_WAYS, num_layers=2),
    "predict-gru-pooling": regressor("gru", "pooling", 1, 5, 3, output_activation="sigmoid", longest=300),
    "predict-lstm-pooling": regressor(
        "lstm", "pooling", 3, 9, 2, output_activation="linear", **BOTH_WAYS, sequence_length=33
    ),
}
