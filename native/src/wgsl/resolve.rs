//! Reduces a module to one entry point, with no overrides left.
//!
//! naga's own pass for this needs a value for every override, and breaks some valid functions.

use std::collections::{HashMap, HashSet};

use naga::common::wgsl::TryToWgsl;
use naga::compact::{compact, KeepUnused};
use naga::{
    Arena, ArraySize, Block, Expression, Function, Literal, Module, Span, Statement, TypeInner,
};

use super::overrides::{evaluate, name, scalar, Given, Values};
use super::rebuild::{blocks, rebuild, Value};
use super::validation::{is_push_constant, validate};
use super::values::numbers;
use crate::failure::Failure;

/// Name, id, WGSL type, value in force, and whether the entry lacks a value for it.
pub type Override = (String, Option<u16>, String, Option<f64>, bool);

/// The length of an array whose override has no value yet, so that the module can be reflected.
const UNKNOWN_LENGTH: u32 = 4096;
/// No WGSL name can be this.
const KEPT: &str = "(kept)";

/// Reduce a valid module to `entry`, with `given` for the overrides that it names.
pub fn resolve(
    original: &Module,
    entry: &str,
    given: &Given,
) -> Result<(Module, Vec<Override>), Failure> {
    let mut module = original.clone();
    module.entry_points.retain(|e| e.name == entry && e.stage == naga::ShaderStage::Compute);
    if module.entry_points.is_empty() {
        return Err(Failure::new(format!("there is no compute entry point `{entry}`"), None));
    }
    for (_, constant) in module.overrides.iter_mut() {
        constant.init = constant.init.filter(|_| !given.contains_key(name(constant)));
    }
    // Only one that the entry uses has to have a valid value.
    let all = evaluate(&mut module, given);
    let mut overrides: Vec<Override> = (module.overrides.iter())
        .filter(|(_, constant)| constant.name.is_some())
        .map(|(handle, constant)| {
            let value = all.of_override(handle).ok().flatten();
            let value = value.and_then(|value| numbers(&module, value)).map(|all| all[0]);
            let ty = scalar(&module, constant).to_wgsl_for_diagnostics();
            (name(constant).to_owned(), constant.id, ty, value, constant.init.is_none())
        })
        .collect();

    drop_unused(&mut module, original.entry_points.len() == 1);
    let used: HashSet<_> = module.overrides.iter().map(|(_, constant)| name(constant)).collect();
    for (name, _, _, value, required) in &mut overrides {
        *required &= value.is_none() && used.contains(name.as_str());
    }
    if !module.overrides.is_empty() {
        let values = evaluate(&mut module, given);
        substitute(&mut module, &values)?;
        drop_unused(&mut module, true);
        validate(&module)?;
    }
    Ok((module, overrides))
}

/// The resources that are kept are the bound ones, and the push constants if there is no choice.
fn drop_unused(module: &mut Module, keep_resources: bool) {
    let variables = &module.global_variables;
    let single = variables.iter().filter(|(_, variable)| is_push_constant(variable)).count() == 1;
    // Compaction spares named expressions. They count as uses, so the names go again below.
    let function = &mut module.entry_points[0].function;
    for (handle, variable) in variables.iter() {
        if keep_resources && variable.binding.is_some() && (single || !is_push_constant(variable)) {
            let kept =
                function.expressions.append(Expression::GlobalVariable(handle), Span::UNDEFINED);
            function.named_expressions.insert(kept, KEPT.to_owned());
        }
    }
    compact(module, KeepUnused::No);
    module.entry_points[0].function.named_expressions.retain(|_, name| name != KEPT);
}

fn substitute(module: &mut Module, values: &Values) -> Result<(), Failure> {
    let size = |module: &Module, value, span, unknown| match value {
        None => Ok(unknown),
        Some(value) => match numbers(module, value).as_deref() {
            Some(&[size]) if size >= 1.0 => Ok(size as u32),
            _ => Err(Failure::at("this size must be greater than zero", span)),
        },
    };
    let sizes = module.entry_points[0].workgroup_size_overrides.take().unwrap_or_default();
    for (axis, expression) in sizes.into_iter().enumerate() {
        if let Some(expression) = expression {
            let span = module.global_expressions.get_span(expression);
            module.entry_points[0].workgroup_size[axis] =
                size(module, values.of(expression)?, span, 1)?;
        }
    }
    for handle in module.types.iter().map(|(handle, _)| handle).collect::<Vec<_>>() {
        let mut ty = module.types[handle].clone();
        let TypeInner::Array { size: length, .. } = &mut ty.inner else { continue };
        let ArraySize::Pending(constant) = *length else { continue };
        let span = module.overrides.get_span(constant);
        let known = size(module, values.of_override(constant)?, span, UNKNOWN_LENGTH)?;
        *length = ArraySize::Constant(known.try_into().map_err(Failure::of)?);
        ty.name = Some(format!("array_{}", handle.index())); // No two types may be equal.
        module.types.replace(handle, ty);
    }
    for (_, variable) in module.global_variables.iter_mut() {
        variable.init = variable.init.map(|init| values.of(init)).transpose()?.flatten();
    }
    let mut functions = module.functions.take();
    let mut entry = std::mem::take(&mut module.entry_points[0].function);
    for function in functions.iter_mut().map(|(_, function)| function).chain([&mut entry]) {
        substitute_in(function, module, values)?;
    }
    (module.functions, module.entry_points[0].function) = (functions, entry);
    Ok(())
}

/// What a function computes from overrides is left to run time, where drivers fold it.
fn substitute_in(function: &mut Function, module: &Module, values: &Values) -> Result<(), Failure> {
    let old = function.clone();
    for (_, expression) in old.expressions.iter() {
        if let Expression::Override(constant) = *expression {
            values.of_override(constant)?;
        }
    }
    function.expressions.clear();
    rebuild(&old, function, |new, handle, expression| {
        let span = old.expressions.get_span(handle);
        let Expression::Override(constant) = expression else {
            return new.expressions.append(expression, span);
        };
        let (ty, value) = (module.overrides[constant].ty, values.of_override(constant));
        match value.ok().flatten().map(|value| &module.global_expressions[value]) {
            Some(known) => new.expressions.append(known.clone(), span),
            None if scalar(module, &module.overrides[constant]) == naga::Scalar::BOOL => {
                new.expressions.append(Expression::Literal(Literal::Bool(false)), span)
            }
            None => {
                // The cast keeps the validator from judging this stand-in.
                let expr = new.expressions.append(Expression::ZeroValue(ty), span);
                new.expressions.append(Expression::Bitcast { expr, ty }, span)
            }
        }
    })?;
    let mut body = std::mem::take(&mut function.body);
    initialize(&mut body, function);
    function.body = body;
    Ok(())
}

/// Store each local variable's computed initial value where it is computed, as it is no constant.
fn initialize(block: &mut Block, function: &mut Function) {
    let mut waiting = HashMap::<_, Vec<_>>::new();
    for (handle, variable) in function.local_variables.iter_mut() {
        if let Some(init) = variable.init.take_if(|init| !is_constant(&function.expressions, *init))
        {
            let pointer =
                function.expressions.append(Expression::LocalVariable(handle), Span::UNDEFINED);
            waiting.entry(init).or_default().push(pointer);
        }
    }
    store_after_emits(block, &waiting);
}

fn store_after_emits(block: &mut Block, waiting: &HashMap<Value, Vec<Value>>) {
    for (mut statement, span) in std::mem::take(block).span_into_iter() {
        blocks(&mut statement).into_iter().for_each(|inner| store_after_emits(inner, waiting));
        let emitted =
            if let Statement::Emit(range) = &statement { Some(range.clone()) } else { None };
        block.push(statement, span);
        for value in emitted.into_iter().flatten() {
            for &pointer in waiting.get(&value).into_iter().flatten() {
                block.push(Statement::Store { pointer, value }, span);
            }
        }
    }
}

fn is_constant(expressions: &Arena<Expression>, value: Value) -> bool {
    match &expressions[value] {
        Expression::Compose { components, .. } => {
            components.iter().all(|&c| is_constant(expressions, c))
        }
        Expression::Splat { value, .. } => is_constant(expressions, *value),
        other => other.needs_pre_emit(),
    }
}
