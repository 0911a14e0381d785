// Prefix sums of T over a team and over a workgroup. All invocations must call them together.

// The sum over the lanes before this one.
T team_prefix(T value, out T total) {
#if LANES != 1
    T before = subgroupExclusiveAdd(value);
    total = subgroupShuffle(before + value, lanes - 1u);
    return before;
#else
    total = value;
    return T(0);
#endif
}

const uint RUN = 8u;
shared T team_totals[MOST_TEAMS];
shared T run_totals[GROUP / RUN];

// The sum over the teams before this one. Two calls need a barrier between them.
T group_prefix(T team_total, out T total) {
    if (LANE == 0u) team_totals[TEAM] = team_total;
    barrier();
    T before = T(0);
    total = T(0);
#if LANES != 1
    for (uint first = 0u; first < TEAMS; first += lanes) {
        T own = T(0), sum;
        if (first + LANE < TEAMS) own = team_totals[first + LANE];
        T earlier = subgroupShuffle(team_prefix(own, sum), TEAM & (lanes - 1u));
        if (TEAM - first < lanes) before = total + earlier;
        total += sum;
    }
    return before;
#else
    if (THREAD < TEAMS / RUN) {
        T sum = T(0);
        [[unroll]] for (uint i = 0u; i < RUN; i++) {
            T next = team_totals[THREAD * RUN + i];
            team_totals[THREAD * RUN + i] = sum;
            sum += next;
        }
        run_totals[THREAD] = sum;
    }
    barrier();
    [[unroll]] for (uint run = 0u; run < TEAMS / RUN; run++) {
        if (run == TEAM / RUN) before = total;
        total += run_totals[run];
    }
    return before + team_totals[TEAM];
#endif
}
