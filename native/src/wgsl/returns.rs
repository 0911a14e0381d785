//! Accepts a function whose end can't be reached, such as one that ends in a loop.
//!
//! naga ends every function with a `return` that has no value, and then refuses it.

use std::convert::Infallible;

use naga::{Block, Expression, Module, Span, Statement};

use super::rebuild::each_statement;

/// The ways in which control can leave a statement: WGSL's behaviors, but for `return`.
const NEXT: u8 = 1;
const BREAK: u8 = 2;
const CONTINUE: u8 = 4;
const NO_VALUE: u8 = 8;

pub fn complete(module: &mut Module) {
    for (_, function) in module.functions.iter_mut() {
        let Some(result) = &function.result else { continue };
        if ways_out(&function.body) & NO_VALUE != 0 {
            continue;
        }
        let Ok(()) = each_statement(&mut function.body, &mut |statement, span| {
            if let (Statement::Return { value: value @ None }, false) =
                (statement, span.is_defined())
            {
                let zero = Expression::ZeroValue(result.ty);
                *value = Some(function.expressions.append(zero, Span::UNDEFINED));
            }
            Ok::<_, Infallible>(())
        });
    }
}

fn ways_out(block: &Block) -> u8 {
    let mut ways = NEXT;
    for statement in block.iter() {
        if ways & NEXT == 0 {
            break;
        }
        ways = ways & !NEXT
            | match statement {
                Statement::Block(body) => ways_out(body),
                Statement::If { accept, reject, .. } => ways_out(accept) | ways_out(reject),
                Statement::Switch { cases, .. } => {
                    let bodies = cases.iter().filter(|case| !case.fall_through);
                    after_break(bodies.fold(0, |all, case| all | ways_out(&case.body)))
                }
                Statement::Loop { body, break_if, .. } => {
                    let inner = ways_out(body);
                    let tests = break_if.is_some() && inner & (NEXT | CONTINUE) != 0;
                    after_break(inner & !(NEXT | CONTINUE) | if tests { BREAK } else { 0 })
                }
                Statement::Break => BREAK,
                Statement::Continue => CONTINUE,
                Statement::Return { value: None } => NO_VALUE,
                Statement::Return { .. } => 0,
                _ => NEXT,
            };
    }
    ways
}

fn after_break(ways: u8) -> u8 {
    ways & !BREAK | if ways & BREAK == 0 { 0 } else { NEXT }
}
