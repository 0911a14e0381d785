// SCRY_ASSERT(condition), which does nothing unless the device debugs.
#pragma once

#define SCRY_ASSERT(condition) if !(condition) { debugPrintf("scry: assertion"); }
