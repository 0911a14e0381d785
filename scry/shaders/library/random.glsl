// Random numbers with no state: each (seed, index, draw) gives four of its own, on every device.
#pragma once

// Philox4x32-10, from Salmon and others, "Parallel Random Numbers: As Easy as 1, 2, 3".
uvec4 random_philox(uvec4 counter, uvec2 key) {
    for (int step = 0; step < 10; step++) {
        uvec2 high, low;
        umulExtended(uvec2(0xd2511f53u, 0xcd9e8d57u), counter.xz, high, low);
        counter = uvec4(high.y ^ counter.y ^ key.x, low.y, high.x ^ counter.w ^ key.y, low.x);
        key += uvec2(0x9e3779b9u, 0xbb67ae85u);
    }
    return counter;
}

uvec4 random_bits(uint seed, uint index, uint draw) {
    return random_philox(uvec4(index, draw, 0u, 0u), uvec2(seed, 0u));
}

// From 0 up to, but not including, 1.
vec4 random_uniform(uint seed, uint index, uint draw) {
    return vec4(random_bits(seed, index, draw) >> 8) / 16777216.0;
}

// Of mean 0 and variance 1, by Box and Muller's method.
vec4 random_normal(uint seed, uint index, uint draw) {
    vec4 u = random_uniform(seed, index, draw);
    vec2 radius = sqrt(max(-2.0 * log(1.0 - u.xz), 0.0)), angle = 6.283185307 * (u.yw - 0.5);
    return vec4(radius * cos(angle), radius * sin(angle));
}
