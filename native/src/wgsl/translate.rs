//! SPIR-V in, and WGSL out.

use naga::back::wgsl;
use naga::valid::ValidationFlags;
use naga::Module;

use super::validation;
use crate::failure::Failure;

pub fn read(data: &[u8]) -> Result<Module, Failure> {
    let options = naga::front::spv::Options {
        adjust_coordinate_space: false,
        strict_capabilities: false,
        block_ctx_dump_prefix: None,
    };
    let mut module = naga::front::spv::parse_u8_slice(data, &options).map_err(Failure::of)?;
    validation::disguise(&mut module);
    validation::validate(&module)?;
    Ok(module)
}

/// Write a module that has one entry point and no unresolved overrides.
pub fn write(module: &mut Module) -> Result<String, Failure> {
    // Uniforms must be padded here, since other readers of WGSL take no other layout.
    let info = &validation::reveal(module, ValidationFlags::all())?;
    wgsl::write_string(module, info, wgsl::WriterFlags::empty()).map_err(Failure::of)
}
