// ## A continue that leaves two switches, each of which may also break early
fn test() {
    for (var i = 0; i < n[3]; i++) {
        switch n[i] {
            case 5: {}
            default: {
                if n[i] == 7 { break; }
                switch n[i + 1] {
                    case 9: {}
                    default: {
                        if n[i] == 1 { continue; }
                        if n[i] == 2 { break; }
                        _ = note(4);
                    }
                }
                _ = note(i + 1);
            }
        }
        _ = note(8);
    }
    expect(noted(), 41838);
}

// ## A break from a loop within two switches leaves only the loop
fn test() {
    switch n[1] {
        default: {
            if n[0] == 1 { break; }
            switch n[2] {
                default: {
                    if n[0] == 1 { break; }
                    for (var i = 1; ; i++) { if i == n[2] { continue; } if i > n[3] { break; } _ = note(i); }
                    _ = note(5);
                }
            }
            _ = note(6);
        }
    }
    expect(noted(), 1356);
}
