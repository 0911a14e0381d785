// Prefix sums of SCRY_T over a team and over a workgroup. All invocations must call them together.
// SCRY_OWN(name) makes this copy's names.

// The sum over the lanes before this one.
SCRY_T SCRY_OWN(team_prefix)(SCRY_T value, out SCRY_T total) {
#if SCRY_LANES != 1
    SCRY_T before = subgroupExclusiveAdd(value);
    total = subgroupShuffle(before + value, scry_lanes - 1u);
    return before;
#else
    total = value;
    return SCRY_T(0);
#endif
}

shared SCRY_T SCRY_OWN(team_totals)[SCRY_MOST_TEAMS];
shared SCRY_T SCRY_OWN(run_totals)[(SCRY_GROUP + SCRY_RUN - 1u) / SCRY_RUN];

// The sum over the teams before this one. Two calls need a barrier between them.
SCRY_T SCRY_OWN(group_prefix)(SCRY_T team_total, out SCRY_T total) {
    if (SCRY_LANE == 0u) SCRY_OWN(team_totals)[SCRY_TEAM] = team_total;
    barrier();
    SCRY_T before = SCRY_T(0);
    total = SCRY_T(0);
#if SCRY_LANES != 1
    for (uint first = 0u; first < SCRY_TEAMS; first += scry_lanes) {
        SCRY_T own = SCRY_T(0), sum;
        if (first + SCRY_LANE < SCRY_TEAMS) own = SCRY_OWN(team_totals)[first + SCRY_LANE];
        SCRY_T earlier = SCRY_OWN(team_prefix)(own, sum);
        earlier = subgroupShuffle(earlier, SCRY_TEAM & (scry_lanes - 1u));
        if (SCRY_TEAM - first < scry_lanes) before = total + earlier;
        total += sum;
    }
    return before;
#else
    const uint runs = (SCRY_TEAMS + SCRY_RUN - 1u) / SCRY_RUN;
    if (SCRY_THREAD < runs) {
        SCRY_T sum = SCRY_T(0);
        [[unroll]] for (uint i = 0u; i < SCRY_RUN; i++) {
            uint team = SCRY_THREAD * SCRY_RUN + i;
            if (SCRY_TEAMS % SCRY_RUN != 0u && team >= SCRY_TEAMS) continue;
            SCRY_T next = SCRY_OWN(team_totals)[team];
            SCRY_OWN(team_totals)[team] = sum;
            sum += next;
        }
        SCRY_OWN(run_totals)[SCRY_THREAD] = sum;
    }
    barrier();
    [[unroll]] for (uint run = 0u; run < runs; run++) {
        if (run == SCRY_TEAM / SCRY_RUN) before = total;
        total += SCRY_OWN(run_totals)[run];
    }
    return before + SCRY_OWN(team_totals)[SCRY_TEAM];
#endif
}
