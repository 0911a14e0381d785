// A fix that glslang.rs adds to glslang's writer of SPIR-V.
//
// In a buffer a `bool` is a `uint`. glslang converts one that is loaded alone, but not one that is
// loaded with others, and then fails an assertion or uses the number where a boolean belongs.

#include <vector>

#include "SPIRV/SpvBuilder.h"

#define SCRY_UNKNOWN_LENGTH \
    "copying a bool together with an array sized by a specialization constant; copy by element"

namespace scry {

// `value` as `type`, which differs from its own only in layout and in having real booleans.
inline spv::Id with_booleans(spv::Builder& builder, spv::Id value, spv::Id type) {
    const spv::Id stored = builder.getTypeId(value);
    if (stored == type) {
        return value;
    }
    if (!builder.isAggregateType(type)) {
        return builder.createBinOp(spv::Op::OpINotEqual, type, value, builder.makeNullConstant(stored));
    }
    std::vector<spv::Id> parts;
    for (unsigned at = 0; at < builder.getNumTypeConstituents(type); ++at) {
        spv::Id part = builder.createCompositeExtract(value, builder.getContainedTypeId(stored, at), at);
        parts.push_back(with_booleans(builder, part, builder.getContainedTypeId(type, at)));
    }
    return builder.createCompositeConstruct(type, parts);
}

}  // namespace scry
