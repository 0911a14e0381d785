//! SPIR-V as a list of words.

use std::collections::HashMap;

pub const HEADER_WORDS: usize = 5;
pub const BOUND: usize = 3;
pub const OP_STRING: u32 = 7;

/// Replace the text of each `OpString` that is a key of `names`.
pub fn rename_strings(words: &[u32], names: &HashMap<String, String>) -> Vec<u32> {
    let names: HashMap<_, _> = names.iter().map(|(old, new)| (literal(old), new)).collect();
    let mut output = words[..HEADER_WORDS].to_vec();
    for (opcode, instruction) in instructions(words) {
        match (opcode == OP_STRING).then(|| names.get(&instruction[2..])).flatten() {
            Some(name) => push_string(&mut output, instruction[1], name),
            None => output.extend(instruction),
        }
    }
    output
}

pub fn to_bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

pub fn instructions(words: &[u32]) -> impl Iterator<Item = (u32, &[u32])> {
    let mut rest = &words[HEADER_WORDS..];
    std::iter::from_fn(move || {
        let first = *rest.first()?;
        let instruction;
        (instruction, rest) = rest.split_at((first as usize >> 16).max(1));
        Some((first & 0xffff, instruction))
    })
}

pub fn push(output: &mut Vec<u32>, opcode: u32, operands: &[u32]) {
    output.push(((operands.len() as u32 + 1) << 16) | opcode);
    output.extend(operands);
}

pub fn push_string(output: &mut Vec<u32>, id: u32, text: &str) {
    push(output, OP_STRING, &[vec![id], literal(text)].concat());
}

fn literal(text: &str) -> Vec<u32> {
    let mut words = vec![0; text.len() / 4 + 1];
    for (at, byte) in text.bytes().enumerate() {
        words[at / 4] |= u32::from(byte) << (at % 4 * 8);
    }
    words
}
