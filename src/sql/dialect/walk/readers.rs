//! `read_csv` and `read_parquet` after FROM.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, Spanned, Value,
};

use crate::sql::{
    dialect::{expressions::syntax::normalized, parse::nodes::as_text},
    files::open::{FileFormat, FileTable},
    text::diagnose::Fault,
};

/// The files that a call reads, or `None` if the function reads none.
pub fn files_of(function: &str, given: &[FunctionArg]) -> Option<Result<Vec<FileTable>, Fault>> {
    let format = match function {
        "read_csv" | "read_csv_auto" => FileFormat::Delimited {
            delimiter: None,
            has_header: true,
        },
        "read_parquet" | "parquet_scan" => FileFormat::Parquet,
        _ => return None,
    };
    Some(read_arguments(function, given, format))
}

fn read_arguments(
    function: &str,
    given: &[FunctionArg],
    mut format: FileFormat,
) -> Result<Vec<FileTable>, Fault> {
    let usage = || {
        Fault::new(format!(
            "{function} takes a path in single quotes, or a list of those"
        ))
    };
    let paths = match given.first() {
        Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Array(list))))
            if !list.elem.is_empty() =>
        {
            &list.elem[..]
        }
        Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(path))) => std::slice::from_ref(path),
        _ => return Err(usage()),
    };
    for option in &given[1..] {
        if named(option)
            .and_then(|(name, value)| set(&mut format, &name, value))
            .is_none()
        {
            let known = match format {
                FileFormat::Delimited { .. } => "it takes delim = ';' and header = false",
                FileFormat::Parquet => "it takes only paths",
            };
            return Err(Fault::at(
                option.span(),
                format!("{function} cannot take {option}; {known}"),
            ));
        }
    }
    let file = |path| {
        Ok(FileTable {
            path: as_text(path).ok_or_else(usage)?.into(),
            format: Some(format),
        })
    };
    paths.iter().map(file).collect()
}

fn named(option: &FunctionArg) -> Option<(String, &Expr)> {
    match option {
        FunctionArg::Named {
            name,
            arg: FunctionArgExpr::Expr(value),
            ..
        } => Some((normalized(name), value)),
        FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::BinaryOp {
            left,
            op: BinaryOperator::Eq,
            right,
        })) if let Expr::Identifier(name) = &**left => Some((normalized(name), right)),
        _ => None,
    }
}

fn set(format: &mut FileFormat, option: &str, value: &Expr) -> Option<()> {
    let FileFormat::Delimited {
        delimiter,
        has_header,
    } = format
    else {
        return None;
    };
    match (option, value) {
        ("header", Expr::Value(literal)) if let Value::Boolean(flag) = literal.value => {
            *has_header = flag
        }
        ("delim" | "sep" | "delimiter", _) => {
            *delimiter = Some(match as_text(value)?.as_bytes() {
                br"\t" => b'\t',
                &[byte] => byte,
                _ => return None,
            })
        }
        _ => return None,
    }
    Some(())
}
