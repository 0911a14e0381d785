//! Compiles the C++ that the `-sys` crates bring, where their own builds won't do.

mod folding;
mod glslang;
mod support;
mod validator;

use support::package_folder;

fn main() {
    println!("cargo:rerun-if-changed=build");
    if cfg!(clippy) {
        return; // It links nothing.
    }
    let glslang = package_folder("glslang-sys");
    glslang::build(&glslang);
    folding::build(&glslang);
    validator::build(&package_folder("spirv-tools-sys"));
}
