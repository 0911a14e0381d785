//! SPIR-V output, with debug information that names the user's own files and lines.

use naga::back::spv;
use naga::{Block, Module, Span};

use super::rebuild::blocks;
use super::{layout, push_constants, validation, zeroing};
use crate::failure::Failure;
use crate::words::{instructions, push_string, BOUND, HEADER_WORDS};

const OP_SOURCE_CONTINUED: u32 = 2;
const OP_SOURCE: u32 = 3;
const OP_LINE: u32 = 8;

/// Write a resolved module. `lines` has, for each line of `text`, an index into `files` and a line.
pub fn write(
    module: &mut Module,
    text: &str,
    files: &[String],
    lines: &[(u32, u32)],
) -> Result<Vec<u32>, Failure> {
    zeroing::insert(module);
    let info = validation::reveal(module, validation::ANY_LAYOUT)?;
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
            OP_SOURCE_CONTINUED => {}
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
    layout::plain_workgroup_types(&push_constants::mend(&output, module))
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
        blocks(statement).into_iter().for_each(|child| number_lines(child, ends, line));
    }
}
