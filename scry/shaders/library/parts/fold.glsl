// Folds SCRY_T over a workgroup, by SCRY_COMBINE and its identity, SCRY_NOTHING. All invocations
// must call `fold_group` together, with a barrier between two calls. Only the first gets the
// result. SCRY_OWN(name) makes this copy's names.

shared SCRY_T SCRY_OWN(states)[SCRY_MOST_TEAMS];

#if SCRY_LANES != 1
SCRY_T SCRY_OWN(fold_team)(SCRY_T state) {
    [[unroll]] for (uint apart = 1u; apart < scry_lanes; apart *= 2u) {
        state = SCRY_COMBINE(state, subgroupShuffleXor(state, apart));
    }
    return state;
}

SCRY_T SCRY_OWN(fold_group)(SCRY_T state) {
    state = SCRY_OWN(fold_team)(state);
    if (SCRY_LANE == 0u) SCRY_OWN(states)[SCRY_TEAM] = state;
    barrier();
    if (SCRY_TEAM > 0u) return state;
    state = SCRY_NOTHING;
    for (uint first = 0u; first < SCRY_TEAMS; first += scry_lanes) {
        uint team = first + SCRY_LANE;
        if (team < SCRY_TEAMS) state = SCRY_COMBINE(state, SCRY_OWN(states)[team]);
    }
    return SCRY_OWN(fold_team)(state);
}

#else
SCRY_T SCRY_OWN(fold_group)(SCRY_T state) {
    SCRY_OWN(states)[SCRY_THREAD] = state;
    barrier();
    if (SCRY_THREAD < SCRY_RUN) {
        [[unroll]] for (uint i = SCRY_RUN; i < SCRY_GROUP; i += SCRY_RUN) {
            if (SCRY_GROUP % SCRY_RUN != 0u && i + SCRY_THREAD >= SCRY_GROUP) continue;
            state = SCRY_COMBINE(state, SCRY_OWN(states)[i + SCRY_THREAD]);
        }
        SCRY_OWN(states)[SCRY_THREAD] = state;
    }
    barrier();
    if (SCRY_THREAD == 0u) {
        [[unroll]] for (uint i = 1u; i < min(SCRY_RUN, SCRY_GROUP); i++) {
            state = SCRY_COMBINE(state, SCRY_OWN(states)[i]);
        }
    }
    return state;
}
#endif
