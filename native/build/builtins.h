// Built-in functions that GLSL allows in a constant expression, and that glslang doesn't fold.

#include <bitset>
#include <cstdint>
#include <optional>

#include "folding.h"

namespace scry {

using Arguments = std::vector<TConstUnion>;

inline int highest_bit(uint32_t bits) {
    int at = -1;
    for (; bits; bits >>= 1) ++at;
    return at;
}

// Nothing, for another function or where GLSL leaves the result undefined.
inline std::optional<uint32_t> bit_function(TOperator op, const Arguments& args) {
    const auto bits = [&](size_t at) {
        return args[at].getType() == EbtInt ? uint32_t(args[at].getIConst()) : args[at].getUConst();
    };
    const uint32_t value = bits(0);
    const bool is_signed = args[0].getType() == EbtInt;
    switch (op) {
    case EOpBitCount: return uint32_t(std::bitset<32>(value).count());
    case EOpFindLSB: return highest_bit(value & (0u - value));
    case EOpFindMSB: return highest_bit(is_signed && value >> 31 ? ~value : value);
    case EOpBitFieldReverse: {
        uint32_t reversed = 0;
        for (int at = 0; at < 32; ++at) reversed = reversed << 1 | (value >> at & 1);
        return reversed;
    }
    case EOpBitfieldExtract:
    case EOpBitfieldInsert: {
        const uint64_t offset = bits(args.size() - 2), width = bits(args.size() - 1);
        if (offset + width > 32) return {};
        const uint64_t mask = (1ull << width) - 1, field = uint64_t(value) >> offset & mask;
        if (op == EOpBitfieldInsert) {
            return uint32_t((value & ~(mask << offset)) | (bits(1) & mask) << offset);
        }
        return uint32_t(is_signed && field > mask >> 1 ? field | ~mask : field);
    }
    default: return {};
    }
}

inline std::optional<TConstUnion> component(TOperator op, const Arguments& args, TBasicType type) {
    TConstUnion result;
    if (op == EOpMix && args[2].getType() == EbtBool) return args[args[2].getBConst()];
    if (op == EOpFma && (type == EbtFloat || type == EbtDouble)) {
        const double a = args[0].getDConst(), b = args[1].getDConst(), c = args[2].getDConst();
        result.setDConst(type == EbtFloat ? std::fmaf(a, b, c) : std::fma(a, b, c));
        return result;
    }
    const auto is_word = [](TBasicType each) { return each == EbtInt || each == EbtUint; };
    const auto bits = is_word(type) && is_word(args[0].getType()) ? bit_function(op, args) : std::nullopt;
    if (!bits) return {};
    type == EbtInt ? result.setIConst(int(*bits)) : result.setUConst(*bits);
    return result;
}

// A call of one of them on constants, as a constant. Null for any other call.
template <typename Nodes>
TIntermTyped* folded(TOperator op, const Nodes& nodes, const TType& type) {
    if (nodes.empty() || !(type.isScalar() || type.isVector())) return nullptr;
    TConstUnionArray values(type.computeNumComponents());
    for (int at = 0; at < values.size(); ++at) {
        Arguments args;
        for (const auto* node : nodes) {
            const TConstUnionArray& given = node->getAsConstantUnion()->getConstArray();
            if (given.size() == 0) return nullptr;
            args.push_back(given[std::min(at, given.size() - 1)]);
        }
        const auto value = component(op, args, type.getBasicType());
        if (!value) return nullptr;
        values[at] = *value;
    }
    auto* result = new TIntermConstantUnion(values, type);
    result->getQualifier().storage = EvqConst;
    result->setLoc(nodes[0]->getLoc());
    return result;
}

}  // namespace scry
