// A team is `lanes` neighbouring invocations, so each algorithm is written once. LANES is
//   1      where there are no subgroup operations: a team is one invocation
//   0      where a team is a subgroup of 4 to 128, whose size the driver picks for each dispatch
//   other  the size of a subgroup, where it is known
// It relies on a workgroup of one dimension filling its subgroups in order.

#if LANES != 1
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_shuffle : require
#endif
#extension GL_EXT_control_flow_attributes : require

layout(local_size_x = GROUP) in;

#define THREAD gl_LocalInvocationIndex
#if LANES == 0
uint lanes = subgroupAdd(1u);  // Some drivers' gl_SubgroupSize is more than they run.
#define FEWEST_LANES 4
#define OVER_LANES(n) ((n) >> findLSB(lanes))
#else
const uint lanes = LANES;
#define FEWEST_LANES LANES
#define OVER_LANES(n) ((n) / lanes)
#endif

#define MOST_TEAMS (GROUP / FEWEST_LANES)
#define TEAMS OVER_LANES(uint(GROUP))
#define TEAM OVER_LANES(THREAD)
#define LANE (THREAD & (lanes - 1u))

// Where an invocation's item lies in its tile. A team's are together, and its accesses adjacent.
#define PLACE(item) ((TEAM * ITEMS + (item)) * lanes + LANE)
