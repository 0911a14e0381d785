//! WGSL text to a naga module.

use naga::Module;

use super::{lets, pointers, returns, tables, validation};
use crate::depth;
use crate::failure::Failure;

/// A valid module, in the disguise of `validation.rs`.
pub fn parse(text: &str) -> Result<Module, Failure> {
    let mut module = read(text)?;
    returns::complete(&mut module);
    pointers::specialize(&mut module)?;
    tables::join(&mut module);
    lets::hide(&mut module)?;
    validation::disguise(&mut module);
    validation::validate(&module)?;
    Ok(module)
}

/// The module as naga's front end gives it, not yet validated.
pub fn read(text: &str) -> Result<Module, Failure> {
    depth::check(text)?;
    naga::front::wgsl::parse_str(text).map_err(|error| {
        let mut message = error.message().to_owned();
        let report = error.emit_to_string(text);
        let notes = report.lines().filter_map(|line| line.trim().strip_prefix("= note: "));
        for detail in error.labels().map(|(_, label)| label).chain(notes) {
            if !message.contains(detail) {
                message = format!("{message}; {detail}");
            }
        }
        let mut spans = error.labels().map(|(span, _)| span);
        Failure::at(message, spans.find(naga::Span::is_defined).unwrap_or_default())
    })
}
