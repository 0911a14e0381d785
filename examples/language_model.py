"""Chat with a Llama-style language model. Making a token is one graph, of five kernels a layer.

It needs `ml_dtypes`, `safetensors`, `tokenizers` 1.0 and, for a download, `huggingface_hub`.
"""

import argparse
import json
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_dtypes import bfloat16
from numpy.typing import NDArray

import scry
from scry import ops

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPLATE = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"

COMMON = """#version 460
#extension GL_EXT_control_flow_attributes : require
layout(local_size_x = GROUP) in;
#include <scry/workgroup>
#define LANE gl_LocalInvocationIndex
// Two bfloat16 are the upper halves of two floats.
vec2 widen(uint pair) { return uintBitsToFloat(uvec2(pair << 16, pair & 0xffff0000u)); }
"""

# A workgroup multiplies `x` by PAIRS pairs of rows. Without ADD, it normalizes `x` first.
PROJECT = """
layout(binding = 0) readonly buffer Weights { uint weights[]; };
layout(binding = 1) readonly buffer X { vec2 x[]; };
layout(binding = 2) buffer Y { float y[]; };
#ifndef ADD
layout(binding = 3) readonly buffer Gains { vec2 gains[]; };
#endif
#ifdef ROTATE
layout(binding = 4) readonly buffer Position { uint position; };
layout(binding = 5) readonly buffer Turns { vec2 turns[]; };
layout(binding = 6) writeonly buffer Keys { float keys[]; };
layout(binding = 7) writeonly buffer Values { float values[]; };
#endif

// What `finish` needs. It is read first, so that the wait for it overlaps that for the weights.
vec2 prefetch(uint row) {
#if defined(ADD)
    return vec2(y[row], y[row + 1u]);
#elif defined(ROTATE)
    return turns[(position * HEAD + row % HEAD) / 2u];
#else
    return vec2(0.0);
#endif
}

void finish(uint row, vec2 sums, vec2 fetched) {
#if defined(ADD)
    y[row] = fetched.x + sums.x;
    y[row + 1u] = fetched.y + sums.y;
#elif defined(GATE)
    y[row / 2u] = sums.x / (1.0 + exp(-sums.x)) * sums.y;
#else
    uint head = row / HEAD, within = row % HEAD, key = row - HEADS * HEAD;
    vec2 turned = mat2(fetched, -fetched.y, fetched.x) * sums;
    for (uint i = 0u; i < 2u; i++) {
        if (head < HEADS) y[row + i] = turned[i];
        else if (head < HEADS + SHARED) keys[(key + i) * CONTEXT + position] = turned[i];
        else values[((head - HEADS - SHARED) * CONTEXT + position) * HEAD + within + i] = sums[i];
    }
#endif
}

void main() {
    uint first = gl_WorkGroupID.x * 2u * PAIRS;
    vec2 fetched = prefetch(first + 2u * (LANE % PAIRS));
    float squares = 0.0, sums[2 * PAIRS];
    [[unroll]] for (uint i = 0u; i < 2u * PAIRS; i++) sums[i] = 0.0;
    [[unroll]] for (uint done = 0u; done < WIDTH / 2u; done += GROUP) {
        uint at = done + LANE;
        if (done + GROUP > WIDTH / 2u && at >= WIDTH / 2u) break;
        vec2 value = x[at];
#ifndef ADD
        squares += dot(value, value);
        value *= gains[at];
#endif
        [[unroll]] for (uint i = 0u; i < 2u * PAIRS; i++) {
            sums[i] += dot(value, widen(weights[(first + i) * (WIDTH / 2u) + at]));
        }
    }
    float scale = 1.0;
#ifndef ADD
    scale = inversesqrt(workgroup_sum(squares) / WIDTH + EPSILON);
#endif
    vec2 own = vec2(0.0);
    [[unroll]] for (uint i = 0u; i < 2u * PAIRS; i++) {
        float sum = workgroup_sum(sums[i]);
        if (LANE == i / 2u) own[i % 2u] = sum;
    }
    if (LANE < PAIRS) finish(first + 2u * LANE, own * scale, fetched);
}
"""

# A workgroup is one head. Neighbouring invocations read neighbouring keys, and then values.
ATTEND = """
layout(binding = 0) readonly buffer Position { uint position; };
layout(binding = 1) readonly buffer Query { float query[]; };
layout(binding = 2) readonly buffer Keys { float keys[]; };
layout(binding = 3) readonly buffer Values { float values[]; };
layout(binding = 4) writeonly buffer Y { float y[]; };
shared float scores[CONTEXT], parts[GROUP];

void main() {
    uint head = gl_WorkGroupID.x, first = head / (HEADS / SHARED) * HEAD * CONTEXT;
    uint count = position + 1u;
    float best = -1e30, total = 0.0, sum = 0.0;
    for (uint t = LANE; t < count; t += GROUP) {
        float score = 0.0;
        [[unroll]] for (uint i = 0u; i < HEAD; i++) {
            score += query[head * HEAD + i] * keys[first + i * CONTEXT + t];
        }
        scores[t] = score * inversesqrt(float(HEAD));
        best = max(best, scores[t]);
    }
    best = workgroup_max(best);
    for (uint t = LANE; t < count; t += GROUP) total += scores[t] = exp(scores[t] - best);
    total = workgroup_sum(total);
    barrier();
    const uint SLICES = GROUP / HEAD;
    for (uint done = 0u; done < count; done += AHEAD * SLICES) {
        [[unroll]] for (uint i = 0u; i < AHEAD; i++) {
            uint t = done + i * SLICES + LANE / HEAD, within = min(t, position);
            sum += (t < count ? scores[within] : 0.0) * values[first + within * HEAD + LANE % HEAD];
        }
    }
    parts[LANE] = sum;
    barrier();
    if (LANE >= HEAD) return;
    for (uint i = 1u; i < SLICES; i++) sum += parts[i * HEAD + LANE];
    y[head * HEAD + LANE] = sum / total;
}
"""

# Moves on by one token, which is the prompt's or else the `likeliest`, and looks up its vector.
ADVANCE = """
layout(binding = 0) buffer Place { uint place[2]; };  // The position, and the prompt's length.
layout(binding = 1) buffer Tokens { uint tokens[]; };
layout(binding = 2) readonly buffer Likeliest { uint likeliest; };
layout(binding = 3) readonly buffer Table { uint table[]; };
layout(binding = 4) writeonly buffer X { vec2 x[]; };

void main() {
    uint next = place[0] + 1u, token = next < place[1] ? tokens[next] : likeliest;
    memoryBarrierBuffer();
    barrier();
    if (LANE == 0u) {
        place[0] = next;
        tokens[next] = token;
    }
    for (uint i = LANE; i < WIDTH / 2u; i += GROUP) x[i] = widen(table[token * (WIDTH / 2u) + i]);
}
"""


class Model:
    def __init__(
        self, config: Mapping[str, Any], weights: Mapping[str, NDArray[Any]], context: int = 2048
    ) -> None:
        if config["model_type"] != "llama" or config.get("rope_scaling"):
            raise ValueError("This runs Llama models without rope_scaling.")
        self.device, self.context = scry.device(), context
        info, width = self.device.info, config["hidden_size"]
        heads, shared = config["num_attention_heads"], config["num_key_value_heads"]
        head, hidden = config.get("head_dim") or width // heads, config["intermediate_size"]
        # A GPU needs many small workgroups, and a CPU fewer, each of which does more.
        pairs, lanes, ahead = (1, 32, 32) if info.is_gpu else (4, info.subgroup_size, 8)
        defines = {"HEAD": head, "HEADS": heads, "SHARED": shared, "CONTEXT": context}
        defines |= {
            "PAIRS": pairs,
            "EPSILON": config["rms_norm_eps"],
            "WIDTH": width,
            "AHEAD": ahead,
        }
        if "subgroups" in info.features:
            defines["SCRY_SUBGROUPS"] = 1

        def kernel(name: str, source: str, **more: int) -> scry.Kernel:
            return scry.Kernel(COMMON + source, defines=defines | more, name=name)

        most = min(512 if info.is_gpu else head, info.limits.workgroup_invocations)
        attend, advance = kernel("attend", ATTEND, GROUP=most), kernel("next", ADVANCE, GROUP=most)
        rotate = kernel("rotate", PROJECT, GROUP=lanes, ROTATE=1)
        merge = kernel("merge", PROJECT, GROUP=lanes, ADD=1, WIDTH=heads * head)
        gate = kernel("gate", PROJECT, GROUP=lanes, GATE=1)
        shrink = kernel("shrink", PROJECT, GROUP=lanes * (1 + 3 * info.is_gpu), ADD=1, WIDTH=hidden)

        angles = np.outer(range(context), config["rope_theta"] ** (-np.arange(0, head, 2) / head))
        turns = scry.upload(np.stack([np.cos(angles), np.sin(angles)], -1), np.float32)
        table = scry.upload(weights["model.embed_tokens.weight"].astype(bfloat16))
        last = table
        if not config["tie_word_embeddings"]:
            last = scry.upload(weights["lm_head.weight"].astype(bfloat16))
        last_gains = scry.upload(weights["model.norm.weight"].astype(np.float32))
        layers = [Layer(weights, i, head) for i in range(config["num_hidden_layers"])]
        caches = [scry.zeros((2, shared * head * context), np.float32) for _ in layers]
        x, inner = scry.zeros(width, np.float32), scry.zeros(hidden, np.float32)
        query, seen = (scry.zeros(heads * head, np.float32) for _ in range(2))
        likeliest = scry.zeros(1, np.uint32)
        self.place, self.tokens = scry.zeros(2, np.uint32), scry.zeros(context + 1, np.uint32)
        position = self.place[:1]

        def project(kernel: scry.Kernel, rows: scry.Buffer[Any], *rest: scry.Buffer[Any]) -> None:
            kernel.dispatch_groups(len(rows) // (2 * pairs), rows, *rest)

        with self.device.record() as self.start:
            advance.dispatch_groups(1, self.place, self.tokens, likeliest, table.untyped(), x)
        with self.device.record() as self.step:
            for layer, cache in zip(layers, caches, strict=True):
                keys, values = cache[0], cache[1]
                project(rotate, layer.qkv, x, query, layer.gains[0], position, turns, keys, values)
                attend.dispatch_groups(heads, position, query, keys, values, seen)
                project(merge, layer.merge, seen, x)
                project(gate, layer.gate, x, inner, layer.gains[1])
                project(shrink, layer.shrink, inner, x)
            self.logits = ops.matmul(last, ops.rms_norm(x, last_gains, eps=config["rms_norm_eps"]))
            ops.argmax(self.logits, out=likeliest)
            self.start.replay()

    def generate(self, prompt: Sequence[int], count: int, batch: int = 8) -> Iterator[int]:
        """The likeliest token, `count` times over. They come back a `batch` at a time."""
        done, end = len(prompt), min(len(prompt) + count, self.context + 1)
        if not 0 < done <= self.context:
            raise ValueError(f"A prompt has 1 to {self.context} tokens, not {done}.")
        self.tokens[:done] = prompt
        self.place.upload([0xFFFFFFFF, done])  # One before the first position.
        self.start.replay()
        self.step.replay(done - 1)
        while done < end:
            more = min(batch, end - done)
            self.step.replay(more)
            yield from self.tokens[done : done + more].download().tolist()
            done += more


class Layer:
    """The weights, with the rows whose results are needed together side by side."""

    def __init__(self, weights: Mapping[str, NDArray[Any]], index: int, head: int) -> None:
        def get(*names: str) -> list[NDArray[Any]]:
            return [weights[f"model.layers.{index}.{name}.weight"] for name in names]

        def upload(rows: NDArray[Any]) -> scry.Buffer[Any]:
            rows = np.ascontiguousarray(rows, bfloat16).reshape(-1, rows.shape[-1])
            return scry.upload(rows.view(np.uint32))

        q, k, v, o = get(*(f"self_attn.{name}_proj" for name in "qkvo"))
        gate, up, down = get("mlp.gate_proj", "mlp.up_proj", "mlp.down_proj")
        # The rotation pairs each row in the first half of a head with one in the second.
        halves = np.concatenate([q, k]).reshape(-1, 2, head // 2, q.shape[1])
        self.qkv = upload(np.concatenate([halves.swapaxes(1, 2).reshape(-1, q.shape[1]), v]))
        self.gate = upload(np.stack([gate, up], axis=1))
        self.merge, self.shrink = upload(o), upload(down)
        norms = get("input_layernorm", "post_attention_layernorm")
        self.gains = [scry.upload(gains.astype(np.float32)) for gains in norms]


def main() -> None:
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default="What is a compute shader?")
    parser.add_argument("--model", default=MODEL, help="a name at Hugging Face, or a folder")
    parser.add_argument("--tokens", type=int, default=200, help="the most in the reply")
    options = parser.parse_args()
    folder = Path(options.model)
    if not folder.is_dir():
        from huggingface_hub import snapshot_download

        files = ["config.json", "model.safetensors", "tokenizer.json"]
        folder = Path(snapshot_download(options.model, allow_patterns=files))
    config = json.loads((folder / "config.json").read_bytes())
    model = Model(config, load_file(folder / "model.safetensors"))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    prompt = tokenizer.encode(TEMPLATE.format(options.question)).ids

    text, count, start = tokenizer.decode_stream(), len(prompt), time.perf_counter()
    for token in model.generate(prompt, options.tokens):
        if token in np.atleast_1d(config["eos_token_id"]):
            break
        print(text.step(token) or "", end="", flush=True)
        count += 1
    rate = count / (time.perf_counter() - start)
    print(f"\n{rate:.0f} tokens a second on {model.device.info.name}", file=sys.stderr)


if __name__ == "__main__":
    main()
