// Sums, extremes and prefix sums of float, int and uint over a workgroup of any size.
// Include it after the workgroup's size is declared. All invocations must make each call together.
#pragma once

#define SCRY_GROUP (gl_WorkGroupSize.x * gl_WorkGroupSize.y * gl_WorkGroupSize.z)
#ifdef SCRY_SUBGROUPS
#define SCRY_LANES 0
// An array of length 0 here means that SCRY_SUBGROUPS has a workgroup that it can't take.
shared uint scry_subgroups_need_one_dimension_and_a_power_of_two_from_4[
    SCRY_GROUP == gl_WorkGroupSize.x && SCRY_GROUP >= 4u && (SCRY_GROUP & (SCRY_GROUP - 1u)) == 0u
    ? 1 : 0];
#else
#define SCRY_LANES 1
#endif
#include "parts/teams.glsl"

#define SCRY_PASTE(a, b, c, d) a##b##c##d
#define SCRY_JOIN(a, b, c, d) SCRY_PASTE(a, b, c, d)
#define SCRY_OWN(name) SCRY_JOIN(scry_, name, SCRY_KIND, SCRY_T)
#define SCRY_ADD(a, b) ((a) + (b))

#define SCRY_T float
#define SCRY_LEAST uintBitsToFloat(0xff800000u)
#define SCRY_MOST uintBitsToFloat(0x7f800000u)
#include "parts/of_type.glsl"

#define SCRY_T int
#define SCRY_LEAST int(0x80000000u)
#define SCRY_MOST 0x7fffffff
#include "parts/of_type.glsl"

#define SCRY_T uint
#define SCRY_LEAST 0u
#define SCRY_MOST 0xffffffffu
#include "parts/of_type.glsl"
