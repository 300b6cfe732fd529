//! Exact percentiles of integers, from how often each value occurs. `percentile_cont` keeps every row.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{ArrayRef, AsArray, Float64Array, Int64Array},
        datatypes::{DataType, Float64Type, Int64Type, Schema},
    },
    common::ScalarValue,
    error::Result,
    logical_expr::{Accumulator, AggregateUDF, Volatility, create_udaf, function::AccumulatorArgs},
    physical_expr::{PhysicalExpr, utils::collect_columns},
};
use foldhash::HashMap;

use super::{Doc, call_nodes::one_list};
use crate::{error::fail, tables::schema::job::batch};

pub const DOC: Doc = Doc {
    usage: "percentiles(integer, fractions)",
    text: "An aggregate that gives a list with `percentile_cont` of each fraction. It needs memory only for each distinct value.",
    example: "select percentiles(period, [0.5, 0.99]) from samples",
};

pub fn function() -> AggregateUDF {
    let [integers, floats] =
        [DataType::Int64, DataType::Float64].map(|item| DataType::new_list(item, true));
    create_udaf(
        DOC.name(),
        vec![DataType::Int64, floats.clone()],
        Arc::new(floats),
        Volatility::Immutable,
        Arc::new(Occurrences::for_call),
        Arc::new(vec![integers.clone(), integers]),
    )
}

/// The one value of an argument that reads no column.
pub fn constant(argument: &Arc<dyn PhysicalExpr>) -> Result<Option<ArrayRef>> {
    if !collect_columns(argument).is_empty() {
        return Ok(None);
    }
    let no_columns = batch(&Arc::new(Schema::empty()), Vec::new(), 1)?;
    argument.evaluate(&no_columns)?.into_array(1).map(Some)
}

#[derive(Debug)]
struct Occurrences {
    counts: HashMap<i64, i64>,
    fractions: Vec<f64>,
}

impl Occurrences {
    fn for_call(call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if call.is_distinct || !call.order_bys.is_empty() {
            fail!("percentiles takes neither DISTINCT nor ORDER BY; use percentile_cont");
        }
        let lists = constant(&call.exprs[1])?;
        let fractions = lists.and_then(|lists| {
            let list = lists.as_list_opt::<i32>()?.iter().next()??;
            let valid = |fraction: Option<f64>| fraction.filter(|it| (0.0..=1.0).contains(it));
            list.as_primitive_opt::<Float64Type>()?
                .iter()
                .map(valid)
                .collect()
        });
        let Some(fractions) = fractions else {
            fail!("percentiles takes a constant list of fractions from 0 to 1");
        };
        Ok(Box::new(Self {
            counts: HashMap::default(),
            fractions,
        }))
    }
}

impl Accumulator for Occurrences {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for value in values[0].as_primitive::<Int64Type>().iter().flatten() {
            *self.counts.entry(value).or_default() += 1;
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let (values, counts): (Vec<_>, Vec<_>) = self.counts.iter().unzip();
        let [values, counts] =
            [values, counts].map(|numbers: Vec<i64>| one_list(Int64Array::from(numbers)));
        Ok(vec![values, counts])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let [values, counts] = [0, 1].map(|part| states[part].as_list::<i32>().iter().flatten());
        for (values, counts) in values.zip(counts) {
            let [values, counts] =
                [&values, &counts].map(|list| list.as_primitive::<Int64Type>().values());
            for (&value, &count) in values.iter().zip(counts) {
                *self.counts.entry(value).or_default() += count;
            }
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        if self.counts.is_empty() {
            return Ok(ScalarValue::new_null_list(DataType::Float64, true, 1));
        }
        // Each value, and how many rows have it or a smaller one.
        let mut steps: Vec<_> = self
            .counts
            .iter()
            .map(|(&value, &count)| (value, count))
            .collect();
        steps.sort_unstable();
        let mut rows = 0;
        for (_, count) in &mut steps {
            rows += *count;
            *count = rows;
        }
        let at = |place: f64| {
            Some(
                steps
                    .get(steps.partition_point(|step| step.1 as f64 <= place))?
                    .0 as f64,
            )
        };
        let percentile = |fraction: &f64| {
            let place = fraction * (rows - 1) as f64;
            let (lower, upper) = (at(place.floor())?, at(place.ceil())?);
            Some(lower + (upper - lower) * place.fract())
        };
        Ok(one_list(
            self.fractions
                .iter()
                .map(percentile)
                .collect::<Float64Array>(),
        ))
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.counts.capacity() * 17
    }
}
