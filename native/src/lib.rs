//! `scry._native`: glslang, naga, SPIRV-Cross and the SPIR-V validator behind a few functions.
//!
//! `direct` is apart from the rest: the backends call their drivers through it.
//!
//! Every other call runs without the GIL, on a thread whose stack fits the input, and a panic becomes
//! an exception. `scry/_native.pyi` describes the interface.

mod cross;
mod depth;
mod direct;
mod expansion;
mod failure;
mod glsl;
mod isolation;
mod validate;
mod wgsl;
mod words;

use std::collections::HashMap;

use pyo3::prelude::*;

use crate::failure::Error;
use crate::isolation::isolated;

#[pyfunction]
fn preprocess_glsl(py: Python<'_>, text: &str, minor: u8, include: Py<PyAny>) -> PyResult<String> {
    let mut raised = None;
    let output = isolated(py, text.len(), || {
        glsl::preprocess(text, minor, &mut |name, system, depth| {
            Python::attach(|py| {
                let found = include.bind(py).call1((name, system, depth));
                found.and_then(|found| found.extract()).unwrap_or_else(|error| {
                    raised.get_or_insert(error);
                    None
                })
            })
        })
    });
    raised.map_or(output, Err)
}

#[pyfunction]
fn compile_glsl(
    py: Python<'_>,
    text: &str,
    minor: u8,
    main: &str,
    names: HashMap<String, String>,
) -> PyResult<Vec<u8>> {
    isolated(py, text.len(), || {
        depth::check(text)?;
        let words = glsl::compile(text, minor, main)?;
        Ok(words::to_bytes(&words::rename_strings(&words, &names)))
    })
}

#[pyfunction]
fn validate_spirv(py: Python<'_>, data: &[u8]) -> PyResult<()> {
    isolated(py, data.len(), || validate::check(data))
}

#[pyfunction]
fn cross_compile(
    py: Python<'_>,
    data: &[u8],
    target: &str,
    places: Vec<cross::Place>,
    spare: u32,
) -> PyResult<String> {
    isolated(py, data.len(), || cross::write(data, target, &places, spare))
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    // `isolated` reports a panic as an exception, so it needn't reach stderr as well.
    std::panic::set_hook(Box::new(|_| {}));
    glsl::initialize();
    module.add("Error", module.py().get_type::<Error>())?;
    module.add_function(wrap_pyfunction!(preprocess_glsl, module)?)?;
    module.add_function(wrap_pyfunction!(compile_glsl, module)?)?;
    module.add_function(wrap_pyfunction!(validate_spirv, module)?)?;
    module.add_function(wrap_pyfunction!(cross_compile, module)?)?;
    module.add_function(wrap_pyfunction!(direct::c_function, module)?)?;
    wgsl::register(module)
}
