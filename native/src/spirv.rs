//! SPIR-V output, with debug information that names the user's own files and lines.

use std::collections::HashMap;

use naga::back::spv;
use naga::valid::ModuleInfo;
use naga::{Block, Module, Span, Statement};

use crate::{layout, wgsl, zeroing, Failure};

pub const HEADER_WORDS: usize = 5;
pub const BOUND: usize = 3;
const OP_SOURCE_CONTINUED: u32 = 2;
const OP_SOURCE: u32 = 3;
const OP_STRING: u32 = 7;
const OP_LINE: u32 = 8;

/// Write a resolved module. `lines` has, for each line of `text`, an index into `files` and a line.
pub fn write(
    module: &mut Module,
    mut info: ModuleInfo,
    text: &str,
    files: &[String],
    lines: &[(u32, u32)],
) -> Result<Vec<u32>, Failure> {
    if zeroing::insert(module, &info) {
        info = wgsl::validator().validate_resolved_overrides(module).map_err(wgsl::invalid)?;
    }
    // naga rescans the source for each statement's line, which is quadratic. So it gets one blank
    // line instead, and spans whose column is the real line's number.
    let ends: Vec<_> = text.match_indices('\n').map(|(at, _)| at).collect();
    let blank = " ".repeat(ends.len() + 2);
    let entries = module.entry_points.iter_mut().map(|entry| &mut entry.function);
    for function in module.functions.iter_mut().map(|(_, function)| function).chain(entries) {
        number_lines(&mut function.body, &ends, 0);
    }
    let options = spv::Options {
        lang_version: (1, 3),
        flags: spv::WriterFlags::DEBUG | spv::WriterFlags::LABEL_VARYINGS,
        fake_missing_bindings: true,
        // Compute has no such inputs, and many devices lack the capability that this declares.
        use_storage_input_output_16: false,
        zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
        force_loop_bounding: false,
        debug_info: Some(spv::DebugInfo {
            source_code: &blank,
            file_name: "",
            language: spv::SourceLanguage::Unknown,
        }),
        ..Default::default()
    };
    // Without pipeline options the writer keeps the variables that the entry doesn't use.
    let words = spv::write_vec(module, &info, &options, None).map_err(Failure::of)?;

    let first_file = words[BOUND];
    let mut output = words[..HEADER_WORDS].to_vec();
    output[BOUND] += files.len() as u32;
    for (opcode, instruction) in instructions(&words) {
        match opcode {
            OP_STRING | OP_SOURCE_CONTINUED => {}
            OP_SOURCE => {
                (first_file..).zip(files).for_each(|(id, file)| push_string(&mut output, id, file));
            }
            OP_LINE => {
                let (file, line) = lines[instruction[3] as usize - 1];
                output.extend([instruction[0], first_file + file, line, 0]);
            }
            _ => output.extend(instruction),
        }
    }
    layout::plain_workgroup_types(&output)
}

/// Replace each statement's span with its line's index. One that has none inherits `line`.
fn number_lines(block: &mut Block, ends: &[usize], mut line: u32) {
    for (statement, span) in block.span_iter_mut() {
        if let Some(span) = span {
            if let Some(range) = span.to_range() {
                line = ends.partition_point(|&end| end < range.start) as u32;
            }
            *span = Span::new(line, line + 1);
        }
        let children = match statement {
            Statement::Block(body) => vec![body],
            Statement::If { accept, reject, .. } => vec![accept, reject],
            Statement::Loop { body, continuing, .. } => vec![body, continuing],
            Statement::Switch { cases, .. } => cases.iter_mut().map(|c| &mut c.body).collect(),
            _ => Vec::new(),
        };
        children.into_iter().for_each(|child| number_lines(child, ends, line));
    }
}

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

fn push_string(output: &mut Vec<u32>, id: u32, text: &str) {
    push(output, OP_STRING, &[vec![id], literal(text)].concat());
}

fn literal(text: &str) -> Vec<u32> {
    let mut words = vec![0; text.len() / 4 + 1];
    for (at, byte) in text.bytes().enumerate() {
        words[at / 4] |= u32::from(byte) << (at % 4 * 8);
    }
    words
}
