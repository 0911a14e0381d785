//! Works out the values of overrides, and of the expressions at module scope that use them.

use std::collections::HashMap;

use naga::proc::{ConstantEvaluator, ExpressionKindTracker, Layouter};
use naga::{Expression, Handle, Literal, Module, Override, Scalar};

use super::rebuild::{operands, Value};
use crate::failure::Failure;

/// By name. NaN stands for a value that is not known yet.
pub type Given = HashMap<String, f64>;
/// An evaluated expression at module scope, or None if it rests on an override that has no value.
type Outcome = Result<Option<Value>, Failure>;

#[derive(Default)]
pub struct Values {
    expressions: Vec<Outcome>,
    overrides: HashMap<Handle<Override>, Outcome>,
}

impl Values {
    pub fn of(&self, expression: Value) -> Outcome {
        self.expressions[expression.index()].clone()
    }

    pub fn of_override(&self, constant: Handle<Override>) -> Outcome {
        self.overrides[&constant].clone()
    }
}

/// The results are added to the module's expressions. An override that is given has no default.
pub fn evaluate(module: &mut Module, given: &Given) -> Values {
    let (expressions, constants) = (module.global_expressions.clone(), module.overrides.clone());
    let (mut kinds, mut layouter) =
        (ExpressionKindTracker::from_arena(&expressions), Layouter::default());
    let mut values = Values::default();
    let mut append = |module: &mut Module, expression, span| {
        let mut evaluator =
            ConstantEvaluator::for_wgsl_module(module, &mut kinds, &mut layouter, false);
        let value = evaluator.try_eval_and_append(expression, span);
        value.map(Some).map_err(|error| Failure::at(error.to_string(), span))
    };
    for (handle, constant) in constants.iter().filter(|(_, constant)| constant.init.is_none()) {
        let outcome = match given.get(name(constant)).filter(|number| !number.is_nan()) {
            Some(&number) => {
                let value = Expression::Literal(literal(scalar(module, constant), number));
                append(module, value, constants.get_span(handle))
            }
            None => Ok(None),
        };
        values.overrides.insert(handle, outcome);
    }
    let written = ExpressionKindTracker::from_arena(&expressions);
    for (handle, expression) in expressions.iter() {
        let outcome = match *expression {
            _ if written.is_const(handle) => Ok(Some(handle)),
            Expression::Override(constant) => match constants[constant].init {
                Some(init) => values.of(init),
                None => values.of_override(constant),
            },
            _ => with_values(expression.clone(), &values).and_then(|known| {
                known.map_or(Ok(None), |known| append(module, known, expressions.get_span(handle)))
            }),
        };
        values.expressions.push(outcome);
    }
    for (handle, constant) in constants.iter() {
        if let Some(init) = constant.init {
            values.overrides.insert(handle, values.of(init));
        }
    }
    values
}

pub fn name(constant: &Override) -> &str {
    constant.name.as_deref().unwrap_or_default()
}

pub fn scalar(module: &Module, constant: &Override) -> Scalar {
    module.types[constant.ty].inner.scalar().unwrap_or(Scalar::BOOL)
}

fn with_values(mut expression: Expression, values: &Values) -> Result<Option<Expression>, Failure> {
    for operand in operands(&mut expression) {
        let Some(value) = values.of(*operand)? else { return Ok(None) };
        *operand = value;
    }
    Ok(Some(expression))
}

/// Python has checked that the number fits.
fn literal(scalar: Scalar, number: f64) -> Literal {
    match scalar {
        Scalar::I32 => Literal::I32(number as i32),
        Scalar::U32 => Literal::U32(number as u32),
        Scalar::F16 => Literal::F16(half::f16::from_f64(number)),
        Scalar::F32 => Literal::F32(number as f32),
        Scalar::F64 => Literal::F64(number),
        _ => Literal::Bool(number != 0.0),
    }
}
