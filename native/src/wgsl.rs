//! WGSL to a naga module with one entry point and no overrides left.

use std::collections::{HashMap, HashSet};

use naga::back::pipeline_constants::{process_overrides, PipelineConstantError};
use naga::compact::{compact, KeepUnused};
use naga::valid::{Capabilities, ModuleInfo, ValidationError, ValidationFlags, Validator};
use naga::{AddressSpace, Expression, Handle, Literal, Module, Span, WithSpan};

use crate::{depth, Failure};

/// Name, id, WGSL type, value in force, and whether the entry lacks a value for it.
pub type Override = (String, Option<u16>, String, Option<f64>, bool);

/// Stand-ins for overrides that have no value yet, so that the module can still be reflected.
/// The later ones serve sizes such as `N / 4`.
const PLACEHOLDERS: [f64; 3] = [1.0, 64.0, 4096.0];
/// No WGSL name can be this.
const KEPT: &str = "(kept)";

pub fn parse(text: &str) -> Result<Module, Failure> {
    depth::check(text)?;
    let module = naga::front::wgsl::parse_str(text).map_err(|error| {
        let mut message = error.message().to_owned();
        let report = error.emit_to_string(text);
        let notes = report.lines().filter_map(|line| line.trim().strip_prefix("= note: "));
        for detail in error.labels().map(|(_, label)| label).chain(notes) {
            if !message.contains(detail) {
                message = format!("{message}; {detail}");
            }
        }
        Failure::new(message, error.labels().find_map(|(span, _)| start(span)))
    })?;
    validate(&module)?;
    Ok(module)
}

pub fn validate(module: &Module) -> Result<ModuleInfo, Failure> {
    validator().validate(module).map_err(invalid)
}

/// It allows every feature: each device checks what it has.
pub fn validator() -> Validator {
    Validator::new(ValidationFlags::all(), Capabilities::all())
}

pub fn invalid(error: WithSpan<ValidationError>) -> Failure {
    // Spans run from the enclosing function to the expression at fault.
    let offset = error.spans().filter_map(|(span, _)| start(*span)).last();
    Failure { offset, ..Failure::of(error.into_inner()) }
}

fn start(span: Span) -> Option<usize> {
    span.to_range().map(|range| range.start)
}

/// Reduce a valid module to `entry`, with `values` for the overrides that they name.
pub fn resolve(
    original: &Module,
    entry: &str,
    values: &HashMap<String, f64>,
) -> Result<(Module, ModuleInfo, Vec<Override>), Failure> {
    let mut module = original.clone();
    module.entry_points.retain(|e| e.name == entry && e.stage == naga::ShaderStage::Compute);
    if module.entry_points.is_empty() {
        return Err(Failure::new(format!("there is no compute entry point `{entry}`"), None));
    }
    for (_, constant) in module.overrides.iter_mut() {
        if values.contains_key(name(constant)) {
            constant.init = None;
        }
    }
    let unset = unset_overrides(&module, values);
    let mut kept: Vec<_> = (module.overrides.iter())
        .filter(|(handle, constant)| constant.name.is_some() && !unset.contains(handle))
        .map(|(handle, _)| Expression::Override(handle))
        .collect();
    if original.entry_points.len() == 1 {
        kept.extend(resources(&module).map(Expression::GlobalVariable));
    }
    // naga refuses to name push constants as below, so meanwhile they pass for private variables.
    // Their names are marked, since those from SPIR-V needn't be unique.
    for (_, variable) in module.global_variables.iter_mut() {
        if variable.space == AddressSpace::Immediate {
            variable.space = AddressSpace::Private;
            variable.name.get_or_insert_default().insert_str(0, KEPT);
        }
    }
    // Compaction spares named expressions. They count as uses, so the names go again below.
    let function = &mut module.entry_points[0].function;
    for expression in kept {
        let handle = function.expressions.append(expression, Span::UNDEFINED);
        function.named_expressions.insert(handle, KEPT.to_owned());
    }
    compact(&mut module, KeepUnused::No);
    let info = validate(&module)?;

    let required: HashSet<_> = (module.overrides.iter())
        .filter(|(_, constant)| constant.init.is_none() && !values.contains_key(name(constant)))
        .map(|(_, constant)| name(constant))
        .collect();
    let attempt = |placeholder: f64| {
        let constants = module.overrides.iter().filter(|(_, o)| o.init.is_none()).map(|(_, o)| {
            let key = o.id.map_or_else(|| name(o).to_owned(), |id| id.to_string());
            (key, values.get(name(o)).copied().unwrap_or(placeholder))
        });
        let (module, _) =
            process_overrides(&module, &info, None, &constants.collect()).map_err(|error| {
                match error {
                    PipelineConstantError::ValidationError(error) => invalid(error),
                    error => Failure::of(error),
                }
            })?;
        for (_, ty) in module.types.iter() {
            if let naga::TypeInner::Array { size, .. } = ty.inner {
                size.resolve(module.to_ctx()).map_err(Failure::of)?;
            }
        }
        Ok::<_, Failure>(module.into_owned())
    };
    let mut outcome = attempt(PLACEHOLDERS[0]);
    for &placeholder in &PLACEHOLDERS[1..] {
        if outcome.is_err() && !required.is_empty() {
            outcome = attempt(placeholder);
        }
    }
    let mut resolved = outcome?;
    resolved.entry_points[0].function.named_expressions.retain(|_, name| name != KEPT);
    for (_, variable) in resolved.global_variables.iter_mut() {
        if let Some(name) = variable.name.as_deref().and_then(|name| name.strip_prefix(KEPT)) {
            variable.name = Some(name.to_owned());
            variable.space = AddressSpace::Immediate;
        }
    }
    let info = validator().validate_resolved_overrides(&resolved).map_err(invalid)?;

    let in_force: HashMap<_, _> = (resolved.overrides.iter())
        .filter_map(|(_, constant)| Some((name(constant), number(&resolved, constant.init?)?)))
        .collect();
    let named = original.overrides.iter().filter(|(_, constant)| constant.name.is_some());
    let overrides = named.map(|(handle, constant)| {
        let scalar = original.types[constant.ty].inner.scalar().unwrap_or(naga::Scalar::BOOL);
        let ty = naga::common::wgsl::TryToWgsl::to_wgsl_for_diagnostics(scalar);
        let value = in_force.get(name(constant)).filter(|_| !unset.contains(&handle)).copied();
        (name(constant).to_owned(), constant.id, ty, value, required.contains(name(constant)))
    });
    let overrides = overrides.collect();
    Ok((resolved, info, overrides))
}

fn name(constant: &naga::Override) -> &str {
    constant.name.as_deref().unwrap_or_default()
}

/// The bound variables, and the push constants unless there are several to choose from.
fn resources(module: &Module) -> impl Iterator<Item = Handle<naga::GlobalVariable>> + '_ {
    let immediate = |variable: &naga::GlobalVariable| variable.space == AddressSpace::Immediate;
    let single = module.global_variables.iter().filter(|(_, v)| immediate(v)).count() == 1;
    (module.global_variables.iter())
        .filter(move |(_, variable)| variable.binding.is_some() || single && immediate(variable))
        .map(|(handle, _)| handle)
}

/// The overrides with no value, and those whose default is computed from one.
fn unset_overrides(
    module: &Module,
    values: &HashMap<String, f64>,
) -> HashSet<Handle<naga::Override>> {
    // Operands precede their users in the arena, so one pass is enough.
    let mut unknown: Vec<bool> = Vec::new();
    let is_unset = |constant: &naga::Override, unknown: &[bool]| match constant.init {
        Some(init) => unknown[init.index()],
        None => !values.contains_key(name(constant)),
    };
    for (_, expression) in module.global_expressions.iter() {
        let any = |operands: &[Handle<Expression>]| operands.iter().any(|h| unknown[h.index()]);
        unknown.push(match *expression {
            Expression::Override(handle) => is_unset(&module.overrides[handle], &unknown),
            Expression::Compose { ref components, .. } => any(components),
            Expression::Unary { expr: operand, .. }
            | Expression::As { expr: operand, .. }
            | Expression::Splat { value: operand, .. }
            | Expression::Swizzle { vector: operand, .. }
            | Expression::AccessIndex { base: operand, .. }
            | Expression::Relational { argument: operand, .. } => any(&[operand]),
            Expression::Binary { left, right, .. } => any(&[left, right]),
            Expression::Access { base, index } => any(&[base, index]),
            Expression::Select { condition, accept, reject } => any(&[condition, accept, reject]),
            Expression::Math { arg, arg1, arg2, arg3, .. } => {
                any(&[Some(arg), arg1, arg2, arg3].map(|operand| operand.unwrap_or(arg)))
            }
            _ => false,
        });
    }
    let unset = module.overrides.iter().filter(|(_, constant)| is_unset(constant, &unknown));
    unset.map(|(handle, _)| handle).collect()
}

fn number(module: &Module, expression: Handle<Expression>) -> Option<f64> {
    match module.global_expressions[expression] {
        Expression::Constant(constant) => number(module, module.constants[constant].init),
        Expression::ZeroValue(_) => Some(0.0),
        Expression::Literal(Literal::Bool(value)) => Some(u8::from(value).into()),
        Expression::Literal(Literal::I32(value)) => Some(value.into()),
        Expression::Literal(Literal::U32(value)) => Some(value.into()),
        Expression::Literal(Literal::F16(value)) => Some(value.into()),
        Expression::Literal(Literal::F32(value)) => Some(value.into()),
        Expression::Literal(Literal::F64(value)) => Some(value),
        _ => None,
    }
}
