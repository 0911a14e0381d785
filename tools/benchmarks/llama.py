"""Random Llama models, and their arithmetic in NumPy, to check `examples/language_model.py` by."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from ml_dtypes import bfloat16
from numpy.typing import NDArray

SMOLLM2 = {
    "model_type": "llama",
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "vocab_size": 49152,
    "rope_theta": 100000,
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": True,
    "eos_token_id": 2,
}
TINY = SMOLLM2 | {
    "hidden_size": 96,
    "intermediate_size": 200,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "vocab_size": 300,
    "tie_word_embeddings": False,
}


def random_weights(config: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    width, hidden = config["hidden_size"], config["intermediate_size"]
    shared = width // config["num_attention_heads"] * config["num_key_value_heads"]
    layer = {
        "input_layernorm": (width,),
        "post_attention_layernorm": (width,),
        "self_attn.q_proj": (width, width),
        "self_attn.k_proj": (shared, width),
        "self_attn.v_proj": (shared, width),
        "self_attn.o_proj": (width, width),
        "mlp.gate_proj": (hidden, width),
        "mlp.up_proj": (hidden, width),
        "mlp.down_proj": (width, hidden),
    }
    shapes = {"model.embed_tokens": (config["vocab_size"], width), "model.norm": (width,)}
    if not config["tie_word_embeddings"]:
        shapes["lm_head"] = shapes["model.embed_tokens"]
    for i in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{i}.{name}": shape for name, shape in layer.items()}
    rng, weights = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        values = rng.standard_normal(shape, np.float32) * shape[-1] ** -0.5
        weights[f"{name}.weight"] = (values + (len(shape) == 1)).astype(bfloat16)
    return weights


def logits(
    config: Mapping[str, Any], weights: Mapping[str, NDArray[Any]], tokens: Sequence[int]
) -> NDArray[Any]:
    """What follows each of the tokens."""
    count, heads = len(tokens), config["num_attention_heads"]
    head = config["hidden_size"] // heads
    angles = np.outer(range(count), config["rope_theta"] ** (-np.arange(0, head, 2) / head))
    cos, sin = np.cos(angles), np.sin(angles)

    def weight(name: str) -> NDArray[Any]:
        return weights[f"{name}.weight"].astype(np.float64)

    def norm(x: Any, name: str) -> Any:
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + config["rms_norm_eps"]) * weight(name)

    def split(x: Any) -> Any:
        x = x.reshape(count, -1, head).swapaxes(0, 1)
        return x.repeat(heads // len(x), axis=0)

    def rotate(x: Any) -> Any:
        low, high = np.split(x, 2, axis=-1)
        return np.concatenate([low * cos - high * sin, high * cos + low * sin], axis=-1)

    x = weight("model.embed_tokens")[list(tokens)]
    for layer in (f"model.layers.{i}." for i in range(config["num_hidden_layers"])):
        y = norm(x, layer + "input_layernorm")
        q, k, v = (split(y @ weight(f"{layer}self_attn.{name}_proj").T) for name in "qkv")
        scores = rotate(q) @ rotate(k).swapaxes(1, 2) / head**0.5
        scores = np.exp(scores - scores.max(-1, keepdims=True)) * np.tri(count)
        seen = (scores / scores.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(count, -1)
        x = x + seen @ weight(layer + "self_attn.o_proj").T
        y = norm(x, layer + "post_attention_layernorm")
        gate, up = (y @ weight(f"{layer}mlp.{name}_proj").T for name in ("gate", "up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ weight(layer + "mlp.down_proj").T
    last = "model.embed_tokens" if config["tie_word_embeddings"] else "lm_head"
    return np.asarray(norm(x, "model.norm") @ weight(last).T)
