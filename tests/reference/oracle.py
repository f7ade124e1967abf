"""What `transformers` and `sentence-transformers` answer: eager attention, one input at a time."""

import copy
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

#: One input, spelled as a line of simak's JSON Lines: `text` or `token_ids`, and perhaps `target` or `target_ids`.
Line = dict[str, Any]
Json = dict[str, Any]
Floats: TypeAlias = NDArray[np.float32]

torch.set_num_threads(1)
torch.set_grad_enabled(False)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


class Oracle:
    """The checkpoint in `folder`, loaded by the class that its config names, or by `model_class`."""

    def __init__(self, folder: Path, dtype: torch.dtype = torch.float32, model_class: str | None = None) -> None:
        self.folder, self.dtype = folder, dtype
        name = model_class or transformers.AutoConfig.from_pretrained(folder).architectures[0]
        self.model, report = getattr(transformers, name).from_pretrained(
            folder, dtype=dtype, attn_implementation="eager", output_loading_info=True
        )
        if report["missing_keys"]:
            raise ValueError(f"{folder} leaves weights to chance: {report['missing_keys']}")
        # Family classes rebuild parts of the pipeline. This one runs tokenizer.json as it is written.
        self.tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
        self.has_encoder = bool(self.model.config.is_encoder_decoder)

    def fresh_model(self) -> Any:
        """Dynamic RoPE remembers the longest input that it has seen, so each input gets a model of its own."""
        remembers = "dynamic" in str(getattr(self.model.config, "rope_parameters", ""))
        return copy.deepcopy(self.model) if remembers else self.model

    def ids(self, line: Line) -> list[int]:
        return list(line["token_ids"] if "token_ids" in line else self.tokenizer(line["text"]).input_ids)

    def prompt_ids(self, line: Line, raw: bool = False, system: str | None = None) -> list[int]:
        if raw or "text" not in line or not self.tokenizer.chat_template:
            return self.ids(line)
        turns = [{"role": "system", "content": system}] if system else []
        turns.append({"role": "user", "content": line["text"]})
        return list(self.tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_dict=False))

    def score(self, line: Line) -> tuple[list[int], Floats]:
        """The scored ids, and the log-probabilities [position, vocabulary] from which all but the first are read."""
        ids = self.ids(line)
        if self.has_encoder:
            target = line.get("target_ids") or self.tokenizer(text_target=line["target"]).input_ids
            source, ids = ids, [self.model.generation_config.decoder_start_token_id, *target]
            inputs = {"input_ids": torch.tensor([source]), "decoder_input_ids": torch.tensor([ids[:-1]])}
        else:
            inputs = {"input_ids": torch.tensor([ids])}
        logits = self.fresh_model()(**inputs, use_cache=False).logits[0, : len(ids) - 1]
        return ids, logits.double().log_softmax(-1).float().numpy()

    def embed(self, lines: list[Line]) -> Floats:
        if (self.folder / "modules.json").exists():
            from sentence_transformers import SentenceTransformer  # Slow to import, and seldom needed.

            options = {"dtype": self.dtype, "attn_implementation": "eager"}
            encoder = SentenceTransformer(str(self.folder), device="cpu", model_kwargs=options).to(self.dtype)
            rows = [encoder.encode(line["text"], convert_to_tensor=True).float() for line in lines]
        else:
            states = (self.model.base_model(torch.tensor([self.ids(line)])).last_hidden_state for line in lines)
            rows = [state[0].float().mean(0) for state in states]
        return torch.stack(rows).numpy()

    def run_generate(self, prompt: list[int], settings: Json) -> Any:
        ids = torch.tensor([prompt])
        return self.fresh_model().generate(
            ids, attention_mask=torch.ones_like(ids), return_dict_in_generate=True, output_scores=True, **settings
        )

    def generate(self, line: Line, settings: Json) -> Json:
        """`settings` are arguments of `generate`, and `raw` and `system` for the prompt."""
        settings = dict(settings)
        prompt = self.prompt_ids(line, settings.pop("raw", False), settings.pop("system", None))
        output = self.run_generate(prompt, settings)
        tokens = output.sequences[0, 1 if self.has_encoder else len(prompt) :].tolist()
        used = self.model.generation_config.to_dict() | settings
        ended = tokens[-1] in np.atleast_1d(used["eos_token_id"])
        # An end token that the limit forces does not mean that the model had finished.
        at_limit = len(tokens) == used["max_new_tokens"] or output.sequences.shape[1] == used["max_length"]
        forced = at_limit and used["forced_eos_token_id"] is not None
        result = {
            "prompt_ids": prompt,
            "token_ids": tokens,
            "text": self.tokenizer.backend_tokenizer.decode(tokens[:-1] if ended else tokens, skip_special_tokens=True),
            "finish_reason": "end" if ended and not forced else "length",
        }
        if "sequences_scores" in output:
            result["score"] = round(output.sequences_scores.item(), 6)
        return result

    def first_token_distribution(self, line: Line, settings: Json) -> Floats:
        """The probabilities that sampling draws from, after every processor and warper."""
        output = self.run_generate(self.prompt_ids(line), {"do_sample": True, **settings, "max_new_tokens": 1})
        return output.scores[0][0].softmax(-1).numpy()
