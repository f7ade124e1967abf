"""What the PyTorch modules of examples/recurrent answer. The searches are those of `transformers`."""

import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from oracle import Floats, Line, Oracle
from torch.nn.utils.rnn import pad_sequence
from transformers.modeling_outputs import BaseModelOutput, Seq2SeqLMOutput

sys.path.append(str(Path(__file__).resolve().parents[2] / "examples/recurrent"))
import pairs  # noqa: E402

import models  # noqa: E402

__all__ = ["RecurrentOracle", "models", "pairs"]


class PassTokens(torch.nn.Module):
    main_input_name = "input_ids"

    def forward(self, input_ids: torch.Tensor, **_: Any) -> BaseModelOutput:
        return BaseModelOutput(last_hidden_state=input_ids)


class Searchable(transformers.PreTrainedModel, transformers.GenerationMixin):
    """An encoder-decoder for `generate`. Each step is computed from the tokens alone, so beams fork no state."""

    def __init__(self, network: Any) -> None:
        config = transformers.PreTrainedConfig(is_encoder_decoder=True)
        config.vocab_size = network.config["vocab_size"]
        super().__init__(config)
        self.network, self.encoder = network, PassTokens()
        tokens = {name: network.config[name] for name in ("decoder_start_token_id", "eos_token_id")}
        self.generation_config = transformers.GenerationConfig(**tokens, use_cache=False)

    def forward(
        self, input_ids: Any = None, decoder_input_ids: Any = None, encoder_outputs: Any = None, **_: Any
    ) -> Seq2SeqLMOutput:
        sources = input_ids if encoder_outputs is None else encoder_outputs.last_hidden_state
        lengths = torch.full((len(sources),), sources.shape[1])
        return Seq2SeqLMOutput(logits=self.network(sources, lengths, decoder_input_ids)[0])


class RecurrentOracle(Oracle):
    def __init__(self, folder: Path, dtype: torch.dtype = torch.float32) -> None:
        self.folder, self.dtype = folder, dtype
        self.network = models.load(folder).to(dtype)
        self.has_encoder = isinstance(self.network, models.EncoderDecoder)
        if self.has_encoder:
            self.model = Searchable(self.network)
        if self.network.reads_tokens:
            self.tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))

    def batch(self, lines: list[Line]) -> tuple[torch.Tensor, torch.Tensor]:
        if self.network.reads_tokens:
            rows = [torch.tensor(self.ids(line)) for line in lines]
        else:
            rows = [torch.tensor(line["values"], dtype=self.dtype).reshape(len(line["values"]), -1) for line in lines]
        return pad_sequence(rows, batch_first=True), torch.tensor([len(row) for row in rows])

    def embed(self, lines: list[Line]) -> Floats:
        return torch.cat([self.network.embed(*self.batch([line]))[0] for line in lines]).float().numpy()

    def outputs(self, lines: list[Line]) -> Floats:
        """A many-to-one model's predictions, or its labels' scores."""
        rows = torch.cat([self.network(*self.batch([line]))[0] for line in lines])
        if self.network.config.get("problem_type") == "multi_label_classification":
            rows = rows.sigmoid()
        elif self.network.config["task"] == "classification":
            rows = rows.softmax(-1)
        return rows.float().numpy()

    def attention(self, line: Line) -> Floats:
        """[query, key]. A decoder's queries are the start token and all of the target's tokens."""
        if not self.has_encoder:
            return self.network(*self.batch([line]))[1].float().numpy()
        target = line.get("target_ids") or self.tokenizer(line["target"]).input_ids
        inputs = torch.tensor([[self.network.config["decoder_start_token_id"], *target]])
        return self.network(*self.batch([line]), inputs)[1][0].float().numpy()
