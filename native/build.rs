//! Builds the validator of SPIRV-Tools, and none of the rest.
//!
//! `spirv-tools-sys` brings the sources and the bindings. Its own build is turned off, because it
//! can't leave out the optimizer, which takes many times as long as the validator.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// What the validator needs from outside its folder.
const SUPPORT: &str = "assembly_grammar binary diagnostic disassemble ext_inst extensions \
    name_mapper opcode operand parsed_operand print spirv_endian spirv_target_env \
    spirv_validator_options table table2 text text_handler to_string util/bit_vector \
    util/parse_number util/string_utils";
/// The first has the functions that `dominance.cpp` replaces, and the second a private function of
/// the same name as another file's.
const APART: [&str; 2] = ["basic_block.cpp", "validate_ray_tracing_reorder.cpp"];
const REPLACED: [&str; 3] = ["dominates", "structurally_dominates", "structurally_postdominates"];

fn main() {
    let root = package_folder("spirv-tools-sys");
    let source = root.join("spirv-tools/source");
    let mut files: Vec<_> = fs::read_dir(source.join("val"))
        .expect("the validator's sources")
        .map(|entry| entry.expect("a source file").path())
        .filter(|path| path.extension().is_some_and(|end| end == "cpp"))
        .collect();
    files.sort();
    let (mut support, checks): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|path| APART.iter().any(|name| path.ends_with(name)));
    support.extend(SUPPORT.split_whitespace().map(|name| source.join(format!("{name}.cpp"))));
    let renames = REPLACED.map(|name| format!("#define {name} replaced_{name}\n")).concat();

    let folders = ["spirv-tools", "spirv-tools/include", "generated", "spirv-headers/include"];
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .opt_level(1)
        .warnings(false)
        .flag_if_supported("-fno-exceptions")
        .flag_if_supported("/bigobj")
        .includes(folders.map(|folder| root.join(folder)))
        .include(root.join("spirv-headers/include/spirv/unified1"))
        .file(joined("checks.cpp", "", &checks))
        .file(joined("support.cpp", &renames, &support))
        .file("src/dominance.cpp")
        .compile("spirv-validator");
    println!("cargo:rerun-if-changed=src/dominance.cpp");
}

/// One file that includes `files`, so that the headers they share are compiled once.
fn joined(name: &str, head: &str, files: &[PathBuf]) -> PathBuf {
    let path = Path::new(&variable("OUT_DIR")).join(name);
    let lines: Vec<_> = files.iter().map(|f| format!("#include \"{}\"\n", f.display())).collect();
    fs::write(&path, head.to_owned() + &lines.concat()).expect("a writable build folder");
    path
}

/// Where Cargo has unpacked a dependency.
fn package_folder(name: &str) -> PathBuf {
    let output = Command::new(variable("CARGO"))
        .args(["metadata", "--locked", "--format-version=1", "--filter-platform"])
        .arg(variable("TARGET"))
        .output()
        .expect("cargo");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout).expect("JSON");
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let manifest = packages.find(|p| p["name"] == name).and_then(|p| p["manifest_path"].as_str());
    Path::new(manifest.expect("the package")).with_file_name("")
}

fn variable(name: &str) -> String {
    env::var(name).expect("a variable that Cargo sets")
}
