// The teams of <scry/workgroup>, in workgroups of GROUP, by shorter names.

#define SCRY_LANES LANES
#define SCRY_GROUP GROUP
#define SCRY_OWN(name) name
#include <scry/parts/teams>

layout(local_size_x = GROUP) in;

#define lanes scry_lanes
#define THREAD SCRY_THREAD
#define FEWEST_LANES SCRY_FEWEST_LANES
#define OVER_LANES SCRY_OVER_LANES
#define MOST_TEAMS SCRY_MOST_TEAMS
#define TEAMS SCRY_TEAMS
#define TEAM SCRY_TEAM
#define LANE SCRY_LANE

// Where an invocation's item lies in its tile. A team's are together, and its accesses adjacent.
#define PLACE(item) ((TEAM * ITEMS + (item)) * lanes + LANE)
