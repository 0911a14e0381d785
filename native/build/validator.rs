//! Builds the validator of SPIRV-Tools, and none of the rest.
//!
//! `spirv-tools-sys` brings the sources and the bindings. Its own build is turned off, because it
//! can't leave out the optimizer, which takes many times as long as the validator.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{compiler, generated, mended};

/// What the validator needs from outside its folder.
const SUPPORT: &str = "assembly_grammar binary diagnostic disassemble ext_inst extensions \
    name_mapper opcode operand parsed_operand print spirv_endian spirv_target_env \
    spirv_validator_options table table2 text text_handler to_string util/bit_vector \
    util/parse_number util/string_utils";
/// The first has the functions that `dominance.cpp` replaces, and the second a private function of
/// the same name as another file's.
const APART: [&str; 2] = ["basic_block.cpp", "validate_ray_tracing_reorder.cpp"];
const REPLACED: [&str; 3] = ["dominates", "structurally_dominates", "structurally_postdominates"];
/// Skips the rule that a type in workgroup or private memory has no offsets or strides. It dates
/// from 2025, older compilers' modules break it, drivers run them, and no option turns it off.
const ANY_TYPE_MAY_HAVE_A_LAYOUT: (&str, &str) =
    ("if (auto error = CheckInvalidVulkanExplicitLayout(", "return SPV_SUCCESS;");

pub fn build(root: &Path) {
    let source = root.join("spirv-tools/source");
    let mut files: Vec<_> = fs::read_dir(source.join("val"))
        .expect("the validator's sources")
        .map(|entry| entry.expect("a source file").path())
        .filter(|path| path.extension().is_some_and(|end| end == "cpp"))
        .collect();
    files.sort();
    for file in files.iter_mut().filter(|path| path.ends_with("validate_decorations.cpp")) {
        *file = generated("decorations.cpp", &mended(file, &[ANY_TYPE_MAY_HAVE_A_LAYOUT]));
    }
    let (mut support, checks): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|path| APART.iter().any(|name| path.ends_with(name)));
    support.extend(SUPPORT.split_whitespace().map(|name| source.join(format!("{name}.cpp"))));
    let renames = REPLACED.map(|name| format!("#define {name} replaced_{name}\n")).concat();

    let folders = ["spirv-tools", "spirv-tools/include", "generated", "spirv-headers/include"];
    compiler()
        .opt_level(1)
        .includes(folders.map(|folder| root.join(folder)))
        .include(root.join("spirv-headers/include/spirv/unified1"))
        .file(joined("checks.cpp", "", &checks))
        .file(joined("support.cpp", &renames, &support))
        .file("build/dominance.cpp")
        .compile("spirv-validator");
}

/// One file that includes `files`, so that the headers they share are compiled once.
fn joined(name: &str, head: &str, files: &[PathBuf]) -> PathBuf {
    let lines: Vec<_> = files.iter().map(|f| format!("#include \"{}\"\n", f.display())).collect();
    generated(name, &(head.to_owned() + &lines.concat()))
}
