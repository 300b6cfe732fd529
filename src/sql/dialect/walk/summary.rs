//! SUMMARIZE, as one grouping of the whole input whose figures are then dealt out to a row for each column.

use datafusion::{
    arrow::{
        array::RecordBatch,
        datatypes::{DataType, Field},
    },
    sql::sqlparser::ast::{
        Array, Expr, FunctionArg, FunctionArgExpr, Query, TableFactor, TableWithJoins,
    },
};

use crate::{
    sql::{
        dialect::parse::{
            forms::SUMMARY_OF,
            nodes::{column, derived, text},
            templates::{expression, select_from},
        },
        text::diagnose::Fault,
    },
    tables::schema::column::type_name,
};

/// Runs a select while its statement is planned.
pub type Ask<'a> = &'a mut dyn FnMut(Box<Query>) -> Result<RecordBatch, Fault>;

const HEADINGS: [&str; 12] = [
    "column_name",
    "column_type",
    "min",
    "max",
    "approx_unique",
    "avg",
    "std",
    "q25",
    "q50",
    "q75",
    "count",
    "null_percentage",
];

/// The select that a relation stands for, if it is a summary.
pub fn select(relation: &TableFactor, ask: Ask) -> Result<Option<Box<Query>>, Fault> {
    let TableFactor::Table {
        name,
        args: Some(given),
        ..
    } = relation
    else {
        return Ok(None);
    };
    let input = match &given.args[..] {
        [FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Subquery(input)))]
            if name.0[0]
                .as_ident()
                .is_some_and(|name| name.value == SUMMARY_OF) =>
        {
            input
        }
        _ => return Ok(None),
    };
    let from = [TableWithJoins {
        relation: derived(input.clone(), None),
        joins: Vec::new(),
    }];
    let schema = ask(select_from("select * limit 0", &[], &from))?.schema();
    let columns: Vec<_> = schema.fields().iter().map(|field| figures(field)).collect();
    let lists: Vec<_> = (0..HEADINGS.len())
        .map(|place| {
            Expr::Array(Array {
                elem: columns
                    .iter()
                    .map(|figures| figures[place].clone())
                    .collect(),
                named: false,
            })
        })
        .collect();
    let items: Vec<_> = (1..)
        .zip(HEADINGS)
        .map(|(place, name)| format!("unnest(${place}) as \"{name}\""))
        .collect();
    Ok(Some(select_from(
        &format!("select {}", items.join(", ")),
        &Vec::from_iter(&lists),
        &from,
    )))
}

fn figures(field: &Field) -> [Expr; HEADINGS.len()] {
    let kind = field.data_type();
    let is_binary = matches!(
        kind,
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView
    );
    let value = match kind {
        DataType::Null => "cast($1 as text)",
        _ if is_binary => "encode($1, 'hex')",
        _ => "$1",
    };
    let value = expression(value, &[&column(field.name())]);
    let counted = if kind.is_integer() || kind.is_string() {
        "$1"
    } else {
        "cast($1 as text)"
    };
    let of_numbers = |figure: String| {
        format!(
            "cast({} as text)",
            if kind.is_numeric() { &figure } else { "null" }
        )
    };
    let quantile = |fraction| {
        let quantile = format!("approx_percentile_cont(cast($1 as double), {fraction})");
        of_numbers(if kind.is_integer() {
            format!("cast(round({quantile}) as decimal(38, 0))")
        } else {
            quantile
        })
    };
    let templates: [String; HEADINGS.len()] = [
        "$2".into(),
        "$3".into(),
        "cast(min($1) as text)".into(),
        "cast(max($1) as text)".into(),
        format!("least(approx_distinct({counted}), count($1))"),
        of_numbers("avg(cast($1 as double))".into()),
        of_numbers("stddev(cast($1 as double))".into()),
        quantile(0.25),
        quantile(0.5),
        quantile(0.75),
        "count(*)".into(),
        "round(percent(count(*) - count($1), count(*)), 2)".into(),
    ];
    templates.map(|template| {
        expression(
            &template,
            &[&value, &text(field.name()), &text(&type_name(kind))],
        )
    })
}
