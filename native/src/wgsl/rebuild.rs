//! Copies a function, with some of its expressions replaced by several others.
//!
//! naga keeps a function's expressions in one list, operands first, so none can be put in between.

use naga::front::Typifier;
use naga::proc::ResolveContext;
use naga::{
    Arena, AtomicFunction, Block, Expression, Function, GatherMode, Handle, Module, Range,
    SampleLevel, Span, Statement,
};

use crate::failure::Failure;

pub type Value = Handle<Expression>;

/// Fill `new` with the code of `old`. `copy` is given each old expression's handle and the
/// expression with new operands; it appends what stands for that to `new`, and returns the result.
pub fn rebuild(
    old: &Function,
    new: &mut Function,
    mut copy: impl FnMut(&mut Function, Value, Expression) -> Value,
) -> Result<(), Failure> {
    let (mut results, mut made, mut body) = (Vec::new(), Vec::new(), Block::new());
    for (handle, expression) in old.expressions.iter() {
        let mut copied = expression.clone();
        for operand in operands(&mut copied) {
            *operand = results[operand.index()];
        }
        let first = new.expressions.len();
        results.push(copy(new, handle, copied));
        made.push(new.expressions.range_from(first));
        if expression.needs_pre_emit() {
            emit(&mut body, new, made[handle.index()].clone(), Span::UNDEFINED);
        }
    }
    new.local_variables = old.local_variables.clone();
    for (_, variable) in new.local_variables.iter_mut() {
        variable.init = variable.init.map(|init| results[init.index()]);
    }
    let named = old.named_expressions.iter();
    new.named_expressions = named.map(|(at, name)| (results[at.index()], name.clone())).collect();
    body.extend_block(copy_block(old.body.clone(), new, &results, &made)?);
    new.body = body;
    Ok(())
}

/// The type of each expression of `function`, whose calls are to `functions`.
pub fn types_of(
    function: &Function,
    module: &Module,
    functions: &Arena<Function>,
) -> Result<Typifier, Failure> {
    let locals =
        ResolveContext::with_locals(module, &function.local_variables, &function.arguments);
    let mut types = Typifier::new();
    if let Some((last, _)) = function.expressions.iter().next_back() {
        let context = ResolveContext { functions, ..locals };
        types.grow(last, &function.expressions, &context).map_err(Failure::of)?;
    }
    Ok(types)
}

/// The blocks directly inside a statement.
pub fn blocks(statement: &mut Statement) -> Vec<&mut Block> {
    match statement {
        Statement::Block(body) => vec![body],
        Statement::If { accept, reject, .. } => vec![accept, reject],
        Statement::Loop { body, continuing, .. } => vec![body, continuing],
        Statement::Switch { cases, .. } => cases.iter_mut().map(|case| &mut case.body).collect(),
        _ => Vec::new(),
    }
}

/// Visit each statement of a block, at any depth.
pub fn each_statement<E>(
    block: &mut Block,
    visit: &mut impl FnMut(&mut Statement, Span) -> Result<(), E>,
) -> Result<(), E> {
    for (statement, span) in block.span_iter_mut() {
        visit(statement, span.copied().unwrap_or_default())?;
        blocks(statement).into_iter().try_for_each(|inner| each_statement(inner, visit))?;
    }
    Ok(())
}

fn copy_block(
    old: Block,
    new: &Function,
    results: &[Value],
    made: &[Range<Expression>],
) -> Result<Block, Failure> {
    let mut block = Block::new();
    for (mut statement, span) in old.span_into_iter() {
        if let Statement::Emit(range) = statement {
            emit(&mut block, new, range.flat_map(|handle| made[handle.index()].clone()), span);
            continue;
        }
        let used = uses(&mut statement);
        let used = used.ok_or_else(|| Failure::at("ray tracing is not supported", span))?;
        used.into_iter().for_each(|value| *value = results[value.index()]);
        for inner in blocks(&mut statement) {
            *inner = copy_block(std::mem::take(inner), new, results, made)?;
        }
        block.push(statement, span);
    }
    Ok(block)
}

fn emit(block: &mut Block, function: &Function, values: impl Iterator<Item = Value>, span: Span) {
    for value in values.filter(|&value| !function.expressions[value].needs_pre_emit()) {
        block.push(Statement::Emit(Range::new_from_bounds(value, value)), span);
    }
}

pub fn operands(expression: &mut Expression) -> Vec<&mut Value> {
    use Expression::*;
    match expression {
        Literal(_)
        | Constant(_)
        | Override(_)
        | ZeroValue(_)
        | FunctionArgument(_)
        | GlobalVariable(_)
        | LocalVariable(_)
        | CallResult(_)
        | AtomicResult { .. }
        | WorkGroupUniformLoadResult { .. }
        | RayQueryProceedResult
        | SubgroupBallotResult
        | SubgroupOperationResult { .. } => Vec::new(),
        AccessIndex { base: one, .. }
        | Splat { value: one, .. }
        | Swizzle { vector: one, .. }
        | Load { pointer: one }
        | Unary { expr: one, .. }
        | Derivative { expr: one, .. }
        | Relational { argument: one, .. }
        | As { expr: one, .. }
        | Bitcast { expr: one, .. }
        | ArrayLength(one)
        | RayQueryVertexPositions { query: one, .. }
        | RayQueryGetIntersection { query: one, .. }
        | HitObjectQuery { hit_object: one, .. } => vec![one],
        Access { base: a, index: b } | Binary { left: a, right: b, .. } => vec![a, b],
        Select { condition: a, accept: b, reject: c } | CooperativeMultiplyAdd { a, b, c } => {
            vec![a, b, c]
        }
        Compose { components, .. } => components.iter_mut().collect(),
        Math { arg, arg1, arg2, arg3, .. } => present(vec![arg], [arg1, arg2, arg3]),
        CooperativeLoad { data, .. } => vec![&mut data.pointer, &mut data.stride],
        ImageLoad { image, coordinate, array_index, sample, level } => {
            present(vec![image, coordinate], [array_index, sample, level])
        }
        ImageQuery { image, query: naga::ImageQuery::Size { level } } => {
            present(vec![image], [level])
        }
        ImageQuery { image, .. } => vec![image],
        ImageSample {
            image, sampler, coordinate, array_index, offset, level, depth_ref, ..
        } => {
            let mut all = vec![image, sampler, coordinate];
            match level {
                SampleLevel::Auto | SampleLevel::Zero => {}
                SampleLevel::Exact(one) | SampleLevel::Bias(one) => all.push(one),
                SampleLevel::Gradient { x, y } => all.extend([x, y]),
            }
            present(all, [array_index, offset, depth_ref])
        }
    }
}

/// The expressions that a statement names itself. None for those of ray tracing.
fn uses(statement: &mut Statement) -> Option<Vec<&mut Value>> {
    use Statement::*;
    Some(match statement {
        Emit(_) | Block(_) | Break | Continue | Kill | ControlBarrier(_) | MemoryBarrier(_) => {
            Vec::new()
        }
        If { condition: one, .. } | Switch { selector: one, .. } => vec![one],
        Loop { break_if: maybe, .. } | Return { value: maybe } => maybe.iter_mut().collect(),
        Store { pointer: a, value: b }
        | WorkGroupUniformLoad { pointer: a, result: b }
        | SubgroupCollectiveOperation { argument: a, result: b, .. }
        | SubgroupBallotFindBit { argument: a, result: b, .. } => vec![a, b],
        Atomic { pointer, fun: AtomicFunction::Exchange { compare }, value, result } => {
            present(vec![pointer, value], [compare, result])
        }
        Atomic { pointer, value, result, .. } => present(vec![pointer, value], [result]),
        ImageStore { image, coordinate, array_index, value }
        | ImageAtomic { image, coordinate, array_index, value, .. } => {
            present(vec![image, coordinate, value], [array_index])
        }
        Call { arguments, result, .. } => present(arguments.iter_mut().collect(), [result]),
        DebugPrintf { arguments, .. } => arguments.iter_mut().collect(),
        CooperativeStore { target, data } => vec![target, &mut data.pointer, &mut data.stride],
        SubgroupBallot { result, predicate } => present(vec![result], [predicate]),
        SubgroupGather { mode, argument, result } => match mode {
            GatherMode::BroadcastFirst | GatherMode::QuadSwap(_) => vec![argument, result],
            GatherMode::Broadcast(lane)
            | GatherMode::Shuffle(lane)
            | GatherMode::ShuffleDown(lane)
            | GatherMode::ShuffleUp(lane)
            | GatherMode::ShuffleXor(lane)
            | GatherMode::QuadBroadcast(lane) => vec![argument, result, lane],
        },
        RayQuery { .. } | RayPipelineFunction(_) | HitObject { .. } => return None,
    })
}

fn present<'a, const N: usize>(
    mut always: Vec<&'a mut Value>,
    optional: [&'a mut Option<Value>; N],
) -> Vec<&'a mut Value> {
    always.extend(optional.into_iter().flatten());
    always
}
