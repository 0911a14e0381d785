//! Hides from naga the values that it would mistake for constants.
//!
//! In WGSL a `let` is never a constant, so `let zero = 0; x / zero` is valid, and so is an index or
//! a shift that is out of range. Nor is a vector with one component that is known only at run time,
//! so `x / vec2(0, y)` is valid too. naga's validator refuses those.

use std::collections::HashSet;

use naga::proc::ExpressionKindTracker;
use naga::BinaryOperator::{And, Divide, Modulo, ShiftLeft, ShiftRight};
use naga::{Expression, Function, Handle, Module, Scalar};

use super::rebuild::{rebuild, types_of};
use crate::failure::Failure;

/// Pass each such scalar or vector through an operation that changes nothing.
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

fn mistaken(function: &Function) -> HashSet<Handle<Expression>> {
    let expressions = &function.expressions;
    let kinds = ExpressionKindTracker::from_arena(expressions);
    let known = |handle: &Handle<Expression>| kinds.is_const_or_override(*handle);
    let operands = expressions.iter().filter_map(|(_, expression)| match *expression {
        Expression::Binary { op: Divide | Modulo | ShiftLeft | ShiftRight, right, .. } => {
            matches!(expressions[right], Expression::Compose { .. }).then_some(right)
        }
        _ => None,
    });
    let lets = function.named_expressions.keys().copied().filter(known);
    lets.chain(operands.filter(|operand| !known(operand))).collect()
}

fn hidden(old: Function, module: &mut Module) -> Result<Function, Failure> {
    let mistaken = mistaken(&old);
    if mistaken.is_empty() {
        return Ok(old);
    }
    let types = types_of(&old, module, &module.functions)?;
    let mut new = Function { expressions: Default::default(), ..old.clone() };
    rebuild(&old, &mut new, |new, handle, expression| {
        let span = old.expressions.get_span(handle);
        let expr = new.expressions.append(expression, span);
        if !mistaken.contains(&handle) {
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
