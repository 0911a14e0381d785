// A team is `scry_lanes` neighbouring invocations, so each algorithm is written once. A workgroup
// has SCRY_GROUP invocations, and SCRY_LANES is
//   1      where there are no subgroup operations: a team is one invocation
//   0      where a team is a subgroup of 4 to 128, whose size the driver picks for each dispatch
//   other  the size of a subgroup, where it is known
// It relies on a workgroup of one dimension filling its subgroups in order.

#if SCRY_LANES != 1
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_shuffle : require
#endif
#extension GL_EXT_control_flow_attributes : require

#define SCRY_THREAD gl_LocalInvocationIndex
#if SCRY_LANES == 0
uint scry_lanes = subgroupAdd(1u);  // Some drivers' gl_SubgroupSize is more than they run.
#define SCRY_FEWEST_LANES 4
#define SCRY_OVER_LANES(n) ((n) >> findLSB(scry_lanes))
#else
const uint scry_lanes = SCRY_LANES;
#define SCRY_FEWEST_LANES SCRY_LANES
#define SCRY_OVER_LANES(n) ((n) / scry_lanes)
#endif

#define SCRY_RUN 8u  // Without subgroups, one invocation takes this many values in turn.
#define SCRY_MOST_TEAMS (SCRY_GROUP / SCRY_FEWEST_LANES)
#define SCRY_TEAMS SCRY_OVER_LANES(uint(SCRY_GROUP))
#define SCRY_TEAM SCRY_OVER_LANES(SCRY_THREAD)
#define SCRY_LANE (SCRY_THREAD & (scry_lanes - 1u))
