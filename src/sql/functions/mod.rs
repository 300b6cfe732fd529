//! The functions that perf-sql adds to DataFusion's, each with its doc and an example.

mod call_nodes;
mod counted_values;
pub mod integer_sets;
mod lists;
mod names;
pub mod numbers;
mod patterns;
mod percentiles;
mod printf;
mod ranks;
mod sharing;
mod stacks;
pub mod stand_ins;
mod text;
pub mod times;
pub mod value_names;
mod wakeup_chains;

use std::{
    fmt,
    hash::{Hash, Hasher},
    ops::RangeInclusive,
    sync::Arc,
};

use datafusion::{
    arrow::{
        array::{ArrayRef, AsArray, StringViewArray},
        compute::{CastOptions, cast_with_options},
        datatypes::{DataType, Field, FieldRef},
    },
    logical_expr::{
        ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
        TypeSignature, Volatility,
    },
    prelude::SessionContext,
};

use crate::{
    error::{Error, Result},
    tables::catalog::member::Member,
};

#[derive(Clone, Copy)]
pub struct Doc {
    /// The call with its arguments, optional ones in brackets.
    pub usage: &'static str,
    pub text: &'static str,
    pub example: &'static str,
}

impl Doc {
    /// For a function that only our own rewrites call.
    const fn internal(usage: &'static str) -> Self {
        Self {
            usage,
            text: "",
            example: "",
        }
    }

    pub fn name(&self) -> &'static str {
        self.usage.split('(').next().unwrap_or_default()
    }
}

type Evaluate = Arc<dyn Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync>;

#[derive(Clone)]
struct ScalarFunction {
    doc: Doc,
    signature: Signature,
    /// `Null` stands for the type of an argument: the one at `model`, or else the last.
    result: DataType,
    model: Option<usize>,
    body: Evaluate,
}

impl ScalarFunction {
    fn new(
        doc: Doc,
        arguments: RangeInclusive<usize>,
        result: DataType,
        body: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        let signature = Signature::one_of(
            arguments.map(TypeSignature::Any).collect(),
            Volatility::Immutable,
        );
        Self {
            doc,
            signature,
            result,
            model: None,
            body: Arc::new(body),
        }
    }

    fn typed_like(self, argument: usize) -> Self {
        Self {
            model: Some(argument),
            ..self
        }
    }
}

/// An argument as another type. A value that does not fit is an error.
fn argument(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    if array.data_type().is_list() && data_type.is_string() {
        return Err(list_as_text());
    }
    Ok(cast_with_options(
        array,
        data_type,
        &CastOptions {
            safe: false,
            ..CastOptions::default()
        },
    )?)
}

fn texts_of(array: &ArrayRef) -> Result<StringViewArray> {
    Ok(argument(array, &DataType::Utf8View)?
        .as_string_view()
        .clone())
}

pub fn list_as_text() -> Error {
    Error::new(
        "a list stands where text is expected; use fold(list), list[1] or array_has(list, 'name')",
    )
}

fn scalars(members: &Arc<[Member]>) -> impl Iterator<Item = ScalarFunction> {
    numbers::all()
        .into_iter()
        .chain(text::all())
        .chain(lists::all())
        .chain(patterns::all())
        .chain([
            printf::function(),
            value_names::function(),
            wakeup_chains::function(),
        ])
        .chain(stacks::all())
        .chain(times::all())
        .chain(names::all(members))
}

pub fn docs() -> Vec<Doc> {
    let mut docs: Vec<_> = scalars(&Arc::default())
        .map(|function| function.doc)
        .chain([call_nodes::DOC, percentiles::DOC, sharing::DOC])
        .chain(ranks::DOCS)
        .filter(|doc| !is_internal(doc.name()))
        .collect();
    docs.sort_by_key(Doc::name);
    docs
}

/// Whether the function is registered only for rewrites of the syntax tree to call.
pub fn is_internal(name: &str) -> bool {
    ["glob_pattern", "continuous_quantiles", "value_name"].contains(&name)
}

/// Whether the function's answers come from the open recordings.
#[cfg_attr(not(feature = "cluster"), expect(dead_code))]
pub fn reads_recordings(name: &str) -> bool {
    names::all(&Arc::default())
        .iter()
        .any(|function| function.doc.name() == name)
}

pub fn register(context: &SessionContext, members: &Arc<[Member]>) {
    scalars(members).for_each(|function| context.register_udf(ScalarUDF::from(function)));
    context.register_udaf(call_nodes::function());
    context.register_udaf(percentiles::function());
    context.register_udaf(sharing::function());
    ranks::functions()
        .into_iter()
        .for_each(|function| context.register_udaf(function));
}

impl ScalarUDFImpl for ScalarFunction {
    fn name(&self) -> &str {
        self.doc.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(self
            .model
            .map_or(arguments.last(), |model| arguments.get(model))
            .filter(|_| self.result.is_null())
            .unwrap_or(&self.result)
            .clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> datafusion::error::Result<FieldRef> {
        let types: Vec<_> = call
            .arg_fields
            .iter()
            .map(|field| field.data_type().clone())
            .collect();
        // A guard must not change the schema that was promised.
        let is_nullable = self.name() != "as_is"
            || call
                .arg_fields
                .last()
                .is_none_or(|value| value.is_nullable());
        Ok(Arc::new(Field::new(
            self.name(),
            self.return_type(&types)?,
            is_nullable,
        )))
    }

    fn invoke_with_args(
        &self,
        call: ScalarFunctionArgs,
    ) -> datafusion::error::Result<ColumnarValue> {
        let arguments = call
            .args
            .iter()
            .map(|value| value.to_array(call.number_rows))
            .collect::<Result<Vec<_>, _>>()?;
        Ok((self.body)(&arguments)?.into())
    }
}

impl fmt::Debug for ScalarFunction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.doc.usage)
    }
}

impl PartialEq for ScalarFunction {
    fn eq(&self, other: &Self) -> bool {
        self.doc.usage == other.doc.usage
    }
}

impl Eq for ScalarFunction {}

impl Hash for ScalarFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.doc.usage.hash(state);
    }
}
