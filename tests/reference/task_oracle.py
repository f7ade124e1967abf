"""What the pipelines of `transformers`, and `sentence-transformers`, answer to a command, in simak's fields."""

from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers
from task_results import Json

torch.set_num_threads(1)
torch.set_grad_enabled(False)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

LOAD = {"dtype": torch.float32, "attn_implementation": "eager"}


def short(value: Any) -> float:
    return float(f"{float(value):.7g}")


class TaskOracle:
    """Each command is a method that takes one input line and the command's options."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def model(self) -> Any:
        name = transformers.AutoConfig.from_pretrained(self.folder).architectures[0]
        return getattr(transformers, name).from_pretrained(self.folder, **LOAD)

    @cached_property
    def tokenizer(self) -> Any:
        return transformers.AutoTokenizer.from_pretrained(self.folder)

    @cached_property
    def embedder(self) -> Any:
        from sentence_transformers import SentenceTransformer  # Slow to import.

        return SentenceTransformer(str(self.folder), device="cpu", model_kwargs=LOAD)

    @cached_property
    def reranker(self) -> Any:
        from sentence_transformers import CrossEncoder

        return CrossEncoder(str(self.folder), device="cpu", model_kwargs=LOAD)

    def pipeline(self, task: str) -> Any:
        return transformers.pipeline(task, model=self.model, tokenizer=self.tokenizer, device="cpu")

    def embed(self, line: Json, options: Json) -> Json:
        prompts = {name: options.get(name) for name in ("prompt", "prompt_name")}
        vector = self.embedder.encode(line["text"], truncate_dim=options.get("dimensions"), **prompts)
        return {"embedding": [round(float(value), 6) for value in vector]}

    def rerank(self, line: Json, options: Json) -> Json:
        prompts = {name: options.get(name) for name in ("prompt", "prompt_name")}
        activation = torch.nn.Identity() if options.get("logit") else None
        pair = (line.get("query") or options["query"], line["text"])
        return {"score": short(self.reranker.predict([pair], activation_fn=activation, **prompts)[0])}

    def classify(self, line: Json, options: Json) -> Json:
        if "labels" in options:
            found = self.pipeline("zero-shot-classification")(
                line["text"],
                candidate_labels=options["labels"],
                hypothesis_template=options.get("template", "This example is {}."),
                multi_label=options.get("multi_label", False),
            )
            pairs = list(zip(found["labels"], found["scores"], strict=True))
        else:
            function = "sigmoid" if options.get("multi_label") else None
            [found] = self.pipeline("text-classification")(
                [line], top_k=None, function_to_apply=function, truncation=options.get("truncate", False)
            )
            pairs = [(item["label"], item["score"]) for item in found]
        return {"labels": [{"label": label, "score": short(score)} for label, score in pairs]}

    def tag(self, line: Json, options: Json) -> Json:
        strategy = options.get("aggregation", "simple")
        overlap = options.get("overlap", min(128, self.tokenizer.model_max_length // 2))
        windows = {} if strategy == "none" else {"stride": overlap}
        found = self.pipeline("token-classification")(line["text"], aggregation_strategy=strategy, **windows)
        entities = [
            {"label": e.get("entity_group") or e["entity"], "text": line["text"][e["start"] : e["end"]]}
            | {"start": e["start"], "end": e["end"], "score": short(e["score"])}
            for e in found
        ]
        return {"entities": entities}

    def answer(self, line: Json, options: Json) -> Json:
        found = self.pipeline("question-answering")(
            question=line.get("question") or options["question"],
            context=line["text"],
            max_seq_len=options.get("window"),
            doc_stride=options.get("overlap"),
            max_answer_len=options.get("max_answer_tokens"),
            handle_impossible_answer=options.get("allow_no_answer"),
        )
        return {"text": found["answer"], "start": found["start"], "end": found["end"], "score": short(found["score"])}

    def fill(self, line: Json, options: Json) -> Json:
        found = self.pipeline("fill-mask")(line["text"], top_k=options.get("top_k", 5))
        masks = [
            [{"text": item["token_str"], "token_id": item["token"], "score": short(item["score"])} for item in mask]
            for mask in (found if isinstance(found[0], list) else [found])
        ]
        return {"masks": masks}

    def translation(self, line: Json, options: Json) -> tuple[Json, Json]:
        """The inputs and the settings of `generate` for a line's languages, as each family's manual has them."""
        source, target = ({**options, **line}.get(name) for name in ("source_lang", "target_lang"))
        tokenizer, text, settings = self.tokenizer, line["text"], {}
        if target and self.model.config.model_type == "marian":
            text = f">>{target}<< {text}"
        elif target:
            tokenizer.src_lang, tokenizer.tgt_lang = source, target
            token = tokenizer.convert_tokens_to_ids(f"__{target}__" if "M2M100" in type(tokenizer).__name__ else target)
            is_first_mbart = type(tokenizer).__name__ == "MBartTokenizer"
            settings = {"decoder_start_token_id" if is_first_mbart else "forced_bos_token_id": token}
        return dict(tokenizer(text, text_target=line.get("target"), return_tensors="pt")), settings

    def generate(self, line: Json, options: Json) -> Json:
        inputs, settings = self.translation(line, options)
        names = {"max_tokens": "max_new_tokens", "beams": "num_beams"}
        settings |= {name: options[flag] for flag, name in names.items() if flag in options}
        output = self.model.generate(**inputs, **settings, return_dict_in_generate=True, output_scores=True)
        tokens = output.sequences[0, 1:].tolist()
        result = {"text": self.tokenizer.decode(tokens, skip_special_tokens=True), "token_ids": tokens}
        return result | ({"score": short(output.sequences_scores)} if "sequences_scores" in output else {})

    def score(self, line: Json, options: Json) -> Json:
        inputs, _ = self.translation(line, options)
        labels = inputs["labels"][0].tolist()
        logprobs = self.model(**inputs).logits[0].log_softmax(-1)[range(len(labels)), labels]
        # The model makes its decoder's input from the labels. mBART moves the last of them to the front.
        start = labels[-1] if self.model.config.model_type == "mbart" else self.model.config.decoder_start_token_id
        return {"token_ids": [start, *labels], "logprobs": [short(value) for value in logprobs]}
