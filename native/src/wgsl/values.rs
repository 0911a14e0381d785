//! The values of constants, and the layouts of structs, for the rewriting of WGSL's text.

use naga::common::wgsl::TryToWgsl;
use naga::proc::Layouter;
use naga::{Expression, Handle, Literal, Module, Type, TypeInner};

use crate::failure::Failure;

/// The scalar's type, the shape with columns first, and the numbers in that order.
pub type Numbers = (String, Vec<usize>, Vec<f64>);
/// A member's alignment as naga has it, and the struct that it is, or is an array of.
pub type Member = (u32, Option<String>);

/// A constant of floats or 32-bit integers, or of 64-bit integers as nearly as floats hold them.
/// naga keeps no constant whose type is abstract.
pub fn constant(module: &Module, name: &str) -> Option<Numbers> {
    let (_, constant) = module.constants.iter().find(|(_, c)| c.name.as_deref() == Some(name))?;
    let (scalar, shape) = shape(&module.types[constant.ty].inner)?;
    Some((scalar.to_wgsl_for_diagnostics(), shape, numbers(module, constant.init)?))
}

pub fn numbers(module: &Module, expression: Handle<Expression>) -> Option<Vec<f64>> {
    Some(match module.global_expressions[expression] {
        Expression::Constant(constant) => numbers(module, module.constants[constant].init)?,
        Expression::ZeroValue(ty) => vec![0.0; shape(&module.types[ty].inner)?.1.iter().product()],
        Expression::Splat { size, value } => numbers(module, value)?.repeat(size as usize),
        Expression::Compose { ref components, .. } => {
            let parts = components.iter().map(|&part| numbers(module, part));
            parts.collect::<Option<Vec<_>>>()?.concat()
        }
        Expression::Literal(literal) => vec![match literal {
            Literal::Bool(value) => u8::from(value).into(),
            Literal::I32(value) => value.into(),
            Literal::U32(value) => value.into(),
            Literal::I64(value) => value as f64,
            Literal::F16(value) => value.into(),
            Literal::F32(value) => value.into(),
            Literal::F64(value) => value,
            _ => return None,
        }],
        _ => return None,
    })
}

fn shape(inner: &TypeInner) -> Option<(naga::Scalar, Vec<usize>)> {
    match *inner {
        TypeInner::Scalar(scalar) => Some((scalar, Vec::new())),
        TypeInner::Vector { size, scalar } => Some((scalar, vec![size as usize])),
        TypeInner::Matrix { columns, rows, scalar } => {
            Some((scalar, vec![columns as usize, rows as usize]))
        }
        _ => None,
    }
}

/// Each struct's members. A struct comes after those inside it.
pub fn structs(module: &Module) -> Result<Vec<(String, Vec<Member>)>, Failure> {
    let mut layouter = Layouter::default();
    layouter.update(module.to_ctx()).map_err(Failure::of)?;
    let described = module.types.iter().filter_map(|(_, ty)| {
        let TypeInner::Struct { members, .. } = &ty.inner else { return None };
        let members =
            members.iter().map(|m| (layouter[m.ty].alignment * 1, inner_struct(module, m.ty)));
        Some((ty.name.clone()?, members.collect()))
    });
    Ok(described.collect())
}

fn inner_struct(module: &Module, ty: Handle<Type>) -> Option<String> {
    match module.types[ty].inner {
        TypeInner::Array { base, .. } => inner_struct(module, base),
        TypeInner::Struct { .. } => module.types[ty].name.clone(),
        _ => None,
    }
}
