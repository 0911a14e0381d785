//! How a refusal reaches Python.

use pyo3::{create_exception, exceptions::PyException, prelude::*};

create_exception!(_native, Error, PyException, "A compiler refused its input.");

/// Why a translation failed, and the byte of its input at fault, where known.
#[derive(Clone)]
pub struct Failure {
    pub message: String,
    pub offset: Option<usize>,
}

impl Failure {
    pub fn new(message: impl Into<String>, offset: Option<usize>) -> Self {
        Self { message: message.into(), offset }
    }

    pub fn at(message: impl Into<String>, span: naga::Span) -> Self {
        Self::new(message, span.to_range().map(|range| range.start))
    }

    /// An error followed by its causes.
    pub fn of(error: impl std::error::Error) -> Self {
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        Self::new(causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}")), None)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        Error::new_err((failure.message, failure.offset))
    }
}
