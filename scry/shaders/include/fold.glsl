// Folds a State over a workgroup, by `combine` and its identity, NOTHING. All invocations must call
// `fold_group` together, with a barrier between two calls. Only the first gets the result.

shared State states[MOST_TEAMS];

#if LANES != 1
State fold_team(State state) {
    [[unroll]] for (uint apart = 1u; apart < lanes; apart *= 2u) {
        state = combine(state, subgroupShuffleXor(state, apart));
    }
    return state;
}

State fold_group(State state) {
    state = fold_team(state);
    if (LANE == 0u) states[TEAM] = state;
    barrier();
    if (TEAM > 0u) return state;
    state = NOTHING;
    for (uint first = 0u; first < TEAMS; first += lanes) {
        if (first + LANE < TEAMS) state = combine(state, states[first + LANE]);
    }
    return fold_team(state);
}

#else
const uint RUN = 8u;

State fold_group(State state) {
    states[THREAD] = state;
    barrier();
    if (THREAD < RUN) {
        [[unroll]] for (uint i = RUN; i < GROUP; i += RUN) {
            state = combine(state, states[i + THREAD]);
        }
        states[THREAD] = state;
    }
    barrier();
    if (THREAD == 0u) {
        [[unroll]] for (uint i = 1u; i < RUN; i++) state = combine(state, states[i]);
    }
    return state;
}
#endif
