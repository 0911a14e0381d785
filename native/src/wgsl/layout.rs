//! Takes the explicit layout off workgroup memory.
//!
//! naga puts offsets and strides on every array and struct, which Vulkan forbids in the Workgroup
//! storage class. Such a type may serve a buffer too, so workgroup pointers get a plain twin of it,
//! and a value that is loaded or stored whole is rebuilt as the other type.

use std::collections::HashMap;

use crate::failure::Failure;
use crate::words::{instructions, push, BOUND, HEADER_WORDS};

const OP_MEMBER_NAME: u32 = 6;
const OP_TYPE_ARRAY: u32 = 28;
const OP_TYPE_STRUCT: u32 = 30;
const OP_TYPE_POINTER: u32 = 32;
const OP_CONSTANT: u32 = 43;
const OP_FUNCTION_PARAMETER: u32 = 55;
const OP_VARIABLE: u32 = 59;
const OP_LOAD: u32 = 61;
const OP_STORE: u32 = 62;
const OP_ACCESS_CHAIN: u32 = 65;
const OP_COMPOSITE_CONSTRUCT: u32 = 80;
const OP_COMPOSITE_EXTRACT: u32 = 81;
const WORKGROUP: u32 = 4;
/// The operands that one instruction can have, and more than any device's workgroup memory.
const MAX_PARTS: u32 = 65_000;

#[derive(Default)]
struct Rewriter<'a> {
    output: Vec<u32>,
    /// The instruction that declares each array and struct type.
    aggregates: HashMap<u32, &'a [u32]>,
    constants: HashMap<u32, u32>,
    twins: HashMap<u32, u32>,
    /// The original pointee of each workgroup pointer to an aggregate, and of each such type.
    pointees: HashMap<u32, u32>,
}

pub fn plain_workgroup_types(words: &[u32]) -> Result<Vec<u32>, Failure> {
    let mut this = Rewriter { output: words[..HEADER_WORDS].to_vec(), ..Default::default() };
    let (mut member_names, mut names_end) = (Vec::new(), 0);
    for (opcode, instruction) in instructions(words) {
        match (opcode, &instruction[1..]) {
            (OP_TYPE_POINTER, &[id, WORKGROUP, ty]) if this.aggregates.contains_key(&ty) => {
                this.pointees.insert(id, ty);
                let twin = this.twin(ty);
                push(&mut this.output, opcode, &[id, WORKGROUP, twin]);
                continue;
            }
            (OP_LOAD, &[ty, id, pointer]) if this.pointees.contains_key(&pointer) => {
                let (twin, loaded) = (this.twin(ty), this.new_id());
                push(&mut this.output, opcode, &[twin, loaded, pointer]);
                this.rebuild(id, loaded, ty, false, &mut 0)?;
                continue;
            }
            (OP_STORE, &[pointer, value]) if this.pointees.contains_key(&pointer) => {
                let plain = this.new_id();
                this.rebuild(plain, value, this.pointees[&pointer], true, &mut 0)?;
                push(&mut this.output, opcode, &[pointer, plain]);
                continue;
            }
            (OP_TYPE_ARRAY | OP_TYPE_STRUCT, &[id, ..]) => {
                this.aggregates.insert(id, instruction);
            }
            (OP_MEMBER_NAME, &[ty, ..]) => {
                member_names.push((ty, &instruction[2..]));
                names_end = this.output.len() + instruction.len();
            }
            (OP_CONSTANT, &[_, id, value, ..]) => {
                this.constants.insert(id, value);
            }
            (OP_VARIABLE | OP_ACCESS_CHAIN | OP_FUNCTION_PARAMETER, &[ty, id, ..]) => {
                if let Some(&pointee) = this.pointees.get(&ty) {
                    this.pointees.insert(id, pointee);
                }
            }
            _ => {}
        }
        this.output.extend(instruction);
    }
    let mut twin_names = Vec::new();
    for (ty, rest) in member_names {
        if let Some(&twin) = this.twins.get(&ty) {
            push(&mut twin_names, OP_MEMBER_NAME, &[&[twin], rest].concat());
        }
    }
    this.output.splice(names_end..names_end, twin_names);
    Ok(this.output)
}

impl Rewriter<'_> {
    fn new_id(&mut self) -> u32 {
        self.output[BOUND] += 1;
        self.output[BOUND] - 1
    }

    /// The type without its layout, declared here on first use.
    fn twin(&mut self, ty: u32) -> u32 {
        let Some(&declaration) = self.aggregates.get(&ty) else { return ty };
        if let Some(&twin) = self.twins.get(&ty) {
            return twin;
        }
        let mut operands = vec![self.new_id()];
        operands.extend(declaration[2..].iter().map(|&operand| self.twin(operand)));
        push(&mut self.output, declaration[0] & 0xffff, &operands);
        self.twins.insert(ty, operands[0]);
        operands[0]
    }

    /// Define `id` as `value` in the twin of `ty`, or the other way round.
    fn rebuild(
        &mut self,
        id: u32,
        value: u32,
        ty: u32,
        to_twin: bool,
        parts: &mut u32,
    ) -> Result<(), Failure> {
        let declaration = self.aggregates[&ty];
        let is_array = declaration[0] & 0xffff == OP_TYPE_ARRAY;
        let count =
            if is_array { self.constants[&declaration[3]] } else { declaration.len() as u32 - 2 };
        *parts = parts.saturating_add(count);
        if *parts > MAX_PARTS {
            let problem =
                format!("a workgroup variable of over {MAX_PARTS} values is copied whole");
            return Err(Failure::new(problem, None));
        }
        let mut operands = vec![if to_twin { self.twin(ty) } else { ty }, id];
        for index in 0..count {
            let member = declaration[if is_array { 2 } else { 2 + index as usize }];
            let from = if to_twin { member } else { self.twin(member) };
            let mut part = self.new_id();
            push(&mut self.output, OP_COMPOSITE_EXTRACT, &[from, part, value, index]);
            if self.aggregates.contains_key(&member) {
                let extracted = std::mem::replace(&mut part, self.new_id());
                self.rebuild(part, extracted, member, to_twin, parts)?;
            }
            operands.push(part);
        }
        push(&mut self.output, OP_COMPOSITE_CONSTRUCT, &operands);
        Ok(())
    }
}
