//! SPIR-V in, and WGSL, MSL or HLSL out.

use naga::back::{hlsl, msl, wgsl};
use naga::valid::{ModuleInfo, ValidationFlags};
use naga::{Module, ResourceBinding, StorageAccess};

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
pub fn write(module: &mut Module, target: &str) -> Result<String, Failure> {
    // Uniforms must be padded here, since HLSL has no other layout for them.
    let info = &validation::reveal(module, ValidationFlags::all())?;
    match target {
        "wgsl" => wgsl::write_string(module, info, wgsl::WriterFlags::empty()).map_err(Failure::of),
        "msl" => write_msl(module, info),
        "hlsl" => write_hlsl(module, info),
        _ => Err(Failure::new(format!("unknown target `{target}`"), None)),
    }
}

/// Each binding in order, with its variable.
fn bindings(module: &Module) -> std::collections::BTreeMap<ResourceBinding, &naga::GlobalVariable> {
    let variables = module.global_variables.iter().map(|(_, variable)| variable);
    variables.filter_map(|variable| Some((variable.binding?, variable))).collect()
}

/// Buffers take Metal's slots in binding order, then the push constants, then the buffer sizes.
/// Textures and samplers each have slots of their own, in the same order.
fn write_msl(module: &Module, info: &ModuleInfo) -> Result<String, Failure> {
    let [mut slots, mut textures, mut samplers] = [(); 3].map(|()| 0..=u8::MAX);
    let resources = bindings(module).into_iter().map(|(binding, variable)| {
        let mutable = variable.space.access().contains(StorageAccess::STORE);
        let mut target = msl::BindTarget { mutable, ..Default::default() };
        match module.types[variable.ty].inner {
            naga::TypeInner::Image { .. } => target.texture = textures.next(),
            naga::TypeInner::Sampler { .. } => {
                target.sampler = samplers.next().map(msl::BindSamplerTarget::Resource);
            }
            _ => target.buffer = slots.next(),
        }
        (binding, target)
    });
    let resources = msl::EntryPointResources {
        resources: resources.collect(),
        immediates_buffer: slots.next(),
        sizes_buffer: slots.next(),
    };
    let options = msl::Options {
        lang_version: (3, 1),
        per_entry_point_map: [(module.entry_points[0].name.clone(), resources)].into(),
        fake_missing_bindings: false,
        force_loop_bounding: false,
        ..Default::default()
    };
    let (text, written) =
        msl::write_string(module, info, &options, &Default::default()).map_err(Failure::of)?;
    written.entry_point_names.into_iter().try_for_each(|e| e.map(drop)).map_err(Failure::of)?;
    Ok(text)
}

/// A set is a register space. Push constants take `b0` in the space after the last set.
fn write_hlsl(module: &Module, info: &ModuleInfo) -> Result<String, Failure> {
    let space = bindings(module).keys().last().map_or(0, |last| last.group.saturating_add(1));
    let space = u8::try_from(space).map_err(Failure::of)?;
    let options = hlsl::Options {
        shader_model: hlsl::ShaderModel::V6_6,
        immediates_target: Some(hlsl::BindTarget { space, ..Default::default() }),
        force_loop_bounding: false,
        ..Default::default()
    };
    let mut text = String::new();
    let written = hlsl::Writer::new(&mut text, &options, &Default::default())
        .write(module, info, None)
        .map_err(Failure::of)?;
    written.entry_point_names.into_iter().try_for_each(|e| e.map(drop)).map_err(Failure::of)?;
    Ok(text)
}
