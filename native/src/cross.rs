//! SPIR-V to GLSL, HLSL or MSL, through the C interface of SPIRV-Cross.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use spirv_cross_sys::spvc_compiler_option as Setting;
use spirv_cross_sys::*;

use crate::failure::Failure;

/// The set by which SPIRV-Cross knows the push constants.
const PUSH_SET: u32 = u32::MAX;

/// For MSL: a set, a binding and a count, then their slots among buffers, textures and samplers.
pub type Place = (u32, u32, u32, u32, u32, u32);

struct Context(spvc_context);

impl Context {
    fn check(&self, result: spvc_result) -> Result<(), Failure> {
        if result == spvc_result::SPVC_SUCCESS {
            return Ok(());
        }
        // SAFETY: the context is alive, and always has a message.
        let message = unsafe { CStr::from_ptr(spvc_context_get_last_error_string(self.0)) };
        Err(Failure::new(message.to_string_lossy(), None))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: nothing that the context owns outlives it.
        unsafe { spvc_context_destroy(self.0) }
    }
}

/// `spare` is the first space (HLSL) or buffer slot (MSL) after the resources.
pub fn write(data: &[u8], target: &str, places: &[Place], spare: u32) -> Result<String, Failure> {
    let (backend, settings) = settings(target, spare)?;
    let words: Vec<_> =
        data.chunks_exact(4).map(|b| SpvId(u32::from_le_bytes([b[0], b[1], b[2], b[3]]))).collect();
    let (mut raw, mut parsed, mut compiler) = (null_mut(), null_mut(), null_mut());
    let (mut options, mut text) = (null_mut(), null());
    // SAFETY: each object is used only once the call that makes it has succeeded, and belongs to
    // `context`, which is dropped after the text has been copied.
    unsafe {
        if spvc_context_create(&mut raw) != spvc_result::SPVC_SUCCESS {
            return Err(Failure::new("out of memory", None));
        }
        let context = Context(raw);
        context.check(spvc_context_parse_spirv(raw, words.as_ptr(), words.len(), &mut parsed))?;
        let mode = spvc_capture_mode::TakeOwnership;
        context.check(spvc_context_create_compiler(raw, backend, parsed, mode, &mut compiler))?;
        context.check(spvc_compiler_create_compiler_options(compiler, &mut options))?;
        for (setting, value) in settings {
            context.check(spvc_compiler_options_set_uint(options, setting, value))?;
        }
        context.check(spvc_compiler_install_compiler_options(compiler, options))?;
        match target {
            "hlsl" => context.check(place_for_hlsl(compiler, spare))?,
            "msl" => {
                for place in places.iter().chain([&(PUSH_SET, 0, 1, spare, 0, 0)]) {
                    context.check(place_for_msl(compiler, *place))?;
                }
            }
            _ => {}
        }
        context.check(spvc_compiler_compile(compiler, &mut text))?;
        Ok(CStr::from_ptr(text).to_string_lossy().into_owned())
    }
}

fn settings(target: &str, spare: u32) -> Result<(CompilerBackend, Vec<(Setting, u32)>), Failure> {
    Ok(match target {
        "glsl" => (
            CompilerBackend::Glsl,
            vec![
                (Setting::SPVC_COMPILER_OPTION_GLSL_VERSION, 460),
                (Setting::SPVC_COMPILER_OPTION_GLSL_VULKAN_SEMANTICS, 1),
            ],
        ),
        "hlsl" => (
            CompilerBackend::Hlsl,
            vec![
                (Setting::SPVC_COMPILER_OPTION_HLSL_SHADER_MODEL, 66),
                (Setting::SPVC_COMPILER_OPTION_HLSL_ENABLE_16BIT_TYPES, 1),
                (Setting::SPVC_COMPILER_OPTION_HLSL_USE_ENTRY_POINT_NAME, 1),
            ],
        ),
        "msl" => (
            CompilerBackend::Msl,
            vec![
                (Setting::SPVC_COMPILER_OPTION_MSL_VERSION, 30100),
                (Setting::SPVC_COMPILER_OPTION_MSL_TEXTURE_BUFFER_NATIVE, 1),
                (Setting::SPVC_COMPILER_OPTION_MSL_BUFFER_SIZE_BUFFER_INDEX, spare + 1),
            ],
        ),
        _ => return Err(Failure::new(format!("unknown target `{target}`"), None)),
    })
}

/// Push constants take `b0` of `space`, and the count of workgroups, which HLSL lacks, `b1`.
unsafe fn place_for_hlsl(compiler: spvc_compiler, space: u32) -> spvc_result {
    let counts = spvc_compiler_hlsl_remap_num_workgroups_builtin(compiler).0;
    if counts.0 != 0 {
        spvc_compiler_set_decoration(compiler, counts, SpvDecoration::DescriptorSet, space);
        spvc_compiler_set_decoration(compiler, counts, SpvDecoration::Binding, 1);
    }
    let first = || HlslResourceBindingMapping { register_space: space, register_binding: 0 };
    let binding = HlslResourceBinding {
        stage: SpvExecutionModel::GLCompute,
        desc_set: PUSH_SET,
        binding: 0,
        cbv: first(),
        uav: first(),
        srv: first(),
        sampler: first(),
    };
    spvc_compiler_hlsl_add_resource_binding(compiler, &binding)
}

unsafe fn place_for_msl(compiler: spvc_compiler, place: Place) -> spvc_result {
    let (desc_set, binding, count, msl_buffer, msl_texture, msl_sampler) = place;
    let stage = SpvExecutionModel::GLCompute;
    let binding = MslResourceBinding2 {
        stage,
        desc_set,
        binding,
        count,
        msl_buffer,
        msl_texture,
        msl_sampler,
    };
    spvc_compiler_msl_add_resource_binding_2(compiler, &binding)
}
