// A team is LANES neighbouring invocations: a subgroup where scry knows their size and layout, and
// otherwise one invocation. So each algorithm is written once, for teams.

#if LANES > 1
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_shuffle : require
#endif
#extension GL_EXT_control_flow_attributes : require

layout(local_size_x = GROUP) in;

#define TEAMS (GROUP / LANES)
#define THREAD gl_LocalInvocationIndex
#define TEAM (THREAD / LANES)
#define LANE (THREAD % LANES)

// Where an invocation's item lies in its tile. A team's are together, and its accesses adjacent.
#define PLACE(item) ((TEAM * ITEMS + (item)) * LANES + LANE)
