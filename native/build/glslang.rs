//! Builds glslang's writer of SPIR-V again, with some fixes. The linker then has no need of the one
//! in `glslang-sys`.

use std::path::Path;

use crate::support::{compiler, generated, mended};

/// Some text of the writer, and what goes before it.
const FIXES: [(&str, &str); 3] = [
    (
        "if (type.getBasicType() == glslang::EbtBool) {\n        loadedId =",
        "if ((type.isArray() || type.getBasicType() == glslang::EbtStruct)
                && type.containsBasicType(glslang::EbtBool)) {
            spv::Id plain = convertGlslangToSpvType(type);
            if (type.containsSpecializationSize() && builder.getTypeId(loadedId) != plain)
                logger->missingFunctionality(SCRY_UNKNOWN_LENGTH);
            else
                loadedId = scry::with_booleans(builder, loadedId, plain);
        } else",
    ),
    // It would copy as many elements as the constant's default. SPIR-V 1.4 copies them all.
    (
        "// If an array, copy element by element.",
        "if (type.isArray() && type.getOuterArrayNode())
            logger->missingFunctionality(SCRY_UNKNOWN_LENGTH);",
    ),
    // It would branch for `&&` and `||`, even to make a specialization constant.
    (
        "if (isTrivial(node->getRight()->getAsTyped()))",
        "if (node->getType().getQualifier().isSpecConstant()) break;",
    ),
];

pub fn build(root: &Path) {
    let source = root.join("native/glslang");
    let text = mended(&source.join("SPIRV/GlslangToSpv.cpp"), &FIXES);
    compiler()
        .opt_level(1)
        .define("ENABLE_SPIRV", "ON") // These three are as in `glslang-sys`.
        .define("ENABLE_HLSL", "ON")
        .define("ENABLE_OPT", "OFF")
        .includes([source.join("SPIRV"), source, root.join("native/build_info"), "build".into()])
        .file(generated("writer.cpp", &format!("#include \"booleans.h\"\n{text}")))
        .link_lib_modifier("+whole-archive")
        .compile("glslang-writer");
}
