//! Builds the files in which glslang handles constants again, with fixes. They call `folding.h`
//! and `builtins.h`.

use std::fs;
use std::path::Path;

use crate::support::{compiler, generated};

const FILES: [&str; 3] = ["Constant.cpp", "Intermediate.cpp", "ParseHelper.cpp"];
/// Some text of those files, and what replaces it.
const FIXES: [(&str, &str); 12] = [
    (
        "Union(newConstArray, returnType)",
        "Union(scry::rounded(newConstArray, returnType, IsOpNumericConv(op)), returnType)",
    ),
    (
        "Union(newConstArray, aggrNode->getType())",
        "Union(scry::rounded(newConstArray, aggrNode->getType()), aggrNode->getType())",
    ),
    (
        "new TIntermConstantUnion(unionArray, t)",
        "new TIntermConstantUnion(scry::rounded(unionArray, t), t)",
    ),
    (
        "addConstantUnion(leftUnionArray,",
        "addConstantUnion(scry::rounded(leftUnionArray, TType(promoteTo), promoteTo != t.getBasicType()),",
    ),
    ("newConstArray[i] = unionArray[i];", "newConstArray[i] = scry::magnitude(unionArray[i]);"),
    (
        "newConstArray[i].setIConst(SIGN(unionArray[i].getIConst()))",
        "newConstArray[i] = scry::sign(unionArray[i])",
    ),
    (
        "bool componentWise = true;",
        "if (auto* call = scry::folded(op, std::vector{this}, returnType)) return call;
        bool componentWise = true;",
    ),
    (
        "bool componentwise = false;",
        "if (auto* call = scry::folded(aggrNode->getOp(), children, aggrNode->getType())) return call;
        bool componentwise = false;",
    ),
    // A comparison of composites would keep their length, and so never equal another `bool`.
    (
        "newConstArray(newComps);",
        "newConstArray(op == EOpEqual || op == EOpNotEqual ? 1 : newComps);",
    ),
    // `length()` is an `int`, even if the constant that sizes the array is not.
    (
        "return type.getOuterArrayNode();",
        "return type.getOuterArrayNode()->getBasicType() == EbtInt ? type.getOuterArrayNode()
            : intermediate.addConversion(EbtInt, type.getOuterArrayNode());",
    ),
    // glslang would crash on these two, which GLSL forbids.
    (
        "error(node->getLoc(), \"constant expression required\", token, \"\");",
        "error(node->getLoc(), \"constant expression required\", token, \"\");
        else if (node->getQualifier().isSpecConstant() && TString(token) == \"case\")
            error(node->getLoc(), \"a label can't be a specialization constant\", token, \"\");",
    ),
    (
        "arrayType.changeOuterArraySize(",
        "if (type.getOuterArrayNode()) {
            specializationCheck(loc, type, \"initializer\");
            return nullptr;
        }
        arrayType.changeOuterArraySize(",
    ),
];

pub fn build(root: &Path) {
    let source = root.join("native/glslang");
    let folder = source.join("glslang/MachineIndependent");
    let mut text = FILES.map(|name| fs::read_to_string(folder.join(name)).expect(name)).concat();
    for (old, new) in FIXES {
        assert!(text.contains(old), "glslang has changed at: {old}");
        text = text.replace(old, new);
    }
    compiler()
        .opt_level(1)
        .define("ENABLE_HLSL", "ON") // As in `glslang-sys`. It decides the layout of classes.
        .includes([folder, source, root.join("native/build_info"), "build".into()])
        .file(generated("folding.cpp", &format!("#include \"builtins.h\"\n{text}")))
        .link_lib_modifier("+whole-archive")
        .compile("glslang-folding");
}
