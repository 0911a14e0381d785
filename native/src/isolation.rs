//! Runs a compiler without the GIL, on a thread whose stack fits the input.

use pyo3::prelude::*;

use crate::failure::Failure;

/// Both compilers recurse on their input. The base covers what `depth::check` lets through, and the
/// rest covers chains of declarations. Untouched stack costs no memory.
const STACK_BASE: usize = 64 << 20;
const STACK_PER_BYTE: usize = 256;

/// A panic becomes an exception.
pub fn isolated<T: Send>(
    py: Python<'_>,
    input_size: usize,
    work: impl FnOnce() -> Result<T, Failure> + Send,
) -> PyResult<T> {
    let builder = std::thread::Builder::new().stack_size(STACK_BASE + STACK_PER_BYTE * input_size);
    let outcome = py.detach(|| {
        std::thread::scope(|scope| {
            let thread = builder.spawn_scoped(scope, work).map_err(|error| {
                Failure::new(format!("the compiler's thread could not start: {error}"), None)
            })?;
            thread.join().unwrap_or_else(|panic| {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("panic");
                Err(Failure::new(format!("the compiler failed internally: {text}"), None))
            })
        })
    });
    Ok(outcome?)
}
