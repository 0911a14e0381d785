#version 450
// Comes before each dispatch of a device that debugs. See `ir/checks/log.py`.

layout(binding = 0) buffer Log { uint serial, caller, earliest, found; };
layout(push_constant) uniform Push { uint who; };

void main() {
    serial += 1u;
    caller = who;
    // Only the first dispatch with a finding keeps any.
    earliest = found > 0u ? 0xFFFFFFFFu : 0u;
}
