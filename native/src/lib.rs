//! `scry._native`: glslang, naga and the SPIR-V validator behind a few functions that only translate.
//!
//! Every call runs without the GIL, on a thread whose stack fits the input, and a panic becomes an
//! exception. `scry/_native.pyi` describes the interface.

mod depth;
mod expansion;
mod glsl;
mod layout;
mod spirv;
mod translate;
mod validate;
mod wgsl;
mod zeroing;

use std::collections::HashMap;

use pyo3::{create_exception, exceptions::PyException, prelude::*};

create_exception!(_native, Error, PyException, "A compiler refused its input.");

/// Why a translation failed, and the byte of its input at fault, where known.
pub struct Failure {
    message: String,
    offset: Option<usize>,
}

impl Failure {
    fn new(message: impl Into<String>, offset: Option<usize>) -> Self {
        Self { message: message.into(), offset }
    }

    /// An error followed by its causes.
    fn of(error: impl std::error::Error) -> Self {
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        Self::new(causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}")), None)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        Error::new_err((failure.message, failure.offset))
    }
}

/// Both compilers recurse on their input. The base covers what `depth::check` lets through, and the
/// rest covers chains of declarations. Untouched stack costs no memory.
const STACK_BASE: usize = 64 << 20;
const STACK_PER_BYTE: usize = 256;

fn isolated<T: Send>(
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
        Ok(spirv::to_bytes(&spirv::rename_strings(&words, &names)))
    })
}

#[pyfunction]
fn parse_wgsl(py: Python<'_>, text: &str) -> PyResult<WgslModule> {
    let module = isolated(py, text.len(), || wgsl::parse(text))?;
    Ok(WgslModule { module, text: text.to_owned() })
}

#[pyclass(frozen)]
struct WgslModule {
    module: naga::Module,
    text: String,
}

#[pymethods]
impl WgslModule {
    fn entry_points(&self) -> Vec<(String, String)> {
        let entries = self.module.entry_points.iter();
        entries.map(|e| (e.name.clone(), format!("{:?}", e.stage).to_lowercase())).collect()
    }

    fn to_spirv(
        &self,
        py: Python<'_>,
        entry: &str,
        values: HashMap<String, f64>,
        files: Vec<String>,
        lines: Vec<(u32, u32)>,
    ) -> PyResult<(Vec<u8>, Vec<wgsl::Override>)> {
        isolated(py, self.text.len(), || {
            let (mut module, info, overrides) = wgsl::resolve(&self.module, entry, &values)?;
            let words = spirv::write(&mut module, info, &self.text, &files, &lines)?;
            Ok((spirv::to_bytes(&words), overrides))
        })
    }

    fn translate(
        &self,
        py: Python<'_>,
        entry: &str,
        values: HashMap<String, f64>,
        target: &str,
    ) -> PyResult<String> {
        isolated(py, self.text.len(), || {
            let (module, info, _) = wgsl::resolve(&self.module, entry, &values)?;
            translate::write(&module, &info, target)
        })
    }
}

#[pyfunction]
fn translate_spirv(py: Python<'_>, data: &[u8], entry: &str, target: &str) -> PyResult<String> {
    isolated(py, data.len(), || {
        let (module, info, _) = wgsl::resolve(&translate::read(data)?, entry, &HashMap::new())?;
        translate::write(&module, &info, target)
    })
}

#[pyfunction]
fn validate_spirv(py: Python<'_>, data: &[u8]) -> PyResult<()> {
    isolated(py, data.len(), || validate::check(data))
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    // `isolated` reports a panic as an exception, so it needn't reach stderr as well.
    std::panic::set_hook(Box::new(|_| {}));
    glsl::initialize();
    module.add("Error", module.py().get_type::<Error>())?;
    module.add_class::<WgslModule>()?;
    module.add_function(wrap_pyfunction!(preprocess_glsl, module)?)?;
    module.add_function(wrap_pyfunction!(compile_glsl, module)?)?;
    module.add_function(wrap_pyfunction!(validate_spirv, module)?)?;
    module.add_function(wrap_pyfunction!(parse_wgsl, module)?)?;
    module.add_function(wrap_pyfunction!(translate_spirv, module)?)
}
