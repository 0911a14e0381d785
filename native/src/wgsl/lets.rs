//! Hides the values of `let`s from naga.
//!
//! In WGSL a `let` is never a constant, so `let zero = 0; x / zero` is valid, and so is an index or
//! a shift that is out of range. naga's validator takes it for one, and refuses those.

use naga::proc::ExpressionKindTracker;
use naga::{BinaryOperator::And, Expression, Function, Module, Scalar};

use super::rebuild::{rebuild, types_of};
use crate::failure::Failure;

/// Pass each `let` of a constant scalar or vector through an operation that changes nothing.
pub fn hide(module: &mut Module) -> Result<(), Failure> {
    for handle in module.functions.iter().map(|(handle, _)| handle).collect::<Vec<_>>() {
        module.functions[handle] = hidden(module.functions[handle].clone(), module)?;
    }
    for at in 0..module.entry_points.len() {
        let function = std::mem::take(&mut module.entry_points[at].function);
        module.entry_points[at].function = hidden(function, module)?;
    }
    Ok(())
}

fn hidden(old: Function, module: &mut Module) -> Result<Function, Failure> {
    let kinds = ExpressionKindTracker::from_arena(&old.expressions);
    if !old.named_expressions.keys().any(|&named| kinds.is_const_or_override(named)) {
        return Ok(old);
    }
    let types = types_of(&old, module, &module.functions)?;
    let mut new = Function { expressions: Default::default(), ..old.clone() };
    rebuild(&old, &mut new, |new, handle, expression| {
        let span = old.expressions.get_span(handle);
        let expr = new.expressions.append(expression, span);
        if !old.named_expressions.contains_key(&handle) || !kinds.is_const_or_override(handle) {
            return expr;
        }
        let hidden = match types.get(handle, &module.types).vector_size_and_scalar() {
            None => return expr,
            Some((_, Scalar::BOOL)) => Expression::Binary { op: And, left: expr, right: expr },
            Some(_) => {
                Expression::Bitcast { expr, ty: types.register_type(handle, &mut module.types) }
            }
        };
        new.expressions.append(hidden, span)
    })?;
    Ok(new)
}
