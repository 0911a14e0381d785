//! Lets a function take any pointer, as WGSL does.
//!
//! SPIR-V, and so naga, can pass only a pointer to a whole local variable. So a function is copied
//! for each way in which it is called. The copy takes the local variable, or names the global one,
//! and takes the indices that lead from there to the element.

use std::collections::HashMap;

use naga::{
    AddressSpace, Arena, Expression, Function, FunctionArgument, GlobalVariable, Handle, Module,
    Scalar, Span, Statement, Type, TypeInner, UniqueArena,
};

use super::rebuild::{each_statement, rebuild, types_of, Value};
use crate::failure::Failure;

const MAX_EXPRESSIONS: usize = 1_000_000;

/// What a pointer leads to, apart from what is known only at run time.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Place {
    root: Root,
    steps: Vec<Step>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Root {
    Global(Handle<GlobalVariable>),
    Local(Handle<Type>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Step {
    Fixed(u32),
    Index(Scalar),
}

/// A function, with a place for each of its parameters that is a pointer.
type Usage = (Handle<Function>, Vec<Option<Place>>);

pub fn specialize(module: &mut Module) -> Result<(), Failure> {
    let takes_pointer = |function: &Function| {
        function.arguments.iter().any(|argument| is_pointer(&module.types, argument))
    };
    let plain: Vec<_> = module.functions.iter().filter(|(_, f)| !takes_pointer(f)).collect();
    if plain.len() == module.functions.len() {
        return Ok(());
    }
    let plain: Vec<_> = plain.iter().map(|(at, f)| (*at, vec![None; f.arguments.len()])).collect();
    let (old, mut entries) = (module.functions.take(), std::mem::take(&mut module.entry_points));
    let mut copier = Copier { module, old: &old, copies: HashMap::new(), expressions: 0 };
    // Those that nothing calls are kept as well, so that their errors are found.
    for usage in plain {
        copier.copy(usage, Span::UNDEFINED)?;
    }
    for entry in &mut entries {
        let indices = copier.index_types(&entry.function)?;
        copier.redirect_calls(&mut entry.function, &indices)?;
    }
    module.entry_points = entries;
    Ok(())
}

fn is_pointer(types: &UniqueArena<Type>, argument: &FunctionArgument) -> bool {
    types[argument.ty].inner.pointer_space().is_some()
}

/// The type of the index of each `Access`.
type Indices = HashMap<Value, Scalar>;

struct Copier<'a> {
    module: &'a mut Module,
    old: &'a Arena<Function>,
    copies: HashMap<Usage, Handle<Function>>,
    expressions: usize,
}

impl Copier<'_> {
    fn copy(&mut self, usage: Usage, call: Span) -> Result<Handle<Function>, Failure> {
        if let Some(&copy) = self.copies.get(&usage) {
            return Ok(copy);
        }
        let old = &self.old[usage.0];
        let (mut new, indices) = if usage.1.iter().all(Option::is_none) {
            (old.clone(), self.index_types(old)?)
        } else {
            self.expressions += old.expressions.len();
            if self.expressions > MAX_EXPRESSIONS {
                let problem = format!(
                    "the functions that take pointers, counted once for each place that they are \
                     given, have more than the limit of {MAX_EXPRESSIONS} expressions"
                );
                return Err(Failure::at(problem, call));
            }
            self.at_places(old, &usage.1)?
        };
        self.redirect_calls(&mut new, &indices)?;
        let copy = self.module.functions.append(new, self.old.get_span(usage.0));
        self.copies.insert(usage, copy);
        Ok(copy)
    }

    /// `old`, with each pointer parameter replaced by what it takes to reach its place.
    fn at_places(
        &mut self,
        old: &Function,
        places: &[Option<Place>],
    ) -> Result<(Function, Indices), Failure> {
        let (old_indices, mut indices) = (self.index_types(old)?, Indices::new());
        let mut new = Function {
            name: old.name.clone(),
            result: old.result.clone(),
            diagnostic_filter_leaf: old.diagnostic_filter_leaf,
            ..Function::default()
        };
        let types = &mut self.module.types;
        // naga's front end makes one expression for each parameter, in order.
        rebuild(old, &mut new, |new, handle, expression| {
            let span = old.expressions.get_span(handle);
            let Expression::FunctionArgument(at) = expression else {
                let value = new.expressions.append(expression, span);
                indices.extend(old_indices.get(&handle).map(|&scalar| (value, scalar)));
                return value;
            };
            let argument = &old.arguments[at as usize];
            let Some(place) = &places[at as usize] else {
                return parameter(new, argument.clone(), span);
            };
            let mut typed = |name, inner| {
                let ty = types.insert(Type { name: None, inner }, Span::UNDEFINED);
                FunctionArgument { name, ty, binding: None }
            };
            let mut base = match place.root {
                Root::Global(global) => {
                    new.expressions.append(Expression::GlobalVariable(global), span)
                }
                Root::Local(base) => {
                    let pointer = TypeInner::Pointer { base, space: AddressSpace::Function };
                    parameter(new, typed(argument.name.clone(), pointer), span)
                }
            };
            for &step in &place.steps {
                base = match step {
                    Step::Fixed(index) => {
                        new.expressions.append(Expression::AccessIndex { base, index }, span)
                    }
                    Step::Index(scalar) => {
                        let index = parameter(new, typed(None, TypeInner::Scalar(scalar)), span);
                        let value =
                            new.expressions.append(Expression::Access { base, index }, span);
                        indices.insert(value, scalar);
                        value
                    }
                };
            }
            base
        })?;
        Ok((new, indices))
    }

    fn redirect_calls(&mut self, caller: &mut Function, indices: &Indices) -> Result<(), Failure> {
        let mut body = std::mem::take(&mut caller.body);
        each_statement(&mut body, &mut |statement, span| {
            let Statement::Call { function, arguments, result } = statement else { return Ok(()) };
            let parameters = &self.old[*function].arguments;
            if parameters.len() != arguments.len() {
                let (wanted, given) = (parameters.len(), arguments.len());
                let problem = format!("this takes {wanted} arguments, but is given {given}");
                return Err(Failure::at(problem, span));
            }
            let mut places = Vec::new();
            for (parameter, given) in parameters.iter().zip(std::mem::take(arguments)) {
                places.push(if is_pointer(&self.module.types, parameter) {
                    let place = self.trace(caller, indices, given, arguments);
                    Some(place.ok_or(Failure::at("this takes a pointer", span))?)
                } else {
                    arguments.push(given);
                    None
                });
            }
            *function = self.copy((*function, places), span)?;
            if let Some(result) = *result {
                caller.expressions[result] = Expression::CallResult(*function);
            }
            Ok(())
        })?;
        caller.body = body;
        Ok(())
    }

    /// Where `pointer` leads. What must be passed at run time is added to `arguments`.
    fn trace(
        &self,
        caller: &Function,
        indices: &Indices,
        pointer: Value,
        arguments: &mut Vec<Value>,
    ) -> Option<Place> {
        let local = match caller.expressions[pointer] {
            Expression::AccessIndex { base, index } => {
                let mut place = self.trace(caller, indices, base, arguments)?;
                place.steps.push(Step::Fixed(index));
                return Some(place);
            }
            Expression::Access { base, index } => {
                let mut place = self.trace(caller, indices, base, arguments)?;
                place.steps.push(Step::Index(*indices.get(&pointer)?));
                arguments.push(index);
                return Some(place);
            }
            Expression::GlobalVariable(global) => {
                return Some(Place { root: Root::Global(global), steps: Vec::new() });
            }
            Expression::LocalVariable(variable) => caller.local_variables[variable].ty,
            Expression::FunctionArgument(at) => self.module.types[caller.arguments[at as usize].ty]
                .inner
                .pointer_base_type()?
                .handle()?,
            _ => return None,
        };
        arguments.push(pointer);
        Some(Place { root: Root::Local(local), steps: Vec::new() })
    }

    fn index_types(&self, function: &Function) -> Result<Indices, Failure> {
        let types = types_of(function, self.module, self.old)?;
        let indices = function.expressions.iter().filter_map(|(handle, expression)| {
            let Expression::Access { index, .. } = *expression else { return None };
            Some((handle, types.get(index, &self.module.types).scalar()?))
        });
        Ok(indices.collect())
    }
}

fn parameter(function: &mut Function, argument: FunctionArgument, span: Span) -> Value {
    function.arguments.push(argument);
    let at = function.arguments.len() as u32 - 1;
    function.expressions.append(Expression::FunctionArgument(at), span)
}
