//! GLSL to SPIR-V through glslang's C interface. A failure's message is glslang's log.

use std::ffi::{c_char, c_int, c_void, CStr, CString};
use std::ptr::null_mut;

use glslang_sys::*;

use crate::expansion::Guard;
use crate::failure::Failure;

const STAGE: glslang_stage_t = glslang_stage_t::Compute;
const MESSAGES: glslang_messages_t = glslang_messages_t(
    glslang_messages_t::SPV_RULES.0
        | glslang_messages_t::VULKAN_RULES.0
        | glslang_messages_t::CASCADING_ERRORS.0
        | glslang_messages_t::SUPPRESS_WARNINGS.0,
);

/// Given a header's name, whether it was in `<>`, and its depth: its label and its text.
pub type Include<'a> = &'a mut dyn FnMut(String, bool, usize) -> Option<(String, String)>;

pub fn initialize() {
    // SAFETY: takes no arguments, and locks internally.
    unsafe { glslang_initialize_process() };
}

/// Expand the macros and includes of `text`, for SPIR-V 1.`minor`.
pub fn preprocess(text: &str, minor: u8, include: Include) -> Result<String, Failure> {
    let mut guard = Guard::new();
    guard.add("0", text).map_err(|log| Failure::new(log, None))?;
    let mut includer = Includer { include, guard, refusal: None, results: Vec::new() };
    let mut shader = Shader::new(text, minor)?;
    shader.input.callbacks.include_local = Some(find_header::<false>);
    shader.input.callbacks.include_system = Some(find_header::<true>);
    shader.input.callbacks_ctx = (&raw mut includer).cast();
    // SAFETY: `shader` keeps its input alive, and `includer` outlives the call.
    unsafe {
        if glslang_shader_preprocess(shader.raw, &*shader.input) == 0 {
            return Err(includer.refusal.unwrap_or_else(|| shader.failure()));
        }
        Ok(string(glslang_shader_get_preprocessed_code(shader.raw)))
    }
}

/// Compile preprocessed `text`, whose main file has the label `main`.
pub fn compile(text: &str, minor: u8, main: &str) -> Result<Vec<u32>, Failure> {
    let shader = Shader::new(text, minor)?;
    let main = c_string(main)?;
    // SAFETY: every pointer is owned by a local, and `program` is dropped before `shader`.
    unsafe {
        glslang_shader_set_preprocessed_code(shader.raw, shader.input.code);
        if glslang_shader_parse(shader.raw, &*shader.input) == 0 {
            return Err(shader.failure());
        }
        let program = Program(glslang_program_create());
        glslang_program_add_shader(program.0, shader.raw);
        if glslang_program_link(program.0, MESSAGES.0) == 0 {
            return Err(Failure::new(string(glslang_program_get_info_log(program.0)), None));
        }
        glslang_program_set_source_file(program.0, STAGE, main.as_ptr());
        let mut options: glslang_spv_options_t = std::mem::zeroed();
        options.generate_debug_info = true;
        options.disable_optimizer = true;
        glslang_program_SPIRV_generate_with_options(program.0, STAGE, &mut options);
        let log = string(glslang_program_SPIRV_get_messages(program.0));
        if log.contains("error: ") || log.contains("Missing functionality: ") {
            return Err(Failure::new(log, None));
        }
        let mut words = vec![0; glslang_program_SPIRV_get_size(program.0)];
        glslang_program_SPIRV_get(program.0, words.as_mut_ptr());
        Ok(words)
    }
}

/// A glslang shader, with everything that it points to.
struct Shader {
    raw: *mut glslang_shader_t,
    input: Box<glslang_input_t>,
    _code: CString,
    _limits: Box<glslang_resource_t>,
}

impl Shader {
    fn new(text: &str, minor: u8) -> Result<Self, Failure> {
        use glslang_target_client_version_t::*;
        use glslang_target_language_version_t::*;
        let (client_version, target_language_version) = match minor {
            ..=3 => (Vulkan1_1, SPIRV1_3),
            4 => (Vulkan1_2, SPIRV1_4),
            5 => (Vulkan1_2, SPIRV1_5),
            6.. => (Vulkan1_3, SPIRV1_6),
        };
        let (code, limits) = (c_string(text)?, Box::new(limits()));
        let input = Box::new(glslang_input_t {
            language: glslang_source_t::GLSL,
            stage: STAGE,
            client: glslang_client_t::Vulkan,
            client_version,
            target_language: glslang_target_language_t::SPIRV,
            target_language_version,
            code: code.as_ptr(),
            default_version: 100,
            default_profile: glslang_profile_t::None,
            force_default_version_and_profile: 0,
            forward_compatible: 0,
            messages: MESSAGES,
            resource: &*limits,
            callbacks: glsl_include_callbacks_t {
                include_system: None,
                include_local: None,
                free_include_result: None,
            },
            callbacks_ctx: null_mut(),
        });
        // SAFETY: glslang keeps a pointer into `input`, which is boxed and so never moves.
        let raw = unsafe { glslang_shader_create(&*input) };
        Ok(Self { raw, input, _code: code, _limits: limits })
    }

    fn failure(&self) -> Failure {
        // SAFETY: `raw` is live until `drop`.
        Failure::new(unsafe { string(glslang_shader_get_info_log(self.raw)) }, None)
    }
}

impl Drop for Shader {
    fn drop(&mut self) {
        // SAFETY: made by `glslang_shader_create`, and deleted once.
        unsafe { glslang_shader_delete(self.raw) }
    }
}

struct Program(*mut glslang_program_t);

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: made by `glslang_program_create`, and deleted once.
        unsafe { glslang_program_delete(self.0) }
    }
}

/// Limits that refuse nothing a device might run: each device checks its own.
fn limits() -> glslang_resource_t {
    // SAFETY: all fields are integers or booleans.
    let zeroed: glslang_resource_t = unsafe { std::mem::zeroed() };
    glslang_resource_t {
        max_compute_work_group_count_x: c_int::MAX,
        max_compute_work_group_count_y: c_int::MAX,
        max_compute_work_group_count_z: c_int::MAX,
        max_compute_work_group_size_x: c_int::MAX,
        max_compute_work_group_size_y: c_int::MAX,
        max_compute_work_group_size_z: c_int::MAX,
        max_combined_texture_image_units: 1 << 16,
        max_image_units: 1 << 16,
        max_draw_buffers: 8,
        min_program_texel_offset: -64,
        max_program_texel_offset: 63,
        limits: glslang_limits_t {
            non_inductive_for_loops: true,
            while_loops: true,
            do_while_loops: true,
            general_uniform_indexing: true,
            general_attribute_matrix_vector_indexing: true,
            general_varying_indexing: true,
            general_sampler_indexing: true,
            general_variable_indexing: true,
            general_constant_matrix_vector_indexing: true,
        },
        ..zeroed
    }
}

/// Owns what the callback hands to glslang until preprocessing ends.
struct Includer<'a> {
    include: Include<'a>,
    guard: Guard,
    refusal: Option<Failure>,
    results: Vec<(Box<glsl_include_result_t>, CString, String)>,
}

unsafe extern "C" fn find_header<const SYSTEM: bool>(
    context: *mut c_void,
    name: *const c_char,
    _includer: *const c_char,
    depth: usize,
) -> *mut glsl_include_result_t {
    // SAFETY: `preprocess` passes its `Includer` as the context, and glslang a C string.
    let (includer, name) = unsafe { (&mut *context.cast::<Includer>(), string(name)) };
    if includer.refusal.is_some() {
        return null_mut();
    }
    let Some((label, text)) = (includer.include)(name, SYSTEM, depth) else { return null_mut() };
    if let Err(log) = includer.guard.add(&label, &text) {
        includer.refusal = Some(Failure::new(log, None));
        return null_mut();
    }
    let Ok(label) = CString::new(label) else { return null_mut() };
    let result = Box::new(glsl_include_result_t {
        header_name: label.as_ptr(),
        header_data: text.as_ptr().cast(),
        header_length: text.len(),
    });
    includer.results.push((result, label, text));
    includer.results.last_mut().map_or(null_mut(), |kept| &raw mut *kept.0)
}

fn c_string(text: &str) -> Result<CString, Failure> {
    CString::new(text).map_err(Failure::of)
}

/// # Safety
/// `text` is null or a live C string.
unsafe fn string(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}
