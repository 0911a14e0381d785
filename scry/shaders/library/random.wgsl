// Random numbers with no state: each (seed, index, draw) gives four of its own, on every device.
#pragma once

// The upper halves of two 64-bit products.
fn scry_high_products(a: vec2u, b: vec2u) -> vec2u {
    let low = vec2(0xffffu);
    let half = vec2(16u);
    let middle = (a >> half) * (b & low) + (((a & low) * (b & low)) >> half);
    let other = (a & low) * (b >> half) + (middle & low);
    return (a >> half) * (b >> half) + (middle >> half) + (other >> half);
}

// Philox4x32-10, from Salmon and others, "Parallel Random Numbers: As Easy as 1, 2, 3".
fn random_philox(counter: vec4u, key: vec2u) -> vec4u {
    var state = counter;
    var keys = key;
    let factors = vec2(0xd2511f53u, 0xcd9e8d57u);
    for (var turn = 0; turn < 10; turn++) {
        let high = scry_high_products(factors, state.xz);
        let low = factors * state.xz;
        state = vec4(high.y ^ state.y ^ keys.x, low.y, high.x ^ state.w ^ keys.y, low.x);
        keys += vec2(0x9e3779b9u, 0xbb67ae85u);
    }
    return state;
}

fn random_bits(seed: u32, index: u32, draw: u32) -> vec4u {
    return random_philox(vec4(index, draw, 0u, 0u), vec2(seed, 0u));
}

// From 0 up to, but not including, 1.
fn random_uniform(seed: u32, index: u32, draw: u32) -> vec4f {
    return vec4f(random_bits(seed, index, draw) >> vec4(8u)) / 16777216.0;
}

// Of mean 0 and variance 1, by Box and Muller's method.
fn random_normal(seed: u32, index: u32, draw: u32) -> vec4f {
    let u = random_uniform(seed, index, draw);
    let radius = sqrt(max(-2.0 * log(1.0 - u.xz), vec2(0.0)));
    let angle = 6.283185307 * (u.yw - 0.5);
    return vec4(radius * cos(angle), radius * sin(angle));
}
