//! Zeroes workgroup memory at the start of an entry point, as WGSL promises.
//!
//! naga's own polyfill has one invocation store each variable whole, while the rest wait. Here all
//! of them share the work, in loops whose code doesn't grow with the arrays.

use naga::proc::IndexableLength;
use naga::{
    AddressSpace, Barrier, BinaryOperator, Binding, Block, BuiltIn, Expression, Function,
    FunctionArgument, Handle, Literal, LocalVariable, Module, Range, Scalar, Span, Statement, Type,
    TypeInner,
};

type Value = Handle<Expression>;

/// Where this invocation starts in an array, and how far it steps.
#[derive(Clone, Copy)]
struct Share {
    first: Value,
    step: u32,
}

/// Change the only entry point of a resolved module, which has no variable that it doesn't use.
pub fn insert(module: &mut Module) {
    let variables: Vec<_> = (module.global_variables.iter())
        .filter(|(_, variable)| variable.space == AddressSpace::WorkGroup)
        .map(|(handle, variable)| (handle, variable.ty))
        .collect();
    let Some(&(first_variable, _)) = variables.first() else { return };
    let span = module.global_variables.get_span(first_variable);
    let uint = Type { name: None, inner: TypeInner::Scalar(Scalar::U32) };
    let uint = module.types.insert(uint, Span::UNDEFINED);
    let step = module.entry_points[0].workgroup_size.into_iter().fold(1, u32::saturating_mul);
    let function = std::mem::take(&mut module.entry_points[0].function);

    let mut writer = Writer { module, function, uint, span };
    let mut block = Block::new();
    let share = Share { first: writer.invocation_index(&mut block), step };
    for (handle, ty) in variables {
        writer.span = writer.module.global_variables.get_span(handle);
        let pointer = writer.value(&mut block, Expression::GlobalVariable(handle));
        writer.zero(&mut block, pointer, ty, Some(share));
    }
    block.push(Statement::ControlBarrier(Barrier::WORK_GROUP), writer.span);
    let mut function = writer.function;
    block.append(&mut function.body);
    function.body = block;
    module.entry_points[0].function = function;
}

struct Writer<'a> {
    module: &'a Module,
    function: Function,
    uint: Handle<Type>,
    span: Span,
}

impl Writer<'_> {
    /// Zero what `pointer` points to: with all invocations, or without a `share` with this one.
    fn zero(&mut self, block: &mut Block, pointer: Value, ty: Handle<Type>, share: Option<Share>) {
        let module = self.module;
        let (lengths, element) = self.dimensions(ty);
        match module.types[ty].inner {
            TypeInner::Struct { ref members, .. } => {
                for (index, member) in (0..).zip(members) {
                    let field = self.value(block, Expression::AccessIndex { base: pointer, index });
                    self.zero(block, field, member.ty, share);
                }
            }
            _ if share.is_some() || !lengths.is_empty() => {
                let alone = Share { first: self.number(block, 0), step: 1 };
                let mut stride: u32 = lengths.iter().product();
                self.repeat(block, share.unwrap_or(alone), stride, |writer, body, mut rest| {
                    let mut base = pointer;
                    for length in lengths {
                        stride /= length;
                        let mut index = rest;
                        if stride > 1 {
                            index = writer.binary(body, BinaryOperator::Divide, rest, stride);
                            rest = writer.binary(body, BinaryOperator::Modulo, rest, stride);
                        }
                        base = writer.value(body, Expression::Access { base, index });
                        if stride == 1 {
                            rest = alone.first;
                        }
                    }
                    writer.zero(body, base, element, None);
                });
            }
            ref inner => {
                let atomic = match *inner {
                    TypeInner::Atomic(scalar) => Literal::zero(scalar),
                    _ => None,
                };
                let value = atomic.map_or(Expression::ZeroValue(ty), Expression::Literal);
                let value = self.value(block, value);
                block.push(Statement::Store { pointer, value }, self.span);
            }
        }
    }

    /// The lengths of directly nested arrays, and the type inside them.
    fn dimensions(&self, mut ty: Handle<Type>) -> (Vec<u32>, Handle<Type>) {
        let mut lengths = Vec::new();
        while let TypeInner::Array { base, size, .. } = self.module.types[ty].inner {
            let Ok(IndexableLength::Known(length)) = size.resolve(self.module.to_ctx()) else {
                break;
            };
            lengths.push(length);
            ty = base;
        }
        (lengths, ty)
    }

    /// `for (var i = share.first; i < count; i += share.step) { fill(i) }`
    fn repeat(
        &mut self,
        block: &mut Block,
        share: Share,
        count: u32,
        fill: impl FnOnce(&mut Self, &mut Block, Value),
    ) {
        let span = self.span;
        let counter = LocalVariable { name: None, ty: self.uint, init: None };
        let counter = self.function.local_variables.append(counter, span);
        let pointer = self.value(block, Expression::LocalVariable(counter));
        block.push(Statement::Store { pointer, value: share.first }, span);

        let (mut body, mut continuing) = (Block::new(), Block::new());
        let index = self.value(&mut body, Expression::Load { pointer });
        let condition = self.binary(&mut body, BinaryOperator::Less, index, count);
        let reject = Block::from_vec(vec![Statement::Break]);
        body.push(Statement::If { condition, accept: Block::new(), reject }, span);
        fill(self, &mut body, index);
        let value = self.binary(&mut continuing, BinaryOperator::Add, index, share.step);
        continuing.push(Statement::Store { pointer, value }, span);
        block.push(Statement::Loop { body, continuing, break_if: None }, span);
    }

    /// `local_invocation_index`, which an entry point may take only once.
    fn invocation_index(&mut self, block: &mut Block) -> Value {
        let binding = Some(Binding::BuiltIn(BuiltIn::LocalInvocationIndex));
        for (at, argument) in (0..).zip(self.function.arguments.clone()) {
            if argument.binding == binding {
                return self.value(block, Expression::FunctionArgument(at));
            }
            if let TypeInner::Struct { ref members, .. } = self.module.types[argument.ty].inner {
                if let Some((index, _)) = (0..).zip(members).find(|(_, m)| m.binding == binding) {
                    let base = self.value(block, Expression::FunctionArgument(at));
                    return self.value(block, Expression::AccessIndex { base, index });
                }
            }
        }
        let at = self.function.arguments.len() as u32;
        self.function.arguments.push(FunctionArgument { name: None, ty: self.uint, binding });
        self.value(block, Expression::FunctionArgument(at))
    }

    fn binary(&mut self, block: &mut Block, op: BinaryOperator, left: Value, right: u32) -> Value {
        let right = self.number(block, right);
        self.value(block, Expression::Binary { op, left, right })
    }

    fn number(&mut self, block: &mut Block, number: u32) -> Value {
        self.value(block, Expression::Literal(Literal::U32(number)))
    }

    fn value(&mut self, block: &mut Block, expression: Expression) -> Value {
        let emitted = !expression.needs_pre_emit();
        let handle = self.function.expressions.append(expression, self.span);
        if emitted {
            block.push(Statement::Emit(Range::new_from_bounds(handle, handle)), self.span);
        }
        handle
    }
}
