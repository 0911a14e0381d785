// SCRY_ASSERT(condition), for Slang too. It does nothing unless the device debugs.
#pragma once

// The compiler would put a `printf` in a macro at this file's line, so scry writes it at each use.
#define SCRY_CHECK(report, condition) do { if (!(condition)) report; } while (false)
