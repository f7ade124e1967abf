"""The tiny checkpoints, by folder name: model_type, then the variant. No size is a multiple of 16."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch
from oracle import Json
from sentence_modules import OLD_POOLING_FLAGS, current_layout, old_layout
from tiny_checkpoint import BOS, EOS, PAD, TOKENS, Tensors, Tiny

F32, F16 = torch.float32, torch.float16
IDS = {"vocab_size": len(TOKENS), "bos_token_id": BOS, "pad_token_id": PAD, "eos_token_id": EOS}
SIZES = {"hidden_size": 24, "intermediate_size": 38, "num_hidden_layers": 2, "num_attention_heads": 4}
CHAT_TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}[{{ message.role }}] {{ message.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}[assistant] {% endif %}"
)


def decoder(family: str, config: Json | None = None, **options: Any) -> Tiny:
    base = {**IDS, **SIZES, "num_key_value_heads": 2, "max_position_embeddings": 400}
    return Tiny(f"{family}ForCausalLM", {**base, **(config or {})}, **options)


def gpt(model_class: str, config: Json | None = None, **options: Any) -> Tiny:
    base = {**IDS, "n_embd": 24, "n_layer": 2, "n_head": 3, "n_inner": 38, "n_positions": 100}
    return Tiny(model_class, {**base, **(config or {})}, framing=("$A", "$A $B"), **options)


def encoder(model_class: str, config: Json | None = None, typed: bool = False, **options: Any) -> Tiny:
    base = {**IDS, **SIZES, "num_attention_heads": 3, "max_position_embeddings": 100}
    pair = "<s> $A </s> $B:1 </s>:1" if typed else "<s> $A </s> </s> $B </s>"
    return Tiny(model_class, {**base, **(config or {})}, framing=("<s> $A </s>", pair), **options)


def t5(family: str, config: Json | None = None, **options: Any) -> Tiny:
    sizes = {"d_model": 24, "d_kv": 6, "num_heads": 3, "d_ff": 30, "num_layers": 2}
    ids = {"vocab_size": len(TOKENS), "pad_token_id": PAD, "eos_token_id": EOS, "decoder_start_token_id": PAD}
    # T5 leaves its scores unscaled, so the scale is in the queries.
    options["gains"] = {".q.": 6**-0.5, **options.get("gains", {})}
    base = {**ids, **sizes, "is_encoder_decoder": True}
    return Tiny(
        f"{family}ForConditionalGeneration", {**base, **(config or {})}, ("$A </s>", "$A </s> $B </s>"), **options
    )


def bart(model_class: str, config: Json | None = None, **options: Any) -> Tiny:
    encoder_sizes = {"encoder_layers": 1, "encoder_attention_heads": 4, "encoder_ffn_dim": 30}
    decoder_sizes = {"decoder_layers": 2, "decoder_attention_heads": 3, "decoder_ffn_dim": 26}
    base = {**IDS, **encoder_sizes, **decoder_sizes, "d_model": 24, "max_position_embeddings": 100}
    options.setdefault("framing", ("$A </s>", "$A </s> $B </s>"))
    # Post-norm stacks forget their input under branches at full strength, and then repeat one token.
    options.setdefault("gains", {"out_proj": 0.6, "fc2": 0.6})
    return Tiny(model_class, {**base, "decoder_start_token_id": EOS, **(config or {})}, **options)


def as_first_gpt2(tensors: Tensors) -> Tensors:
    """No base prefix, and the causal masks stored."""
    masks = {f"h.{i}.attn.bias": torch.ones(1, 1, 72, 72, dtype=torch.uint8).tril() for i in range(2)}
    fills = {f"h.{i}.attn.masked_bias": torch.tensor(-1e4) for i in range(2)}
    return {name.removeprefix("transformer."): t for name, t in tensors.items()} | masks | fills


def as_first_bert(tensors: Tensors) -> Tensors:
    """TensorFlow's names for the norms' weights, and the position ids stored."""
    renamed = {n.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): t for n, t in tensors.items()}
    return renamed | {"bert.embeddings.position_ids": torch.arange(100)[None]}


def with_stored_frequencies(tensors: Tensors) -> Tensors:
    frequencies = 1e4 ** -(torch.arange(0, 6, 2) / 6)
    return tensors | {f"model.layers.{i}.self_attn.rotary_emb.inv_freq": frequencies for i in range(2)}


def with_only_the_head(tensors: Tensors) -> Tensors:
    """Of two tied matrices, the one that is usually left out."""
    return {name.replace("model.embed_tokens", "lm_head"): t for name, t in tensors.items()}


YARN = {"factor": 4.0, "original_max_position_embeddings": 100}
LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}
LLAMA = {
    "llama": decoder("Llama", {"max_position_embeddings": 512}, storage=F32, longest=330, chat_template=CHAT_TEMPLATE),
    "llama-mha-v4": decoder(
        "Llama", {"num_key_value_heads": None}, v4=True, storage=F16, rewrite=with_stored_frequencies
    ),
    "llama-mqa-biases-sharded": decoder(
        "Llama",
        {"num_attention_heads": 3, "num_key_value_heads": 1, "head_dim": 18, "attention_bias": True, "mlp_bias": True},
        sharded=True,
    ),
    "llama-linear-v4": decoder(
        "Llama",
        {"rope_theta": 500.0, "rope_scaling": {"type": "linear", "factor": 2.5}, "tie_word_embeddings": True},
        v4=True,
        rewrite=with_only_the_head,
    ),
    "llama-llama3": decoder(
        "Llama",
        {
            "num_attention_heads": 6,
            "head_dim": 10,
            "rope_parameters": {"rope_type": "llama3", "rope_theta": 300.0, **LLAMA3},
            "tie_word_embeddings": True,
            "rms_norm_eps": 0.01,
        },
        longest=310,
    ),
    "llama-yarn-v4": decoder(
        "Llama",
        {"head_dim": 14, "rope_theta": 200.0, "rope_scaling": {"rope_type": "yarn", **YARN}},
        v4=True,
        longest=310,
    ),
    "llama-yarn-options": decoder(
        "Llama",
        {
            "head_dim": 14,
            "tie_word_embeddings": True,
            "rope_parameters": {"rope_type": "yarn", "rope_theta": 200.0, "truncate": False, **YARN}
            | {"beta_fast": 8.0, "beta_slow": 2.0, "mscale": 1.5, "mscale_all_dim": 0.7},
        },
    ),
    "llama-dynamic-v4": decoder(
        "Llama",
        {"max_position_embeddings": 48, "rope_theta": 100.0, "rope_scaling": {"type": "dynamic", "factor": 4.0}},
        v4=True,
    ),
}

LONGROPE = {"short_factor": [1.0, 1.1, 1.3], "long_factor": [1.2, 2.9, 6.5]}
GEMMA = {"embedding_std": 0.2}
GEMMA2 = {"head_dim": 10, "sliding_window": 21, "query_pre_attn_scalar": 7, "num_hidden_layers": 3}
GEMMA3_V4 = {"rope_theta": 900.0, "rope_local_base_freq": 50.0, "rope_scaling": {"rope_type": "linear", "factor": 3.0}}
GEMMA3_VISION = {"hidden_size": 6, "intermediate_size": 6, "num_hidden_layers": 1, "num_attention_heads": 1}
GEMMA3 = {
    "text_config": decoder("Gemma3", {**GEMMA2, **GEMMA3_V4, "num_hidden_layers": 6, "intermediate_size": 14}).config,
    "vision_config": {**GEMMA3_VISION, "image_size": 4, "patch_size": 2, "vision_use_head": False},
    "mm_tokens_per_image": 1,
    "eos_token_id": EOS,
}
OTHER_DECODERS = {
    "gpt2": gpt("GPT2LMHeadModel", {"n_positions": 330}, longest=330),
    "gpt2-first-format": gpt(
        "GPT2LMHeadModel",
        {"n_embd": 18, "n_inner": None, "n_positions": 72, "scale_attn_by_inverse_layer_idx": True},
        v4=True,
        storage=F32,
        longest=72,
        rewrite=as_first_gpt2,
    ),
    "gpt_bigcode": gpt("GPTBigCodeForCausalLM", v4=True),
    "gpt_bigcode-mha": gpt("GPTBigCodeForCausalLM", {"multi_query": False}),
    "mistral": decoder("Mistral", {"sliding_window": 37, "head_dim": 10}, longest=310),
    "mistral-no-window-v4": decoder("Mistral", {"sliding_window": None, "num_key_value_heads": 4}, v4=True),
    "qwen2": decoder("Qwen2", {"sliding_window": 9, "max_window_layers": 0, "tie_word_embeddings": True}, v4=True),
    "qwen2-window-v4": decoder(
        "Qwen2", {"use_sliding_window": True, "sliding_window": 19, "max_window_layers": 1}, v4=True
    ),
    "qwen3": decoder("Qwen3", {"head_dim": 10, "tie_word_embeddings": True}, gains={"q_norm": 1.7}),
    "gemma": decoder("Gemma", {"head_dim": 10, "num_key_value_heads": 1}, **GEMMA),
    "gemma-gelu-v4": decoder("Gemma", {"head_dim": 10, "hidden_act": "gelu"}, v4=True, **GEMMA),
    "gemma2": decoder(
        "Gemma2",
        {**GEMMA2, "attn_logit_softcapping": 3.0, "final_logit_softcapping": 4.0},
        v4=True,
        longest=310,
        **GEMMA,
    ),
    "gemma3_text": decoder(
        "Gemma3",
        {
            **GEMMA2,
            "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
            "attn_logit_softcapping": 3.0,  # Gemma 3 never applies it.
            "final_logit_softcapping": 4.0,
            **GEMMA3_V4,
        },
        **GEMMA,
    ),
    "gemma3_text-v4": decoder("Gemma3", {**GEMMA2, **GEMMA3_V4, "sliding_window_pattern": 3}, v4=True, **GEMMA),
    "gemma3": Tiny("Gemma3ForConditionalGeneration", GEMMA3, v4=True, embedding_std=0.2),
    "phi3": decoder("Phi3", {"sliding_window": 37, "original_max_position_embeddings": 400}),
    "phi3-longrope": decoder(
        "Phi3",
        {
            "num_attention_heads": 2,
            "num_key_value_heads": 1,
            "original_max_position_embeddings": 48,
            "rope_parameters": {"rope_type": "longrope", "rope_theta": 100.0, "partial_rotary_factor": 0.5, **LONGROPE}
            | {"original_max_position_embeddings": 48},
        },
    ),
    "phi3-su-v4": decoder(
        "Phi3",
        {"original_max_position_embeddings": 48, "rope_theta": 100.0, "rope_scaling": {"type": "su", **LONGROPE}},
        v4=True,
    ),
    "smollm3": decoder("SmolLM3", {"num_hidden_layers": 3, "no_rope_layers": [1, 0, 1]}, v4=True),
}

BERT = encoder("BertModel", typed=True)
ROBERTA = {"max_position_embeddings": 102, "type_vocab_size": 1, "layer_norm_eps": 1e-5}
MODERNBERT = {"num_hidden_layers": 4, "local_attention": 22, "max_position_embeddings": 400, "intermediate_size": 26}
MODERNBERT |= {"cls_token_id": BOS, "sep_token_id": EOS}
DISTILBERT = {**IDS, "dim": 24, "n_layers": 2, "n_heads": 3, "hidden_dim": 38, "max_position_embeddings": 100}
ENCODERS = {
    "bert": encoder("BertModel", {"max_position_embeddings": 330}, typed=True, longest=330),
    "bert-gelu-new": encoder(
        "BertModel", {"max_position_embeddings": 330, "hidden_act": "gelu_new"}, typed=True, longest=330, seed="bert"
    ),
    "bert-first-format": encoder("BertForPreTraining", typed=True, v4=True, storage=F32, rewrite=as_first_bert),
    "bert-all-pooling": replace(BERT, storage=F16, finish=partial(old_layout, modes=OLD_POOLING_FLAGS)),
    "bert-cls-dense": replace(BERT, finish=partial(old_layout, modes=["cls_token"], dense=True)),
    "bert-current-modules": replace(BERT, finish=current_layout),
    "distilbert": replace(encoder("DistilBertForMaskedLM"), config=DISTILBERT),
    "roberta": encoder("RobertaForMaskedLM", ROBERTA),
    "xlm-roberta": encoder("XLMRobertaModel", ROBERTA, v4=True),
    "mpnet": encoder("MPNetModel", {"max_position_embeddings": 182}, longest=180),
    "modernbert": encoder(
        "ModernBertModel",
        {**MODERNBERT, "norm_bias": True, "attention_bias": True, "mlp_bias": True},
        longest=310,
    ),
    "modernbert-v4": encoder(
        "ModernBertForMaskedLM",
        {**MODERNBERT, "global_rope_theta": 900.0, "local_rope_theta": 50.0, "global_attn_every_n_layers": 2},
        v4=True,
    ),
}

FLAN = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
FEW_BUCKETS = {"relative_attention_num_buckets": 12, "relative_attention_max_distance": 41}
MARIAN = {"decoder_start_token_id": PAD, "scale_embedding": True, "activation_function": "swish"}
ENCODER_DECODERS = {
    "t5": t5("T5", longest=310, embedding_std=1.5),
    "t5-flan": t5("T5", {**FLAN, **FEW_BUCKETS}, own_head=True),
    "t5-flan-v4": t5("T5", {**FLAN, "num_decoder_layers": 1}, v4=True, own_head=True, storage=F32, longest=150),
    # The feed-forward output reaches 1e5, past float16's range: by large weights, and by large hidden units.
    "t5-huge-ffn": t5("T5", FEW_BUCKETS, v4=True, embedding_std=1.5, gains={".wi.": 3e4, ".wo.": 3.0}),
    "mt5": t5("MT5", FEW_BUCKETS, own_head=True),
    "mt5-tied-v4": t5("MT5", {"num_layers": 1}, v4=True),
    "bart": bart("BartForConditionalGeneration", framing=("<s> $A </s>", "<s> $A </s> </s> $B </s>")),
    "mbart": bart("MBartForConditionalGeneration", {"scale_embedding": True}, embedding_std=0.3),
    "marian": bart("MarianMTModel", {**MARIAN, "forced_eos_token_id": EOS}, embedding_std=0.25, gains={}),
    "marian-two-vocabularies": bart(
        "MarianMTModel",
        {**MARIAN, "forced_eos_token_id": EOS, "share_encoder_decoder_embeddings": False, "decoder_vocab_size": 97},
        embedding_std=0.25,
        gains={},
    ),
    "m2m_100": bart("M2M100ForConditionalGeneration", v4=True, embedding_std=0.25, gains={}),
}

CATALOG: dict[str, Tiny] = LLAMA | OTHER_DECODERS | ENCODERS | ENCODER_DECODERS
