//! Errors on their way into and out of DataFusion.

use datafusion::{arrow::error::ArrowError, error::DataFusionError, parquet::errors::ParquetError};

use super::ErrorKind;
use crate::error::Error;

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        plain(&error)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        plain(&error)
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        plain(&error)
    }
}

/// The innermost cause, without the labels that each layer puts in front of it.
fn plain(error: &(dyn std::error::Error + 'static)) -> Error {
    if let Some(own) = error.downcast_ref::<Error>() {
        return own.clone();
    }
    if let Some(io) = error.downcast_ref::<std::io::Error>() {
        return Error::from_io(io);
    }
    let engine = error.downcast_ref::<DataFusionError>();
    let engine = engine.or_else(|| {
        error
            .downcast_ref::<std::sync::Arc<DataFusionError>>()
            .map(|shared| &**shared)
    });
    match (engine, error.source()) {
        (Some(DataFusionError::ResourcesExhausted(_)), _) => Error::of_kind(
            ErrorKind::Resources,
            "the query needs more memory than its limit; raise --memory-limit, or filter or group more first",
        ),
        (Some(DataFusionError::SQL(syntax, _)), _) => {
            Error::new(syntax.to_string().trim_start_matches("sql parser error: "))
        }
        (_, Some(cause)) => plain(cause),
        (Some(DataFusionError::Internal(message)), None) => Error::new(message),
        (Some(DataFusionError::NotImplemented(what)), None) => {
            Error::new(format!("not supported: {what}"))
        }
        (Some(engine), None) => Error::new(engine.message()),
        (None, None) => match error.downcast_ref::<ArrowError>() {
            Some(ArrowError::DivideByZero) => {
                Error::new("division by zero; use nullif(divisor, 0) or percent(a, b)")
            }
            Some(
                ArrowError::CastError(message)
                | ArrowError::InvalidArgumentError(message)
                | ArrowError::ComputeError(message),
            ) => Error::new(message),
            _ => Error::new(error),
        },
    }
}
