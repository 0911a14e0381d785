"""Fit coloured 2D Gaussians to a picture, with a plain GLSL function and PyTorch's optimizer."""

import argparse

import numpy as np
import torch

import scry

PAINT = """
// Each blob has a centre, a shear, a size along each axis, a colour and an opacity.
layout(binding = 0) readonly buffer Blobs { float blobs[][9]; };

vec3 paint(vec2 point) {
    vec3 color = vec3(0.5);
    for (int i = 0; i < blobs.length(); i++) {
        float b[9] = blobs[i];
        vec2 d = point - vec2(b[0], b[1]);
        d = vec2(d.x + b[2] * d.y, d.y) * exp(vec2(b[3], b[4]));
        float cover = exp(-dot(d, d)) / (1.0 + exp(-b[8]));
        color = mix(color, vec3(b[5], b[6], b[7]), cover);
    }
    return color;
}
"""


def sunset(points: torch.Tensor) -> torch.Tensor:
    x, y = points[..., :1], points[..., 1:]
    sky = torch.lerp(torch.tensor([0.1, 0.2, 0.5]), torch.tensor([1.0, 0.5, 0.2]), 1.4 * y)
    sky = torch.where((x - 0.6).hypot(y - 0.5) < 0.14, torch.tensor([1.0, 0.9, 0.5]), sky)
    return torch.where(y > 0.68 + 0.08 * (9 * x).sin(), torch.tensor([0.1, 0.15, 0.1]), sky)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", nargs="?", help="a picture of the progress, then the target")
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--blobs", type=int, default=48)
    parser.add_argument("--steps", type=int, default=200)
    options = parser.parse_args()
    torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
    torch.manual_seed(0)

    axis = torch.linspace(0, 1, options.size)
    points = torch.stack(torch.meshgrid(axis, axis, indexing="xy"), -1)
    target, blobs = sunset(points), torch.rand(options.blobs, 9)
    blobs[:, 3:5] += np.log(options.blobs) / 2
    paint = scry.Function(PAINT, "paint")
    optimizer = torch.optim.Adam([blobs.requires_grad_()], lr=0.02)
    shown, errors = [], []
    for step in range(options.steps + 1):
        picture = paint(points, blobs=blobs)
        loss = (picture - target).square().mean()
        if step in (0, options.steps // 20, options.steps // 5, options.steps):
            shown.append(picture.detach())
            errors.append(loss.item())
            print(f"Step {step}: {-10 * np.log10(errors[-1]):.1f} dB")
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    assert errors[-1] < errors[0] / 10

    if options.output:
        from PIL import Image

        strip = torch.cat([*shown, target], 1).clamp(0, 1).mul(255).byte()
        Image.fromarray(strip.cpu().numpy()).save(options.output)


if __name__ == "__main__":
    main()
