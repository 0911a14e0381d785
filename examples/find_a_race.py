"""Let the sanitizer find a missing barrier. It needs no GPU and no driver."""

import numpy as np

import scry

SOURCE = """#version 450
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer Values { uint values[]; };
layout(binding = 1) writeonly buffer Total { uint total[]; };
shared uint partial[256];

void main() {
    uint lane = gl_LocalInvocationID.x;
    partial[lane] = values[gl_GlobalInvocationID.x];
    for (uint reach = 128; reach > 0; reach /= 2) {
        // The bug: the last 64 values are taken to be added in lock step.
        if (reach >= LAST_BARRIER) barrier();
        if (lane < reach) partial[lane] += partial[lane + reach];
    }
    if (lane == 0) total[gl_WorkGroupID.x] = partial[0];
}
"""


def add_up(device: scry.Device, last_barrier: int) -> int:
    kernel = scry.Kernel(SOURCE, name="add_up", defines={"LAST_BARRIER": last_barrier})
    total = device.empty(1, np.uint32)
    kernel.dispatch(256, device.upload(np.arange(256, dtype=np.uint32)), total)
    return int(total.download()[0])


def main() -> None:
    print("The bug can hide behind a right answer:", add_up(scry.device("interpreter"), 32))
    sanitizer = scry.device("sanitizer")
    try:
        add_up(sanitizer, 32)
    except scry.SanitizerError as error:
        print(f"\nThe sanitizer finds a {error.kind} at line {error.line}.\n\n{error}\n")
    print("With a barrier in every round it finds nothing:", add_up(sanitizer, 1))


if __name__ == "__main__":
    main()
