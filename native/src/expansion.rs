//! Bounds how far GLSL's macros can expand, since glslang can't be stopped once it has begun.
//!
//! The bound is from above: every definition of a name counts, whichever `#if` it is under.

use std::collections::HashMap;

const MAX_TOKENS: f64 = 8e6;
const MAX_NESTING: usize = 1024;
const MAX_CONDITION: usize = 10_000;

/// A logical line's words and signs, and where it starts.
struct Line {
    file: usize,
    number: usize,
    tokens: Vec<u32>,
}

struct Definition {
    parameters: Vec<u32>,
    body: Vec<u32>,
}

/// A macro makes at most `tokens` tokens, and `copies` copies of its arguments.
#[derive(Clone, Copy)]
struct Growth {
    tokens: f64,
    copies: f64,
}

impl Growth {
    fn max(self, other: Self) -> Self {
        Self { tokens: self.tokens.max(other.tokens), copies: self.copies.max(other.copies) }
    }
}

const PLAIN: Growth = Growth { tokens: 1.0, copies: 1.0 };
/// Tokens are numbered; those of one ASCII sign by its code, and these words next.
const WORDS: [&str; 4] = ["define", "if", "elif", "line"];
const DEFINE: u32 = 128;
const IF: u32 = 129;
const ELIF: u32 = 130;
const LINE: u32 = 131;
const HASH: u32 = b'#' as u32;
const OPEN: u32 = b'(' as u32;
const CLOSE: u32 = b')' as u32;
const SEMICOLON: u32 = b';' as u32;

/// The files of one compile.
#[derive(Default)]
pub struct Guard {
    numbers: HashMap<Vec<u8>, u32>,
    files: Vec<String>,
    code: Vec<Line>,
    macros: HashMap<u32, Vec<Definition>>,
    /// The macros' names, in the order of their first definitions.
    names: Vec<(u32, Vec<u8>)>,
    /// For a name pasted from parameters and other words: how it starts and how it ends.
    pastes: HashMap<u32, (Vec<u8>, Vec<u8>)>,
}

impl Guard {
    pub fn new() -> Self {
        let numbers = WORDS.iter().map(|word| word.as_bytes().to_vec()).zip(DEFINE..).collect();
        Self { numbers, ..Self::default() }
    }

    /// Take in one more file. The error is a line in the form of glslang's log.
    pub fn add(&mut self, label: &str, text: &str) -> Result<(), String> {
        if self.files.iter().any(|file| file == label) {
            return Ok(());
        }
        self.files.push(label.to_owned());
        let mut unchecked = self.code.len();
        if self.scan(text) {
            unchecked = 0;
        }
        let mut known = HashMap::new();
        let (mut total, mut open) = (0.0, vec![1.0]);
        for line in &self.code[unchecked..] {
            let growth = self.measure(&line.tokens, &[], &mut open, &mut known, 0);
            total += growth.map_or(0.0, |growth| growth.tokens);
            let problem = if growth.is_none() {
                format!("brackets or macros are nested deeper than the limit of {MAX_NESTING}")
            } else if total > MAX_TOKENS {
                format!("macros expand to more than the limit of {MAX_TOKENS} tokens")
            } else if line.tokens[0] == HASH
                && growth.is_some_and(|g| g.tokens > MAX_CONDITION as f64)
            {
                format!("the condition is longer than the limit of {MAX_CONDITION} tokens")
            } else {
                continue;
            };
            return Err(format!("ERROR: {}:{}: {problem}", self.files[line.file], line.number));
        }
        Ok(())
    }

    /// `open` has the copies made of a token at each open bracket. None if nested too deep.
    fn measure(
        &self,
        tokens: &[u32],
        parameters: &[u32],
        open: &mut Vec<f64>,
        known: &mut HashMap<u32, Growth>,
        depth: usize,
    ) -> Option<Growth> {
        let (mut size, mut copies) = (0.0, vec![0.0; parameters.len()]);
        let mut previous = PLAIN;
        for &token in tokens {
            let factor = *open.last()?;
            match token {
                OPEN if open.len() > MAX_NESTING => return None,
                OPEN => open.push(factor * previous.copies),
                CLOSE if open.len() > 1 => open.truncate(open.len() - 1),
                // Branches of an #if may each open a bracket that is closed once.
                SEMICOLON if factor == 1.0 => open.truncate(1),
                _ => {}
            }
            previous = PLAIN;
            match parameters.iter().position(|&parameter| parameter == token) {
                Some(at) => copies[at] += factor,
                None if token >= DEFINE => previous = self.growth(token, known, depth)?,
                None => {}
            }
            size += factor * previous.tokens;
        }
        Some(Growth { tokens: size, copies: copies.into_iter().fold(1.0, f64::max) })
    }

    fn growth(&self, name: u32, known: &mut HashMap<u32, Growth>, depth: usize) -> Option<Growth> {
        let (definitions, paste) = (self.macros.get(&name), self.pastes.get(&name));
        if definitions.is_none() && paste.is_none() {
            return Some(PLAIN);
        }
        if let Some(&growth) = known.get(&name) {
            return Some(growth);
        }
        if depth > MAX_NESTING {
            return None;
        }
        known.insert(name, PLAIN); // a macro doesn't expand within itself
        let mut most = PLAIN;
        for Definition { parameters, body } in definitions.into_iter().flatten() {
            most = most.max(self.measure(body, parameters, &mut vec![1.0], known, depth + 1)?);
        }
        if let Some((start, end)) = paste {
            for (other, text) in &self.names {
                if text.starts_with(start) && text.ends_with(end) {
                    most = most.max(self.growth(*other, known, depth + 1)?);
                }
            }
        }
        known.insert(name, most);
        Some(most)
    }

    /// Sort a file's lines into macros and code. Returns whether any macro of it has a body.
    fn scan(&mut self, text: &str) -> bool {
        let mut line = Line { file: self.files.len() - 1, number: 1, tokens: Vec::new() };
        let (mut number, mut defines, mut has_parameters) = (1, false, false);
        let mut words: Vec<&[u8]> = Vec::new();
        let mut rest = text.as_bytes();
        while !rest.is_empty() {
            let token;
            (token, rest) = rest.split_at(token_length(rest));
            number += token.iter().filter(|&&byte| byte == b'\n').count();
            if !matches!(token, [b' ' | b'\t' | b'\n'] | [b'/', _, ..] | [b'\\', b'\n']) {
                line.tokens.push(self.number(token));
                words.push(token);
                if words.len() == 3 {
                    has_parameters = rest.starts_with(b"(");
                }
            }
            if token != b"\n" && !rest.is_empty() {
                continue;
            }
            let mut file = line.file;
            match line.tokens[..] {
                [HASH, DEFINE, name, ref tail @ ..] => {
                    let end = tail.iter().position(|&t| t == CLOSE).filter(|_| has_parameters);
                    let (listed, body) = tail.split_at(end.map_or(0, |end| end + 1));
                    let parameters: Vec<_> =
                        listed.iter().copied().filter(|&t| t >= DEFINE).collect();
                    defines |= !body.is_empty();
                    let body = self.with_pastes(body, &words[3 + listed.len()..], &parameters);
                    if !self.macros.contains_key(&name) {
                        self.names.push((name, words[2].to_vec()));
                    }
                    self.macros.entry(name).or_default().push(Definition { parameters, body });
                }
                [HASH, LINE, _, _] if words[2] == b"1" => {
                    self.files.push(String::from_utf8_lossy(words[3]).replace('"', ""));
                    (file, number) = (self.files.len() - 1, 1);
                }
                [HASH, IF | ELIF, ..] => self.code.push(line),
                [] | [HASH, ..] => {}
                _ => self.code.push(line),
            }
            line = Line { file, number, tokens: Vec::new() };
            words.clear();
        }
        defines
    }

    /// `body`, with one more token after each `a ## b ## c`, which stands for the word made.
    fn with_pastes(&mut self, body: &[u32], words: &[&[u8]], parameters: &[u32]) -> Vec<u32> {
        let (mut output, mut at) = (Vec::new(), 0);
        while at < body.len() {
            let first = at;
            while matches!(body[at + 1..], [HASH, HASH, _, ..]) {
                at += 3;
            }
            output.extend(&body[first..=at]);
            if at > first {
                let piece = |i: usize| if parameters.contains(&body[i]) { b"*" } else { words[i] };
                let text = (first..=at).step_by(3).map(piece).collect::<Vec<_>>().concat();
                let number = self.number(&text);
                if let [start, .., end] = text.split(|&byte| byte == b'*').collect::<Vec<_>>()[..] {
                    // A word made of parameters alone could be any macro: too loose a bound.
                    if !(start.is_empty() && end.is_empty()) {
                        self.pastes.insert(number, (start.to_vec(), end.to_vec()));
                    }
                }
                output.push(number);
            }
            at += 1;
        }
        output
    }

    fn number(&mut self, token: &[u8]) -> u32 {
        match (token, self.numbers.get(token)) {
            (&[sign], _) if sign.is_ascii_punctuation() && sign != b'_' => sign.into(),
            (_, Some(&number)) => number,
            _ => {
                let number = DEFINE + self.numbers.len() as u32;
                self.numbers.insert(token.to_vec(), number);
                number
            }
        }
    }
}

/// The length of the word, comment, string, line continuation or single sign that starts `text`.
fn token_length(text: &[u8]) -> usize {
    let until = |from: usize, stop: fn(&u8) -> bool| {
        text[from..].iter().position(stop).map_or(text.len(), |at| from + at)
    };
    match text {
        [b'/', b'/', ..] => until(2, |&byte| byte == b'\n'),
        [b'/', b'*', rest @ ..] => {
            rest.windows(2).position(|w| w == b"*/").map_or(text.len(), |at| at + 4)
        }
        [b'\\', b'\n', ..] => 2,
        [b'"', ..] => {
            let end = until(1, |&byte| byte == b'"' || byte == b'\n');
            end + usize::from(text.get(end) == Some(&b'"'))
        }
        _ => until(0, |&byte| !byte.is_ascii_alphanumeric() && byte != b'_').max(1),
    }
}
