// ## A switch has no fall-through, and its default may stand anywhere
fn classify(x: i32) -> i32 {
    var r = 0;
    switch x {
        case 1, 2, { r += 1; }
        default { r += 10; }
        case -2147483648: { r += 100; }
        case 1 + 2 { r += 1000; if x == 3 { break; } r = 0; }
        case 4 { }
    }
    return r;
}
fn with_shared_default(x: u32) -> i32 {
    switch x {
        case 0xffffffff { return 1; }
        case 2, default, 3 { return 2; }
        case 4u { return 3; }
    }
}
fn test() {
    expect(classify(n[1]) + classify(n[2]), 2);
    expect(classify(n[3]), 1000);
    expect(classify(n[4]), 0);
    expect(classify(n[5]), 10);
    expect(classify(n[1] << 31), 100);
    expect(with_shared_default(u32(-n[1])), 1);
    expect(with_shared_default(u32(n[3])) + with_shared_default(u32(n[9])), 4);
    expect(with_shared_default(u32(n[4])), 3);
    switch note(2) { case 1, 3 { } default { _ = note(4); } }     expect(noted(), 24);
    switch 2 { case 2u { _ = note(1); } default { } }             expect(noted(), 1);
    switch n[0] { default { _ = note(1); break; } }               expect(noted(), 1);
}

// ## In a switch in a loop, break leaves the switch and continue goes on with the loop
fn test() {
    for (var i = 1; i < n[5]; i++) {
        switch i {
            case 1 { continue; }
            case 2 { break; }
            case 3 { switch n[0] { default { continue; } } }
            default { for (;;) { break; } _ = note(9); }
        }
        _ = note(i);
    }
    expect(noted(), 294);
}

// ## continuing runs after continue, not after break, and sees the body's declarations
fn test() {
    var i = n[0];
    loop {
        let step = i + 1;
        var twice = step * 2;
        if i == 1 { continue; }
        if i == 3 { break; }
        twice = 0;
        continuing { _ = note(step); _ = note(twice); i = step; }
    }
    expect(noted(), 102430);
}

// ## break if is evaluated last, with what continuing has done
fn test() {
    var i = n[0];
    loop {
        let before = i;
        _ = note(1);
        continuing { i += 1; let done = before == 2; break if done; }
    }
    expect(noted() * 10 + i, 1113);
    loop { let stop = i > 3; continuing { i++; break if stop; } }          expect(i, 5);
    loop { continuing { break if note(1) == 1; } }                         expect(noted(), 1);
    loop { i++; continuing { break if true; } }                            expect(i, 6);
    loop { continue; continuing { i++; break if i > 8; } }                 expect(i, 9);
}

// ## continuing may hold loops and switches
fn test() {
    var i = n[0];
    loop {
        if i >= 2 { break; }
        continuing {
            for (var j = 1; j < 9; j++) { if j == 2 { continue; } if j > 3 { break; } _ = note(j); }
            switch i { case 0 { _ = note(7); break; } default { } }
            i++;
        }
    }
    expect(noted(), 13713);
}

// ## The parts of a for
fn test() {
    for (note(1); note(2) * digits < 5000; note(4)) { _ = note(3); continue; }
    expect(noted(), 12342);
    var i = 5;
    for (i = n[0]; i < 3; i += 2) { }                                      expect(i, 4);
    for (let i = 7; ; ) { _ = note(i); break; }                            expect(noted(), 7);
    for (const k = 2; i > k; i--) { }                                      expect(i, 2);
    for (var k = 1; k < n[3]; k++) { let k = k * 3; _ = note(k); }         expect(noted(), 36);
    for (_ = note(1); false; _ = note(2)) { }                              expect(noted(), 1);
    while n[0] > 0 { i = 0; }                                              expect(i, 2);
}

// ## A for's update doesn't see what its body declares
fn test() {
    let stride = n[1];
    for (var i = 1; i < 4; i += stride) { let stride = 5; _ = note(i); }
    expect(noted(), 123);
}

// ## Counters wrap
fn test() {
    var turns = 0;
    for (var i = 2147483645 + n[0]; i > 0; i++) { turns++; }               expect(turns, 3);
    for (var u = u32(n[2]); u < 10; u--) { turns++; }                      expect(turns, 6);
    for (var u = 0xfffffffeu; u != 2; u += 2) { turns++; }                 expect(turns, 8);
    let most = 2147483646 + n[1];
    expect(most + 1 > most, false);
    expect(most * 2 / 2, -1);
    expect(abs(most + 1) < 0, true);
}

// ## A return from deep inside, and statements after one
fn search(wanted: i32) -> i32 {
    for (var i = 0; i < 4; i++) {
        var j = 0;
        while j < 4 {
            switch i * 4 + j - wanted { case 0 { { return i * 10 + j; } } default { } }
            j++;
        }
    }
    return -1;
}
fn stops_early() { _ = note(1); return; _ = note(2); }
fn returns_twice() -> i32 { { return 1; } return 2; }
fn returns_from_each_side(x: i32) -> i32 { if x > 1 { return 1; } else if x > 0 { return 2; } else { return 3; } }
fn test() {
    expect(search(n[9]), 21);
    expect(search(n[20]), -1);
    stops_early();                                                         expect(noted(), 1);
    expect(returns_twice(), 1);
    expect(returns_from_each_side(n[1]), 2);
    loop { break; _ = note(1); }                                           expect(noted(), 0);
    for (var i = 0; i < 2; i++) { continue; _ = note(1); }                 expect(noted(), 0);
}

// ## Each call and each turn has new variables
fn counts() -> i32 { var c: i32; var a: array<i32, 3>; c++; a[n[1]]++; return c + a[1]; }
fn test() {
    for (var i = 0; i < n[3]; i++) {
        var constant = 1;
        var list = array(1, 2);
        var bare: vec2i;
        constant += 1;  list[n[1]] += 1;  bare.y += 1;
        _ = note(constant + list[1] + bare.y + counts());
    }
    expect(noted(), 888);
    var i = 0;
    loop { continuing { var inner: i32; inner++; _ = note(inner); i++; break if i == 2; } }
    expect(noted(), 11);
    for (var a = 0; a < 2; a++) { for (var b: i32; b < 2; b++) { _ = note(b + 1); } }
    expect(noted(), 1212);
}

// ## Values that swap on each turn
fn test() {
    var a = n[1];  var b = 2;  var c = 3;
    for (var i = 0; i < n[4]; i++) { let t = a; a = b; b = c; c = t; }
    expect(a * 100 + b * 10 + c, 231);
}

// ## A value array that is indexed on two paths
fn test() {
    let table = array(n[1], n[2], n[3]);
    var r = 0;
    if n[0] == 1 { r = table[n[0]]; } else { r = table[n[2]]; }
    expect(r + table[n[1]], 5);
    for (var i = 0; i < 3; i++) { let row = array(i, i * 2); _ = note(row[n[1]] + table[i]); }
    expect(noted(), 147);
}

// ## A constant array that is indexed on two paths
const primes = array(2, 3, 5, 7);
const grid = array(array(vec2(1, 2), vec2(3, 4)), array(vec2(5, 6), vec2(7, 8)));
fn test() {
    var r = 0;
    if n[0] == 1 { r = primes[n[0]]; } else { r = primes[n[2]]; }
    expect(r + primes[n[3]], 12);
    if n[0] == 1 { r = grid[n[0]][n[0]].x; }
    expect(grid[n[1]][n[0]][n[1]] * 10 + grid[1][n[1]].x, 67);
    let zeros = array<vec3i, 2>();
    r += zeros[n[0]].y * zeros[n[1]].z;                                    expect(r, 5);
}

// ## Flags in an array that is indexed, which are read after a loop
fn test() {
    var flags: array<bool, 3>;
    let i = n[1];
    flags[0] = select(0, i, i < n[9]) != 0;
    flags[1] = i != 0;
    var sum = 0;
    for (var k = 0; k < i; k++) { sum += n[k + 4]; }
    expect(select(flags[1] | flags[0], true, n[0] != 0), true);
    expect(sum + i32(flags[n[2]]), 4);
}
