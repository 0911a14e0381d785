//! What the builds of the C++ share.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

pub fn compiler() -> cc::Build {
    let mut build = cc::Build::new();
    build.cpp(true).std("c++17").warnings(false);
    build.flag_if_supported("-fno-exceptions").flag_if_supported("/bigobj");
    build
}

/// The text of a file, with each fix put before the one place that it names.
pub fn mended(file: &Path, fixes: &[(&str, &str)]) -> String {
    let text = fs::read_to_string(file).expect("a source file");
    fixes.iter().fold(text, |text, (place, fix)| {
        assert_eq!(text.matches(place).count(), 1, "{} has changed at: {place}", file.display());
        text.replace(place, &format!("{fix}\n{place}"))
    })
}

/// Writes a file into the build folder.
pub fn generated(name: &str, text: &str) -> PathBuf {
    let path = Path::new(&variable("OUT_DIR")).join(name);
    fs::write(&path, text).expect("a writable build folder");
    path
}

/// Where Cargo has unpacked a dependency.
pub fn package_folder(name: &str) -> PathBuf {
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
