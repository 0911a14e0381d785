//! WGSL through naga, and what naga leaves undone around it.

mod layout;
mod lets;
mod overrides;
mod parse;
mod pointers;
mod push_constants;
mod rebuild;
mod resolve;
mod returns;
mod tables;
mod translate;
mod validation;
mod values;
mod write;
mod zeroing;

use std::collections::HashMap;

use pyo3::prelude::*;

use crate::isolation::isolated;
use crate::{depth, words};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<WgslModule>()?;
    module.add_function(wrap_pyfunction!(check_depth, module)?)?;
    module.add_function(wrap_pyfunction!(parse_wgsl, module)?)?;
    module.add_function(wrap_pyfunction!(wgsl_constant, module)?)?;
    module.add_function(wrap_pyfunction!(translate_spirv, module)?)
}

#[pyfunction]
fn check_depth(text: &str) -> PyResult<()> {
    Ok(depth::check(text)?)
}

#[pyfunction]
fn parse_wgsl(py: Python<'_>, text: &str) -> PyResult<WgslModule> {
    let module = isolated(py, text.len(), || parse::parse(text))?;
    Ok(WgslModule { module, text: text.to_owned() })
}

#[pyfunction]
fn wgsl_constant(py: Python<'_>, text: &str, name: &str) -> PyResult<Option<values::Numbers>> {
    isolated(py, text.len(), || Ok(values::constant(&parse::read(text)?, name)))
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

    fn overrides(&self) -> Vec<String> {
        self.module.overrides.iter().filter_map(|(_, constant)| constant.name.clone()).collect()
    }

    fn structs(&self) -> PyResult<Vec<(String, Vec<values::Member>)>> {
        Ok(values::structs(&self.module)?)
    }

    fn to_spirv(
        &self,
        py: Python<'_>,
        entry: &str,
        values: HashMap<String, f64>,
        files: Vec<String>,
        lines: Vec<(u32, u32)>,
    ) -> PyResult<(Vec<u8>, Vec<resolve::Override>)> {
        isolated(py, self.text.len(), || {
            let (mut module, overrides) = resolve::resolve(&self.module, entry, &values)?;
            let words = write::write(&mut module, &self.text, &files, &lines)?;
            Ok((words::to_bytes(&words), overrides))
        })
    }

    fn translate(
        &self,
        py: Python<'_>,
        entry: &str,
        values: HashMap<String, f64>,
    ) -> PyResult<String> {
        isolated(py, self.text.len(), || {
            let (mut module, _) = resolve::resolve(&self.module, entry, &values)?;
            translate::write(&mut module)
        })
    }
}

#[pyfunction]
fn translate_spirv(py: Python<'_>, data: &[u8], entry: &str) -> PyResult<String> {
    isolated(py, data.len(), || {
        let (mut module, _) = resolve::resolve(&translate::read(data)?, entry, &HashMap::new())?;
        translate::write(&mut module)
    })
}
