//! The validator of SPIRV-Tools, which `build/validator.rs` compiles.

use std::ffi::CStr;
use std::ptr::null_mut;

use spirv_tools_sys::diagnostics::diagnostic_destroy;
use spirv_tools_sys::shared::{context_create, context_destroy, Binary, SpirvResult, TargetEnv};
use spirv_tools_sys::val::*;

use crate::failure::Failure;

extern "C" {
    fn scry_forget_dominators();
    fn spvValidatorOptionsSetWorkgroupScalarBlockLayout(options: *mut ValidatorOptions, on: bool);
    fn spvValidatorOptionsSetAllowOffsetTextureOperand(options: *mut ValidatorOptions, on: bool);
    fn spvValidatorOptionsSetAllowVulkan32BitBitwise(options: *mut ValidatorOptions, on: bool);
}

/// Check a module by Vulkan's rules, allowing all that some device allows: each device checks
/// what it lacks. A failure's offset counts instructions, from 1.
pub fn check(data: &[u8]) -> Result<(), Failure> {
    let words: Vec<u32> =
        data.chunks_exact(4).map(|b| u32::from_le_bytes([b[0], b[1], b[2], b[3]])).collect();
    let binary = Binary { code: words.as_ptr(), size: words.len() };
    let mut diagnostic = null_mut();
    // SAFETY: `words` outlives the call, and each object is destroyed once, after its last use.
    unsafe {
        let (context, options) =
            (context_create(TargetEnv::Vulkan_1_4), validator_options_create());
        validator_options_set_scalar_block_layout(options, true);
        spvValidatorOptionsSetWorkgroupScalarBlockLayout(options, true);
        spvValidatorOptionsSetAllowOffsetTextureOperand(options, true);
        spvValidatorOptionsSetAllowVulkan32BitBitwise(options, true);
        let result = validate_with_options(context, options, &binary, &mut diagnostic);
        let failure = diagnostic.as_ref().map(|found| {
            Failure::new(CStr::from_ptr(found.error).to_string_lossy(), Some(found.position.index))
        });
        diagnostic_destroy(diagnostic);
        validator_options_destroy(options);
        context_destroy(context);
        scry_forget_dominators();
        match result {
            SpirvResult::Success => Ok(()),
            _ => Err(failure.unwrap_or_else(|| Failure::new(result.to_string(), None))),
        }
    }
}
