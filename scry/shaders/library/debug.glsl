// SCRY_ASSERT(condition), and debugPrintfEXT. Both do nothing unless the device debugs.
#pragma once
#extension GL_EXT_debug_printf : enable

#define SCRY_ASSERT(condition) do { if (!(condition)) debugPrintfEXT("scry: assertion"); } while (false)
