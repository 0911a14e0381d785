//! naga's validator, without the rules that scry's devices don't need.
//!
//! It wants uniforms padded to 16 bytes, a rule that can be turned off. It also wants push constants
//! with no array or `f16`, so until a module is written they pass for read-only storage.

use naga::valid::{Capabilities, ModuleInfo, ValidationError, ValidationFlags, Validator};
use naga::{AddressSpace, GlobalVariable, Module, ResourceBinding, StorageAccess, WithSpan};

use crate::failure::Failure;

const READ_ONLY: AddressSpace = AddressSpace::Storage { access: StorageAccess::LOAD };
const PUSH_BINDING: ResourceBinding = ResourceBinding { group: u32::MAX, binding: u32::MAX };
pub const ANY_LAYOUT: ValidationFlags =
    ValidationFlags::all().difference(ValidationFlags::STRUCT_LAYOUTS);

/// Check a module that is in disguise. It allows every feature: each device checks what it has.
pub fn validate(module: &Module) -> Result<ModuleInfo, Failure> {
    let mut validator = Validator::new(ANY_LAYOUT, Capabilities::all());
    validator.validate(module).map_err(|error| invalid(*error))
}

fn invalid(error: WithSpan<ValidationError>) -> Failure {
    // Spans run from the enclosing function to the expression at fault.
    let offset = error.spans().filter_map(|(span, _)| span.to_range()).last();
    Failure { offset: offset.map(|range| range.start), ..Failure::of(error.into_inner()) }
}

pub fn disguise(module: &mut Module) {
    for (_, variable) in module.global_variables.iter_mut() {
        if variable.space == AddressSpace::Immediate && variable.binding.is_none() {
            (variable.space, variable.binding) = (READ_ONLY, Some(PUSH_BINDING));
        }
    }
}

pub fn is_push_constant(variable: &GlobalVariable) -> bool {
    variable.binding == Some(PUSH_BINDING)
}

/// Take the disguise off a resolved module, and describe it for a writer.
///
/// The description has pointers into the push constants as private ones. Only the SPIR-V writer
/// takes an address space from there, and `push_constants.rs` mends its output.
pub fn reveal(module: &mut Module, flags: ValidationFlags) -> Result<ModuleInfo, Failure> {
    let mut pushed = Vec::new();
    for (handle, variable) in module.global_variables.iter_mut() {
        if is_push_constant(variable) {
            (variable.space, variable.binding) = (AddressSpace::Private, None);
            pushed.push(handle);
        }
    }
    let info = Validator::new(flags, Capabilities::all()).validate_resolved_overrides(module);
    for handle in pushed {
        module.global_variables[handle].space = AddressSpace::Immediate;
    }
    info.map_err(|error| invalid(*error))
}
