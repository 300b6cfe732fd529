//! Single values, from Python to parameters and from columns to Python.

use arrow::{
    array::{Array, ArrayRef, AsArray},
    compute::cast,
    datatypes::{DataType, Float64Type, Int64Type, UInt64Type},
};
use pyo3::{IntoPyObjectExt, prelude::*, types::PyDict};

use crate::errors::raised;

#[pyclass(frozen, module = "perf_sql._native")]
pub struct Value(pub perf_sql::Value);

#[pymethods]
impl Value {
    #[staticmethod]
    fn null() -> Self {
        Self(perf_sql::Value::Null)
    }

    #[staticmethod]
    fn spelled(text: String) -> Self {
        Self(perf_sql::Value::Spelled(text))
    }

    #[staticmethod]
    fn text(text: String) -> Self {
        Self(perf_sql::Value::Text(text))
    }

    #[staticmethod]
    fn float(number: f64) -> Self {
        Self(perf_sql::Value::Float(number))
    }

    #[staticmethod]
    fn list(items: Vec<Bound<Self>>) -> Self {
        Self(perf_sql::Value::List(
            items.iter().map(|item| item.get().0.clone()).collect(),
        ))
    }
}

type Objects<'py> = PyResult<Vec<Bound<'py, PyAny>>>;

fn objects<'py>(
    py: Python<'py>,
    values: impl IntoIterator<Item: IntoPyObject<'py>>,
) -> Objects<'py> {
    values
        .into_iter()
        .map(|value| value.into_bound_py_any(py))
        .collect()
}

/// A column of a portable type. Python's times lack nanoseconds, so a duration is a number of those, and a date is text.
pub fn python_values<'py>(py: Python<'py>, column: &ArrayRef) -> Objects<'py> {
    use DataType::*;
    let to = |wanted| cast(column, &wanted).map_err(raised);
    let nested = |items: &mut dyn Iterator<Item = Option<ArrayRef>>| {
        let lists = items.map(|items| items.map(|items| python_values(py, &items)).transpose());
        objects(py, lists.collect::<PyResult<Vec<_>>>()?)
    };
    match column.data_type() {
        Boolean => objects(py, column.as_boolean()),
        UInt64 => objects(py, column.as_primitive::<UInt64Type>()),
        kind if kind.is_integer() => objects(py, to(Int64)?.as_primitive::<Int64Type>()),
        kind if kind.is_floating() => objects(py, to(Float64)?.as_primitive::<Float64Type>()),
        kind if kind.is_binary() => objects(py, to(LargeBinary)?.as_binary::<i64>()),
        Duration(_) => {
            let nanoseconds = to(Duration(arrow::datatypes::TimeUnit::Nanosecond))?;
            python_values(py, &cast(&nanoseconds, &Int64).map_err(raised)?)
        }
        Decimal128(_, scale) => {
            let exact = match scale {
                0 => py.import("builtins")?.getattr("int")?,
                _ => py.import("decimal")?.getattr("Decimal")?,
            };
            let texts = to(Utf8View)?;
            let numbers = texts
                .as_string_view()
                .iter()
                .map(|text| text.map(|text| exact.call1((text,))).transpose());
            objects(py, numbers.collect::<PyResult<Vec<_>>>()?)
        }
        List(_) => nested(&mut column.as_list::<i32>().iter()),
        LargeList(_) => nested(&mut column.as_list::<i64>().iter()),
        Map(..) => nested(
            &mut column
                .as_map()
                .iter()
                .map(|entries| entries.map(|entries| std::sync::Arc::new(entries) as _)),
        ),
        Struct(fields) => {
            let records = Vec::from_iter(
                (0..column.len()).map(|row| column.is_valid(row).then(|| PyDict::new(py))),
            );
            for (field, members) in fields.iter().zip(column.as_struct().columns()) {
                for (record, member) in records.iter().zip(python_values(py, members)?) {
                    record
                        .iter()
                        .try_for_each(|record| record.set_item(field.name(), &member))?;
                }
            }
            objects(py, records)
        }
        _ => objects(py, to(Utf8View)?.as_string_view()),
    }
}
