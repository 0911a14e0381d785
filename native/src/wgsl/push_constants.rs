//! Gives pointers into the push constants their storage class, which `validation::reveal` hid.

use std::collections::{BTreeMap, HashSet};

use naga::{Handle, Module, Type, TypeInner};

use crate::words::{instructions, push, BOUND, HEADER_WORDS};

const OP_CAPABILITY: u32 = 17;
const OP_TYPE_POINTER: u32 = 32;
const OP_VARIABLE: u32 = 59;
const OP_ACCESS_CHAIN: u32 = 65;
const PUSH_CONSTANT: u32 = 9;
const STORAGE_PUSH_CONSTANT_16: u32 = 4435;

pub fn mend(words: &[u32], module: &Module) -> Vec<u32> {
    let mut output = words[..HEADER_WORDS].to_vec();
    let mut pushed =
        module.global_variables.iter().filter(|(_, v)| v.space == naga::AddressSpace::Immediate);
    if pushed.any(|(_, variable)| has_halves(module, variable.ty)) {
        push(&mut output, OP_CAPABILITY, &[STORAGE_PUSH_CONSTANT_16]);
    }
    let (mut pointers, mut twins) = (HashSet::new(), BTreeMap::new());
    for (opcode, instruction) in instructions(words) {
        match (opcode, &instruction[1..]) {
            (OP_VARIABLE, &[_, id, PUSH_CONSTANT, ..]) => {
                pointers.insert(id);
            }
            (OP_ACCESS_CHAIN, &[ty, id, base, ..]) if pointers.contains(&base) => {
                pointers.insert(id);
                let next = words[BOUND] + twins.len() as u32;
                twins.entry(ty).or_insert(next);
            }
            _ => {}
        }
    }
    output[BOUND] += twins.len() as u32;
    for (opcode, instruction) in instructions(words) {
        let at = output.len();
        output.extend(instruction);
        match (opcode, &instruction[1..]) {
            (OP_TYPE_POINTER, &[id, _, pointee]) if twins.contains_key(&id) => {
                push(&mut output, opcode, &[twins[&id], PUSH_CONSTANT, pointee]);
            }
            (OP_ACCESS_CHAIN, &[ty, id, ..]) if pointers.contains(&id) => {
                output[at + 1] = twins[&ty]
            }
            _ => {}
        }
    }
    output
}

fn has_halves(module: &Module, ty: Handle<Type>) -> bool {
    match module.types[ty].inner {
        TypeInner::Struct { ref members, .. } => members.iter().any(|m| has_halves(module, m.ty)),
        TypeInner::Array { base, .. } => has_halves(module, base),
        ref inner => inner.scalar().is_some_and(|scalar| scalar.width == 2),
    }
}
