"""One layer of each of many architectures from transformers, with random weights."""

import torch
import transformers
from tiny_models import VOCABULARY

# Weights this large make attention far from uniform, so that a wrong scale or mask shows.
SIZES = {"hidden_size": 32, "num_attention_heads": 4, "num_hidden_layers": 1}
LAYER = {**SIZES, "intermediate_size": 32, "initializer_range": 0.2}
WORDS = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
TEXT = {**LAYER, **WORDS, "use_cache": False}
GROUPED = {**TEXT, "num_key_value_heads": 2, "head_dim": 8}
WINDOWED = {**GROUPED, "sliding_window": 4}
IMAGE = {**LAYER, "image_size": 32, "patch_size": 8}
T5 = {**WORDS, **SIZES, "d_kv": 8, "d_ff": 32, "num_decoder_layers": 1, "use_cache": False}
BART = {**WORDS, "d_model": 32, "init_std": 0.2, "use_cache": False} | {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in [("layers", 1), ("attention_heads", 4), ("ffn_dim", 32)]
}

DECODERS = {
    "bloom": TEXT,
    "codegen": {**TEXT, "rotary_dim": 4},
    "cohere": GROUPED,
    "falcon": TEXT,
    "gemma": GROUPED,
    "gemma2": {**WINDOWED, "attn_logit_softcapping": None},
    "gemma3_text": WINDOWED,
    "gpt2": TEXT,
    "gpt_bigcode": TEXT,
    "gpt_neo": {**TEXT, "attention_types": [[["local"], 1]], "window_size": 4},
    "gpt_neox": TEXT,
    "gptj": {**TEXT, "rotary_dim": 4},
    "granite": GROUPED,
    "llama": GROUPED,
    "mistral": WINDOWED,
    "mpt": TEXT,
    "olmo2": GROUPED,
    "opt": {**TEXT, "ffn_dim": 32, "word_embed_proj_dim": 32, "init_std": 0.2},
    "phi": TEXT,
    "phi3": GROUPED,
    "qwen2": GROUPED,
    "qwen3": GROUPED,
    "stablelm": GROUPED,
    "starcoder2": GROUPED,
    "xglm": {**TEXT, "ffn_dim": 32, "init_std": 0.2},
}
ENCODERS = {
    "albert": {**TEXT, "embedding_size": 16},
    "bert": TEXT,
    "clip_text_model": TEXT,
    "deberta": TEXT,
    "deberta-v2": TEXT,
    "distilbert": {**TEXT, "hidden_dim": 32},
    "electra": TEXT,
    "modernbert": {
        **TEXT,
        "num_hidden_layers": 2,
        "local_attention": 4,
        "cls_token_id": 1,
        "sep_token_id": 2,
    },
    "mpnet": TEXT,
    "roberta": TEXT,
}
VISION = {
    "beit": {**IMAGE, "use_relative_position_bias": True},
    "clip_vision_model": IMAGE,
    "deit": IMAGE,
    "dinov2": IMAGE,
    "siglip_vision_model": IMAGE,
    "swin": {
        "image_size": 32,
        "embed_dim": 16,
        "depths": [2],
        "num_heads": [2],
        "window_size": 4,
        "initializer_range": 0.2,
    },
    "vit": IMAGE,
}
SEQUENCE_TO_SEQUENCE = {
    "bart": BART,
    "m2m_100": BART,
    "marian": {**BART, "decoder_start_token_id": 1},
    "pegasus": BART,
    "t5": T5,
    "whisper": {**BART, "num_mel_bins": 8, "max_source_positions": 6},
}
FAMILIES = DECODERS | ENCODERS | VISION | SEQUENCE_TO_SEQUENCE


def family_model(name, attention=None, **changes):
    """With the attention that transformers chooses, unless one is named."""
    config = transformers.AutoConfig.for_model(name, **FAMILIES[name] | changes)
    model = transformers.AutoModel.from_config(config, attn_implementation=attention)
    with torch.no_grad():
        # A new model has zeros for its biases, those of positions too.
        for parameter in model.parameters():
            if not parameter.any():
                parameter.normal_(std=0.2)
    return model.eval()


def family_batch(name, *, padded, rows=3, length=7):
    """A padded batch has a row with padding on each side, and one with none."""
    if name in VISION:
        return {"pixel_values": torch.randn(rows, 3, 32, 32)}
    words = torch.randint(3, VOCABULARY, (rows, length))
    mask = torch.ones(rows, length, dtype=torch.long)
    mask[0, -2:] = mask[1, :2] = 0
    batch = {"input_ids": words, "attention_mask": mask if padded else None}
    if name == "whisper":
        batch = {"input_features": torch.randn(rows, 8, 12)}
    if name in SEQUENCE_TO_SEQUENCE:
        batch["decoder_input_ids"] = words[:, 1:].clone()
        batch["decoder_attention_mask"] = mask[:, 1:].clone() if padded else None
    return batch
