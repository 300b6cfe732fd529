//! Exact percentiles of integers, from how often each value occurs. `percentile_cont` keeps every row.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{
            Array, ArrayRef, AsArray, BooleanArray, Float64Builder, Int64Builder, ListBuilder,
        },
        datatypes::{DataType, Field, FieldRef, Float64Type, Int64Type, Schema},
    },
    common::ScalarValue,
    error::Result,
    logical_expr::{
        Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature,
        Volatility,
        function::{AccumulatorArgs, StateFieldsArgs},
    },
    physical_expr::{PhysicalExpr, utils::collect_columns},
};
use foldhash::HashMap;

use super::{Doc, integer_sets::is_admitted};
use crate::{error::fail, tables::schema::job::batch};

pub const DOC: Doc = Doc {
    usage: "percentiles(integer, fractions)",
    text: "An aggregate that gives a list with `percentile_cont` of each fraction. It needs memory only for each distinct value.",
    example: "select percentiles(period, [0.5, 0.99]) from samples",
};

/// A hash table's bytes for a value and its count.
const ENTRY_BYTES: usize = 17;

pub fn function() -> AggregateUDF {
    let arguments = vec![DataType::Int64, DataType::new_list(DataType::Float64, true)];
    Percentiles(Signature::exact(arguments, Volatility::Immutable)).into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Percentiles(Signature);

impl AggregateUDFImpl for Percentiles {
    fn name(&self) -> &str {
        DOC.name()
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::new_list(DataType::Float64, true))
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let field = |part| {
            Field::new(
                format!("{}[{part}]", arguments.name),
                DataType::new_list(DataType::Int64, true),
                true,
            )
        };
        Ok(["values", "counts"]
            .map(|part| Arc::new(field(part)))
            .into())
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let mut all = Occurrences::for_call(call)?;
        all.by_group.push(HashMap::default());
        Ok(Box::new(OneGroup(all)))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Occurrences::for_call(call)?))
    }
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
    /// How often each value occurs.
    by_group: Vec<HashMap<i64, i64>>,
    /// The capacity of them all.
    entries: usize,
    fractions: Vec<f64>,
}

impl Occurrences {
    fn for_call(call: AccumulatorArgs) -> Result<Self> {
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
        Ok(Self {
            by_group: Vec::new(),
            entries: 0,
            fractions,
        })
    }

    #[inline]
    fn add(&mut self, group: usize, value: i64, count: i64) {
        let counts = &mut self.by_group[group];
        if let Some(known) = counts.get_mut(&value) {
            *known += count;
            return;
        }
        self.entries -= counts.capacity();
        counts.insert(value, count);
        self.entries += counts.capacity();
    }

    fn take(&mut self, emit_to: EmitTo) -> Vec<HashMap<i64, i64>> {
        let taken = emit_to.take_needed(&mut self.by_group);
        self.entries -= taken.iter().map(HashMap::capacity).sum::<usize>();
        taken
    }

    fn results(&self, groups: &[HashMap<i64, i64>]) -> ArrayRef {
        let mut lists = ListBuilder::new(Float64Builder::new());
        for counts in groups {
            lists.append_option((!counts.is_empty()).then(|| percentiles(counts, &self.fractions)));
        }
        Arc::new(lists.finish())
    }
}

/// For each group, a list of its values and one of their counts.
fn states<Group: Iterator<Item = (i64, i64)>>(
    groups: impl Iterator<Item = Group>,
) -> Vec<ArrayRef> {
    let [mut values, mut counts] = [(); 2].map(|()| ListBuilder::new(Int64Builder::new()));
    for group in groups {
        for (value, count) in group {
            values.values().append_value(value);
            counts.values().append_value(count);
        }
        values.append(true);
        counts.append(true);
    }
    vec![Arc::new(values.finish()), Arc::new(counts.finish())]
}

fn percentiles(counts: &HashMap<i64, i64>, fractions: &[f64]) -> Vec<Option<f64>> {
    // Each value, and how many rows have it or a smaller one.
    let mut steps: Vec<_> = counts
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
    fractions.iter().map(percentile).collect()
}

impl GroupsAccumulator for Occurrences {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.by_group.resize_with(group_count, HashMap::default);
        for (row, (value, &group)) in values[0]
            .as_primitive::<Int64Type>()
            .iter()
            .zip(groups)
            .enumerate()
        {
            if let Some(value) = value.filter(|_| is_admitted(filter, row)) {
                self.add(group, value, 1);
            }
        }
        Ok(())
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.by_group.resize_with(group_count, HashMap::default);
        let [values, counts] = [0, 1].map(|part| states[part].as_list::<i32>().iter());
        for ((values, counts), &group) in values.zip(counts).zip(groups) {
            let Some((values, counts)) = values.zip(counts) else {
                continue;
            };
            let [values, counts] =
                [&values, &counts].map(|list| list.as_primitive::<Int64Type>().values());
            values
                .iter()
                .zip(counts)
                .for_each(|(&value, &count)| self.add(group, value, count));
        }
        Ok(())
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let groups = self.take(emit_to);
        Ok(self.results(&groups))
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(states(
            self.take(emit_to).into_iter().map(HashMap::into_iter),
        ))
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let rows = values[0].as_primitive::<Int64Type>().iter().enumerate();
        Ok(states(rows.map(|(row, value)| {
            value
                .filter(|_| is_admitted(filter, row))
                .map(|value| (value, 1))
                .into_iter()
        })))
    }

    fn size(&self) -> usize {
        size_of_val(&self.by_group[..]) + self.entries * ENTRY_BYTES
    }
}

/// Without GROUP BY, and in a window.
#[derive(Debug)]
struct OneGroup(Occurrences);

impl Accumulator for OneGroup {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.0
            .update_batch(values, &vec![0; values[0].len()], None, 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.0.merge_batch(states, &vec![0; states[0].len()], 1)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let groups = self
            .0
            .by_group
            .iter()
            .map(|counts| counts.iter().map(|(&value, &count)| (value, count)));
        states(groups)
            .iter()
            .map(|lists| ScalarValue::try_from_array(lists, 0))
            .collect()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.0.results(&self.0.by_group), 0)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.0.size()
    }
}
