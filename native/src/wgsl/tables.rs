//! Joins the parts of a table that was too long for naga's front end.
//!
//! `scry/_compiler/frontends/wgsl/tables.py` leaves a private variable, and a constant that has its values in
//! rows of equal length.

use naga::{ArraySize, Expression, Module, TypeInner};

const PARTS: &str = "scry_parts_";

pub fn join(module: &mut Module) {
    for (_, constant) in module.constants.iter() {
        let Some(name) = constant.name.as_deref().and_then(|name| name.strip_prefix(PARTS)) else {
            continue;
        };
        let mut variables = module.global_variables.iter_mut().map(|(_, variable)| variable);
        let Some(table) = variables.find(|v| v.name.as_deref() == Some(name)) else { continue };
        let TypeInner::Array { size: ArraySize::Constant(length), .. } =
            module.types[table.ty].inner
        else {
            continue;
        };
        let expressions = &mut module.global_expressions;
        let parts = |whole| match expressions[whole] {
            Expression::Compose { ref components, .. } => components.clone(),
            _ => Vec::new(),
        };
        let values = parts(constant.init).into_iter().flat_map(parts);
        let components = values.take(length.get() as usize).collect();
        let span = expressions.get_span(constant.init);
        table.init =
            Some(expressions.append(Expression::Compose { ty: table.ty, components }, span));
    }
}
