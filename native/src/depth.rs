//! Refuses text that would overflow a compiler's stack, which no handler could survive.

use crate::failure::Failure;

const MAX_BRACKETS: usize = 256;
const MAX_CHAIN: usize = 10_000;

/// One open bracket. Each operator or `else` in a row adds a level to the syntax tree.
#[derive(Default)]
struct Level {
    /// Its commas separate arguments or elements. Elsewhere GLSL's comma is an operator.
    is_list: bool,
    operators: usize,
    elses: usize,
    /// The deepest bracket closed within the current expression.
    inner: usize,
    /// The deepest expression finished so far.
    deepest: usize,
}

impl Level {
    fn depth(&self) -> usize {
        self.operators + self.elses + self.inner
    }

    fn end_expression(&mut self) {
        self.deepest = self.deepest.max(self.depth());
        (self.operators, self.inner) = (0, 0);
    }
}

fn opens_list(before: &str, bracket: u8) -> bool {
    let word = before.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
    let is_name = !matches!(word, "" | "if" | "else" | "for" | "while" | "switch" | "return");
    match bracket {
        b'(' => is_name || before.ends_with([']', '>']),
        _ => before.ends_with('='),
    }
}

/// Check preprocessed GLSL or WGSL, which has no comments.
pub fn check(text: &str) -> Result<(), Failure> {
    let bytes = text.as_bytes();
    let mut outer: Vec<Level> = Vec::new();
    let mut level = Level::default();
    let mut in_string = false;
    for (at, &byte) in bytes.iter().enumerate() {
        match byte {
            b'\n' => in_string = false,
            b'"' if at == 0 || bytes[at - 1] != b'\\' => in_string = !in_string,
            _ if in_string => {}
            b'(' | b'[' | b'{' => {
                let is_list =
                    opens_list(text[..at].trim_end(), byte) || byte == b'{' && level.is_list;
                outer.push(std::mem::replace(&mut level, Level { is_list, ..Level::default() }));
            }
            b')' | b']' | b'}' => {
                level.end_expression();
                let depth = level.deepest + 1;
                level = outer.pop().unwrap_or_default();
                level.inner = level.inner.max(depth);
                level.operators += usize::from(byte == b']');
            }
            b',' if level.is_list => level.end_expression(),
            b'.' if bytes.get(at + 1).is_some_and(u8::is_ascii_digit) => {}
            b'+' | b'-' | b'*' | b'/' | b'%' | b'&' | b'|' | b'^' | b'<' | b'>' | b'=' | b'!'
            | b'~' | b'?' | b'.' | b',' => level.operators += 1,
            _ => {}
        }
        if matches!(byte, b';' | b'}') && !in_string {
            level.end_expression();
            let chained = text[at + 1..].trim_start().starts_with("else");
            level.elses = if chained { level.elses + 1 } else { 0 };
        }
        let problem = if outer.len() > MAX_BRACKETS {
            format!("brackets are nested deeper than the limit of {MAX_BRACKETS}")
        } else if level.depth() > MAX_CHAIN {
            format!("operators or `else if`s are chained deeper than the limit of {MAX_CHAIN}")
        } else {
            continue;
        };
        return Err(Failure::new(format!("{problem}; split this into statements"), Some(at)));
    }
    Ok(())
}
