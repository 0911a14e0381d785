//! Calls of a driver's C functions, at a tenth of the cost of `ctypes`.
//!
//! A dispatch is up to five such calls, and through `ctypes` they were half of its time. Every
//! argument goes as one machine word, which suits integers and pointers on all 64-bit systems.

use std::mem::transmute;
use std::ptr::null_mut;

use pyo3::ffi::{self, PyMethodDef, PyMethodDefPointer, PyObject, Py_ssize_t};
use pyo3::prelude::*;

const MOST: usize = 10;
const _: () = assert!(size_of::<usize>() == 8);

type Word = u64;
// A C function ignores the arguments that it doesn't take, since its caller puts them away again.
type Driver =
    unsafe extern "C" fn(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word) -> i32;

/// The function at `address`, as a Python built-in, which the interpreter calls most cheaply.
#[pyfunction]
pub fn c_function(py: Python<'_>, address: usize, hold_gil: bool) -> PyResult<Bound<'_, PyAny>> {
    static mut HOLDING: PyMethodDef = definition(call::<true>);
    static mut RELEASING: PyMethodDef = definition(call::<false>);
    let definition = if hold_gil { &raw mut HOLDING } else { &raw mut RELEASING };
    let address = address.into_pyobject(py)?;
    // SAFETY: the definitions live for ever, and Python only reads them.
    unsafe {
        let function = ffi::PyCFunction_NewEx(definition, address.as_ptr(), null_mut());
        Bound::from_owned_ptr_or_err(py, function)
    }
}

const fn definition(function: ffi::PyCFunctionFast) -> PyMethodDef {
    PyMethodDef {
        ml_name: c"c_function".as_ptr(),
        ml_meth: PyMethodDefPointer { PyCFunctionFast: function },
        ml_flags: ffi::METH_FASTCALL,
        ml_doc: std::ptr::null(),
    }
}

unsafe extern "C" fn call<const HOLD_GIL: bool>(
    address: *mut PyObject,
    arguments: *mut *mut PyObject,
    count: Py_ssize_t,
) -> *mut PyObject {
    let mut w: [Word; MOST] = [0; MOST];
    if count as usize > MOST {
        ffi::PyErr_SetString(ffi::PyExc_TypeError, c"too many arguments".as_ptr());
        return null_mut();
    }
    for (index, word) in w.iter_mut().enumerate().take(count as usize) {
        let argument = *arguments.add(index);
        if ffi::PyBytes_CheckExact(argument) != 0 {
            *word = ffi::PyBytes_AsString(argument) as Word;
        } else if argument != ffi::Py_None() {
            *word = ffi::PyLong_AsUnsignedLongLongMask(argument);
            if *word == Word::MAX && !ffi::PyErr_Occurred().is_null() {
                return null_mut();
            }
        }
    }
    let function = transmute::<Word, Driver>(ffi::PyLong_AsUnsignedLongLongMask(address));
    let thread = if HOLD_GIL { null_mut() } else { ffi::PyEval_SaveThread() };
    let result = function(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9]);
    if !HOLD_GIL {
        ffi::PyEval_RestoreThread(thread);
    }
    ffi::PyLong_FromLong(result.into())
}
