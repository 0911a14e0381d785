// The functions of <scry/workgroup> for SCRY_T, whose values lie from SCRY_LEAST to SCRY_MOST.

#define SCRY_KIND _sum_
#include "prefix.glsl"

SCRY_T workgroup_exclusive_sum(SCRY_T value, out SCRY_T total) {
    SCRY_T team_total, before = SCRY_OWN(team_prefix)(value, team_total);
    before += SCRY_OWN(group_prefix)(team_total, total);
    barrier();
    return before;
}

SCRY_T workgroup_exclusive_sum(SCRY_T value) {
    SCRY_T total;
    return workgroup_exclusive_sum(value, total);
}

SCRY_T workgroup_inclusive_sum(SCRY_T value) { return workgroup_exclusive_sum(value) + value; }

#define SCRY_FUNCTION workgroup_sum
#define SCRY_COMBINE SCRY_ADD
#define SCRY_NOTHING SCRY_T(0)
#include "for_all.glsl"

#define SCRY_KIND _min_
#define SCRY_FUNCTION workgroup_min
#define SCRY_COMBINE min
#define SCRY_NOTHING SCRY_MOST
#include "for_all.glsl"

#define SCRY_KIND _max_
#define SCRY_FUNCTION workgroup_max
#define SCRY_COMBINE max
#define SCRY_NOTHING SCRY_LEAST
#include "for_all.glsl"

#undef SCRY_T
#undef SCRY_LEAST
#undef SCRY_MOST
