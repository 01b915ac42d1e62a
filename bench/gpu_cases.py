"""The models that bench/gpu.py times, with random weights, as transformers and timm build them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import torch
import transformers
from torch import Tensor

DTYPE = torch.bfloat16
TOKENS = 1000  # ids are drawn below this
Padding = Literal["left", "right"] | None
Outputs = Tensor | tuple[Tensor, ...]


@dataclass
class Work:
    """One step of a model. With `parameters` it trains, and `step` gives the loss."""

    step: Callable[[], Outputs]
    rewind: Callable[[], object] = lambda: None  # undoes what a step wrote
    parameters: list[Tensor] = field(default_factory=list)
    freezing: bool = False
    dynamic: bool = False


@dataclass(frozen=True)
class Model:
    """A model type of transformers, and what differs from its default configuration."""

    kind: str
    head: str = "AutoModel"
    sizes: dict[str, Any] = field(default_factory=dict)
    attention: str | None = None
    dtype: torch.dtype = DTYPE

    def but(self, attention: str | None = None, **sizes: Any) -> Model:
        return replace(self, sizes=self.sizes | sizes, attention=attention or self.attention)

    def build(self) -> Any:
        config = transformers.AutoConfig.for_model(self.kind, **self.sizes)
        auto = getattr(transformers, self.head)
        return (
            auto.from_config(config, attn_implementation=self.attention).to(self.dtype).train(False)
        )


def decoder(kind: str, width: int, heads: int, shared: int, mlp: int, **sizes: Any) -> Model:
    sizes = {"num_hidden_layers": 4, "max_position_embeddings": 32768} | sizes
    sizes |= {"hidden_size": width, "intermediate_size": mlp}
    sizes |= {"num_attention_heads": heads, "num_key_value_heads": shared}
    return Model(kind, "AutoModelForCausalLM", sizes)


def text(batch: int, length: int, padding: Padding) -> dict[str, Tensor]:
    """Padding takes up to half of a sequence."""
    inputs = {"input_ids": torch.randint(3, TOKENS, (batch, length))}
    if padding:
        mask = torch.arange(length) < torch.randint(length // 2, length, (batch, 1))
        inputs["attention_mask"] = (mask.flip(1) if padding == "left" else mask).long()
    return inputs


def whole(model: Model, batch: int, length: int, padding: Padding = None) -> Work:
    """The first output, at every position."""
    module, inputs = model.build(), text(batch, length, padding)
    return Work(lambda: module(**inputs)[0])


def prefill(model: Model, batch: int, length: int, padding: Padding = None) -> Work:
    module, inputs = model.build(), text(batch, length, padding)
    return Work(lambda: module(**inputs, use_cache=False).logits[:, -1])


def train(model: Model, batch: int, length: int, padding: Padding = None) -> Work:
    module, inputs = model.build().train(), text(batch, length, padding)
    inputs["labels"] = inputs["input_ids"]
    return Work(lambda: module(**inputs).loss, parameters=list(module.parameters()))


def train_on_images(model: Model, batch: int) -> Work:
    """With weights in f32, under autocast."""
    module = replace(model, dtype=torch.float32).build().train()
    pixels, labels = torch.randn(batch, 3, 224, 224), torch.randint(2, (batch,))

    def step() -> Tensor:
        with torch.autocast("cuda", DTYPE):
            loss: Tensor = module(pixels, labels=labels).loss
        return loss

    return Work(step, parameters=list(module.parameters()))


def with_symbolic_sizes(make: Callable[..., Work], *arguments: Any) -> Work:
    return replace(make(*arguments), dynamic=True)


def decode(model: Model, batch: int, length: int, freezing: bool = False) -> Work:
    """One step over a static cache that is half full."""
    module, inputs = model.build(), text(batch, 1, None)
    cache: Any = transformers.StaticCache(module.config, max_cache_len=length)
    shape = batch, module.config.num_key_value_heads, length // 2, module.config.head_dim
    for layer in cache.layers:
        layer.update(torch.randn(shape, dtype=DTYPE), torch.randn(shape, dtype=DTYPE))
    counts = [layer.cumulative_length for layer in cache.layers]
    return Work(
        lambda: module(**inputs, past_key_values=cache).logits,
        partial(torch._foreach_copy_, counts, [count.clone() for count in counts]),
        freezing=freezing,
    )


def translate(model: Model, batch: int, length: int, out: int, padding: Padding) -> Work:
    module, inputs = model.build(), text(batch, length, padding)
    inputs["decoder_input_ids"] = text(batch, out, None)["input_ids"]
    return Work(lambda: module(**inputs, use_cache=False).logits)


def transcribe(model: Model, batch: int, out: int) -> Work:
    module, ids = model.build(), text(batch, out, None)["input_ids"]
    sound = torch.randn(batch, module.config.num_mel_bins, 3000, dtype=DTYPE)
    return Work(lambda: module(sound, decoder_input_ids=ids, use_cache=False).logits)


def images(model: Model, batch: int) -> Work:
    module, pixels = model.build(), torch.randn(batch, 3, 224, 224, dtype=DTYPE)
    return Work(lambda: module(pixels)[0])


def timm_images(name: str, batch: int) -> Work:
    import timm

    module = timm.create_model(name).to(DTYPE).train(False)
    pixels = torch.randn(batch, 3, 224, 224, dtype=DTYPE)
    return Work(lambda: module(pixels))


FOUR: dict[str, Any] = {"num_hidden_layers": 4}
LLAMA = decoder("llama", 2048, 32, 8, 8192, num_hidden_layers=16, vocab_size=128256)
BERT, VIT = Model("bert"), Model("vit")
GPT2 = Model("gpt2", "AutoModelForCausalLM", {"use_cache": False})
T5 = Model("t5", "AutoModelForSeq2SeqLM", {"d_model": 768, "d_ff": 3072, "num_heads": 12})

Cases = dict[str, Callable[[], Work]]

TEN: Cases = {
    "Llama decode, 16 x 4,096": partial(decode, LLAMA, 16, 4096),
    "Llama decode, 1 x 2,048": partial(decode, LLAMA, 1, 2048),
    "Llama prefill, 1 x 4,096": partial(prefill, LLAMA, 1, 4096),
    "Llama training step, 1 x 4,096": partial(train, LLAMA.but(use_cache=False), 1, 4096),
    "BERT-base, 32 x 512": partial(whole, BERT, 32, 512),
    "BERT-base padded, 32 x 512": partial(whole, BERT, 32, 512, "right"),
    "ViT-B, 64 images": partial(images, VIT, 64),
    "T5-base padded, 16 x 512 to 128": partial(
        translate, T5.but(num_layers=12), 16, 512, 128, "right"
    ),
    "GPT-2, 8 x 1,024": partial(whole, GPT2, 8, 1024),
    "timm's ViT-B, 64 images": partial(timm_images, "vit_base_patch16_224", 64),
}

# The rest have four layers, or four on each side.
MISTRAL = decoder("mistral", 4096, 32, 8, 14336, sliding_window=4096)
QWEN2 = decoder("qwen2", 896, 14, 2, 4864, head_dim=64)
QWEN3 = decoder("qwen3", 1024, 16, 8, 3072)
GEMMA2 = decoder("gemma2", 2304, 8, 4, 9216)
PHI3 = decoder("phi3", 3072, 32, 32, 8192, max_position_embeddings=4096)
NEOX = Model("gpt_neox", "AutoModelForCausalLM", FOUR).but(
    hidden_size=2048, num_attention_heads=16, intermediate_size=8192, use_cache=False
)
OPT = Model("opt", "AutoModelForCausalLM", FOUR | {"use_cache": False})
BOTH_SIDES = {"encoder_layers": 4, "decoder_layers": 4}
BART = Model("bart", "AutoModelForSeq2SeqLM", BOTH_SIDES)
WHISPER = Model("whisper", "AutoModelForSpeechSeq2Seq", BOTH_SIDES)
FALCON = Model("falcon", "AutoModelForCausalLM", FOUR)
CLASSIFIER = "AutoModelForSequenceClassification"

FAMILIES: Cases = {
    "Mistral prefill, 1 x 8,192": partial(prefill, MISTRAL, 1, 8192),
    "Qwen2 prefill, 4 x 2,048": partial(prefill, QWEN2, 4, 2048),
    "Qwen3 decode, 8 x 4,096": partial(decode, QWEN3, 8, 4096),
    "Gemma 2 prefill, 1 x 8,192": partial(prefill, GEMMA2, 1, 8192),
    "Phi-3 training step, 2 x 2,048": partial(train, PHI3.but(use_cache=False), 2, 2048),
    "GPT-NeoX, 4 x 2,048": partial(whole, NEOX, 4, 2048),
    "Falcon prefill, 2 x 2,048": partial(prefill, FALCON, 2, 2048),
    "OPT, 8 x 1,024": partial(whole, OPT, 8, 1024),
    "RoBERTa classifier, 32 x 510": partial(whole, Model("roberta", CLASSIFIER, FOUR), 32, 510),
    "DistilBERT padded, 32 x 512": partial(
        whole, Model("distilbert").but(n_layers=4), 32, 512, "right"
    ),
    "ModernBERT, 8 x 2,048": partial(whole, Model("modernbert", sizes=FOUR), 8, 2048),
    "CLIP vision, 256 images": partial(images, Model("clip_vision_model", sizes=FOUR), 256),
    "DINOv2, 64 images": partial(images, Model("dinov2", sizes=FOUR), 64),
    "Swin-T, 64 images": partial(images, Model("swin").but(depths=[2, 2], num_heads=[3, 6]), 64),
    "BART padded, 16 x 512 to 128": partial(translate, BART, 16, 512, 128, "right"),
    "Whisper, 16 x 30 s to 128": partial(transcribe, WHISPER, 16, 128),
}

STARCODER = decoder("starcoder2", 3072, 24, 2, 12288, sliding_window=4096)

# No rule is tuned on these, so that they show what another model can expect.
HELD_OUT: Cases = {
    "Gemma 3 prefill, 1 x 4,096": partial(
        prefill, decoder("gemma3_text", 1152, 4, 1, 6912), 1, 4096
    ),
    "Granite decode, 8 x 2,048": partial(
        decode, decoder("granite", 2048, 32, 8, 8192, head_dim=64), 8, 2048
    ),
    "OLMo 2 training step, 2 x 2,048": partial(
        train, decoder("olmo2", 2048, 16, 16, 8192, use_cache=False), 2, 2048
    ),
    "StarCoder2, 2 x 4,096": partial(whole, STARCODER.but(use_cache=False), 2, 4096),
    "StableLM prefill, 2 x 2,048": partial(
        prefill, decoder("stablelm", 2560, 32, 32, 6912), 2, 2048
    ),
    "ELECTRA, 32 x 512": partial(whole, Model("electra", sizes=FOUR), 32, 512),
    "ALBERT padded, 8 x 512": partial(whole, Model("albert", sizes=FOUR), 8, 512, "right"),
    "MPNet padded, 32 x 384": partial(whole, Model("mpnet", sizes=FOUR), 32, 384, "right"),
    "SigLIP vision, 64 images": partial(images, Model("siglip_vision_model", sizes=FOUR), 64),
    "DeiT, 64 images": partial(images, Model("deit", sizes=FOUR), 64),
    "Marian, 32 x 256 to 256": partial(
        translate, Model("marian", "AutoModelForSeq2SeqLM", BOTH_SIDES), 32, 256, 256, None
    ),
    "mT5 padded, 16 x 512 to 128": partial(
        translate, Model("mt5", "AutoModelForSeq2SeqLM", {"num_layers": 4}), 16, 512, 128, "right"
    ),
}

LLAMA4, BERT4, GPT4 = LLAMA.but(num_hidden_layers=4), BERT.but(**FOUR), GPT2.but(n_layer=4)
WIDE_LLAMA = decoder("llama", 4096, 32, 8, 14336, vocab_size=128256)
EAGER_BERT = BERT4.but("eager")
NO_DROPOUT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
MASKED_LM = Model("bert", "AutoModelForMaskedLM", FOUR | NO_DROPOUT)

# Where a rewrite is most likely to lose.
SWEEP: Cases = {
    "Llama prefill, 1 x 16": partial(prefill, LLAMA4, 1, 16),
    "Llama prefill, 1 x 16,384": partial(prefill, LLAMA4, 1, 16384),
    "Llama prefill padded on the left, 8 x 500": partial(prefill, LLAMA4, 8, 500, "left"),
    "Llama decode, 1 x 32,768": partial(decode, LLAMA4, 1, 32768),
    "Llama decode, 64 x 128": partial(decode, LLAMA4, 64, 128),
    "Llama decode frozen, 1 x 2,048": partial(decode, LLAMA4, 1, 2048, True),
    "Llama of width 4,096 decode, 1 x 512": partial(decode, WIDE_LLAMA, 1, 512),
    "Falcon prefill padded on the left, 4 x 500": partial(prefill, FALCON, 4, 500, "left"),
    "Mistral training step, 1 x 8,192": partial(train, MISTRAL.but(use_cache=False), 1, 8192),
    "BERT, 1 x 16": partial(whole, BERT4, 1, 16),
    "BERT padded, 256 x 33": partial(whole, BERT4, 256, 33, "right"),
    "BERT padded, heads of 20, 16 x 512": partial(
        whole, BERT4.but(hidden_size=240), 16, 512, "right"
    ),
    "BERT training step padded, 32 x 256": partial(train, MASKED_LM, 32, 256, "right"),
    "GPT-2, 1 x 32": partial(whole, GPT4, 1, 32),
    "ViT-B, 1 image": partial(images, VIT.but(**FOUR), 1),
    "ViT-B training step under autocast, 64 images": partial(
        train_on_images, Model("vit", "AutoModelForImageClassification", FOUR), 64
    ),
    "Llama prefill with dynamic=True, 2 x 2,000": partial(
        with_symbolic_sizes, prefill, LLAMA4, 2, 2000
    ),
    "GPT-2 in f32, 4 x 512": partial(whole, replace(GPT4, dtype=torch.float32), 4, 512),
    "eager BERT padded, 1 x 128": partial(whole, EAGER_BERT, 1, 128, "right"),
    "eager BERT padded, 32 x 512": partial(whole, EAGER_BERT, 32, 512, "right"),
    "eager BERT padded, 256 x 32": partial(whole, EAGER_BERT, 256, 32, "right"),
    "eager BERT padded, heads of 20, 16 x 512": partial(
        whole, EAGER_BERT.but(hidden_size=240), 16, 512, "right"
    ),
    "eager GPT-2, 8 x 1,024": partial(whole, GPT4.but("eager"), 8, 1024),
    "eager Llama decode, 4 x 2,048": partial(decode, LLAMA4.but("eager"), 4, 2048),
    "eager Llama training step, 2 x 1,024": partial(
        train, LLAMA4.but("eager", use_cache=False), 2, 1024
    ),
    "eager Gemma 2 prefill, 1 x 4,096": partial(prefill, GEMMA2.but("eager"), 1, 4096),
    "eager Gemma 2 training step, 1 x 2,048": partial(
        train, GEMMA2.but("eager", use_cache=False), 1, 2048
    ),
    "eager T5 padded, 16 x 512 to 128": partial(
        translate, T5.but("eager", num_layers=4), 16, 512, 128, "right"
    ),
}

GROUPS = {"ten": TEN, "families": FAMILIES, "held-out": HELD_OUT, "sweep": SWEEP}
CASES = TEN | FAMILIES | HELD_OUT | SWEEP
