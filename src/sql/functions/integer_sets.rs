//! Stands in for `array_agg(distinct integer)`, for which DataFusion builds an accumulator and a batch for each group.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray, BooleanArray, Int64Builder, ListBuilder},
        datatypes::{DataType, Field, FieldRef, Int64Type},
    },
    common::not_impl_err,
    error::Result,
    logical_expr::{
        Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature,
        Volatility,
        function::{AccumulatorArgs, StateFieldsArgs},
    },
};
use foldhash::HashSet;

pub fn function() -> AggregateUDF {
    IntegerSet(Signature::exact(
        vec![DataType::Int64],
        Volatility::Immutable,
    ))
    .into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct IntegerSet(Signature);

impl AggregateUDFImpl for IntegerSet {
    fn name(&self) -> &str {
        "integer_set"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::new_list(DataType::Int64, true))
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(
            format!("{}[set]", arguments.name),
            self.return_type(&[])?,
            true,
        ))])
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        not_impl_err!("integer_set without GROUP BY")
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::<Sets>::default())
    }
}

/// Most groups have one value, which then needs no memory of its own.
#[derive(Clone, Default)]
enum Set {
    #[default]
    Empty,
    Null,
    One(i64),
    Many(Box<HashSet<Option<i64>>>),
}

#[derive(Default)]
struct Sets {
    by_group: Vec<Set>,
    /// The bytes of all hash sets.
    hash_set_bytes: usize,
}

fn bytes_of(set: &HashSet<Option<i64>>) -> usize {
    size_of_val(set) + set.capacity() * (size_of::<Option<i64>>() + 1)
}

pub fn is_admitted(filter: Option<&BooleanArray>, row: usize) -> bool {
    filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row))
}

impl Sets {
    #[inline]
    fn add(&mut self, group: usize, value: Option<i64>) {
        match &mut self.by_group[group] {
            Set::One(known) if Some(*known) == value => {}
            Set::Null if value.is_none() => {}
            single @ (Set::One(_) | Set::Null) => {
                let known = if let Set::One(known) = single {
                    Some(*known)
                } else {
                    None
                };
                let both = Box::new(HashSet::from_iter([known, value]));
                self.hash_set_bytes += bytes_of(&both);
                self.by_group[group] = Set::Many(both);
            }
            Set::Many(known) => {
                self.hash_set_bytes -= bytes_of(known);
                known.insert(value);
                self.hash_set_bytes += bytes_of(known);
            }
            empty => *empty = value.map_or(Set::Null, Set::One),
        }
    }
}

impl GroupsAccumulator for Sets {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.by_group.resize(group_count, Set::Empty);
        for (row, (value, &group)) in values[0]
            .as_primitive::<Int64Type>()
            .iter()
            .zip(groups)
            .enumerate()
        {
            if is_admitted(filter, row) {
                self.add(group, value);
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
        self.by_group.resize(group_count, Set::Empty);
        let lists = states[0].as_list::<i32>();
        let values = lists.values().as_primitive::<Int64Type>();
        for (ends, &group) in lists.value_offsets().windows(2).zip(groups) {
            for index in ends[0] as usize..ends[1] as usize {
                self.add(group, values.is_valid(index).then(|| values.value(index)));
            }
        }
        Ok(())
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let mut lists = ListBuilder::new(Int64Builder::new());
        for set in emit_to.take_needed(&mut self.by_group) {
            match set {
                Set::Empty => lists.append_null(),
                Set::Null => lists.append_value([None]),
                Set::One(value) => lists.append_value([Some(value)]),
                Set::Many(values) => {
                    self.hash_set_bytes -= bytes_of(&values);
                    let mut values = Vec::from_iter(*values);
                    values.sort_unstable();
                    lists.append_value(values);
                }
            }
        }
        Ok(Arc::new(lists.finish()))
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit_to)?])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let mut lists = ListBuilder::new(Int64Builder::new());
        for (row, value) in values[0].as_primitive::<Int64Type>().iter().enumerate() {
            lists.append_option(is_admitted(filter, row).then_some([value]));
        }
        Ok(vec![Arc::new(lists.finish())])
    }

    fn size(&self) -> usize {
        self.by_group.capacity() * size_of::<Set>() + self.hash_set_bytes
    }
}
