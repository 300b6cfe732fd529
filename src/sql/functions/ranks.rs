//! Aggregates that pick values by their rank or their frequency, from how often each value of any type occurs.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, LargeBinaryArray},
        datatypes::{DataType, Field, FieldRef, Float64Type, Int64Type},
        row::RowConverter,
    },
    common::ScalarValue,
    error::Result,
    logical_expr::{
        Accumulator, AggregateUDF, AggregateUDFImpl, Signature, TypeSignature, Volatility,
        function::{AccumulatorArgs, StateFieldsArgs},
        utils::AggregateOrderSensitivity,
    },
};

use super::{
    Doc, argument, call_nodes::one_list, counted_values::CountedValues, percentiles::constant,
    stand_ins::converter,
};
use crate::error::{Error, fail};

pub const DOCS: [Doc; 2] = [
    Doc {
        usage: "mode(value)",
        text: "An aggregate that gives the commonest value, and the least of those if there are several.",
        example: "select comm, mode(symbol) from samples group by 1",
    },
    Doc {
        usage: "quantile_disc(value, fraction)",
        text: "An aggregate that gives the least value that this fraction of the rows does not exceed. A list of fractions \
            gives a list, as it does for `quantile_cont`.",
        example: "select quantile_disc(period, [0.5, 0.99]) from samples",
    },
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Pick {
    Commonest,
    Discrete,
    Continuous,
}

pub fn functions() -> [AggregateUDF; 3] {
    [Pick::Commonest, Pick::Discrete, Pick::Continuous].map(|pick| {
        // A third argument tells whether the order is descending.
        let counts = if pick == Pick::Commonest {
            1..=1
        } else {
            2..=3
        };
        let signature = Signature::one_of(
            counts.map(TypeSignature::Any).collect(),
            Volatility::Immutable,
        );
        Ranking { pick, signature }.into()
    })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Ranking {
    pick: Pick,
    signature: Signature,
}

impl Pick {
    fn value_type(self, given: &DataType) -> DataType {
        if self == Self::Continuous {
            DataType::Float64
        } else {
            given.clone()
        }
    }
}

impl AggregateUDFImpl for Ranking {
    fn name(&self) -> &str {
        match self.pick {
            Pick::Commonest => "mode",
            Pick::Discrete => "quantile_disc",
            Pick::Continuous => "continuous_quantiles",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let value = self.pick.value_type(&arguments[0]);
        let has_list = arguments.get(1).is_some_and(DataType::is_list);
        Ok(if has_list {
            DataType::new_list(value, true)
        } else {
            value
        })
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let field = |(part, item)| {
            Arc::new(Field::new(
                format!("{}[{part}]", call.name),
                DataType::new_list(item, true),
                true,
            ))
        };
        Ok([
            ("values", DataType::LargeBinary),
            ("counts", DataType::Int64),
        ]
        .map(field)
        .into())
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let value_type = self.pick.value_type(call.expr_fields[0].data_type());
        Ok(Box::new(Frequencies {
            pick: self.pick,
            fractions: fractions(&call)?,
            converter: converter(&value_type)?,
            value_type,
            result_type: call.return_type().clone(),
            values: CountedValues::new(call.is_distinct),
        }))
    }
}

/// A negative fraction counts from the greatest value down.
fn fractions(call: &AccumulatorArgs) -> Result<Vec<f64>> {
    let Some(given) = call.exprs.get(1) else {
        return Ok(Vec::new());
    };
    let refusal =
        || Error::new("a quantile takes a constant fraction from 0 to 1, or a list of those");
    let given = constant(given)?.ok_or_else(refusal)?;
    let given = given
        .as_list_opt::<i32>()
        .map_or(Arc::clone(&given), |lists| lists.value(0));
    let order = call.exprs.get(2).map(constant).transpose()?.flatten();
    let is_descending =
        order.is_some_and(|flag| flag.as_boolean_opt().is_some_and(|flag| flag.has_true()));
    let valid = |fraction: Option<f64>| match fraction {
        Some(fraction @ -1.0..=1.0) => Ok(if is_descending { -fraction } else { fraction }),
        _ => Err(refusal().into()),
    };
    argument(&given, &DataType::Float64)?
        .as_primitive::<Float64Type>()
        .iter()
        .map(valid)
        .collect()
}

#[derive(Debug)]
struct Frequencies {
    pick: Pick,
    fractions: Vec<f64>,
    value_type: DataType,
    result_type: DataType,
    converter: RowConverter,
    values: CountedValues,
}

impl Frequencies {
    fn add_each(&mut self, values: &ArrayRef, count: i64) -> Result<()> {
        if self.pick == Pick::Continuous && !values.data_type().is_numeric() {
            fail!("quantile_cont takes numbers; use quantile_disc");
        }
        if values.logical_null_count() == values.len() {
            return Ok(());
        }
        let values = argument(values, &self.value_type)?;
        let nulls = values.logical_nulls();
        for (row, value) in self
            .converter
            .convert_columns(&[values])?
            .iter()
            .enumerate()
        {
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                self.values.add(value.data(), count);
            }
        }
        Ok(())
    }

    fn unpacked(&self, values: &[Box<[u8]>]) -> Result<ArrayRef> {
        let parser = self.converter.parser();
        let rows = values.iter().map(|bytes| parser.parse(bytes));
        Ok(self.converter.convert_rows(rows)?.remove(0))
    }

    fn quantiles(&mut self) -> Result<ArrayRef> {
        let rows = self.values.rows();
        let rank = |place: f64, fraction: f64| {
            let place = (place as i64).min(rows - 1);
            if fraction.is_sign_negative() {
                rows - 1 - place
            } else {
                place
            }
        };
        let fractions = || self.fractions.iter().copied();
        if self.pick == Pick::Discrete {
            // 100 × 0.07 is a little above 7 as a float.
            let needed =
                |fraction: f64| (rows as f64 * fraction.abs() * (1.0 - 4.0 * f64::EPSILON)).ceil();
            let ranks = fractions().map(|fraction| rank(needed(fraction).max(1.0) - 1.0, fraction));
            let values = self.values.at(&Vec::from_iter(ranks));
            return self.unpacked(&values);
        }
        let place = |fraction: f64| fraction.abs() * (rows - 1) as f64;
        let ranks = fractions().flat_map(|fraction| {
            [place(fraction).floor(), place(fraction).ceil()].map(|place| rank(place, fraction))
        });
        let neighbours = self.values.at(&Vec::from_iter(ranks));
        let neighbours = self.unpacked(&neighbours)?;
        let (neighbours, _) = neighbours
            .as_primitive::<Float64Type>()
            .values()
            .as_chunks();
        let between = |(&[lower, upper], fraction): (&[f64; 2], f64)| match place(fraction).fract()
        {
            0.0 => lower,
            share => lower + (upper - lower) * share,
        };
        Ok(Arc::new(Float64Array::from_iter_values(
            neighbours.iter().zip(fractions()).map(between),
        )))
    }
}

impl Accumulator for Frequencies {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        self.add_each(&arguments[0], 1)
    }

    fn retract_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        self.add_each(&arguments[0], -1)
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![
            one_list(LargeBinaryArray::from_iter_values(
                self.values.counts().keys(),
            )),
            one_list(Int64Array::from_iter_values(
                self.values.counts().values().copied(),
            )),
        ])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let [values, counts] = [0, 1].map(|part| states[part].as_list::<i32>().iter().flatten());
        for (values, counts) in values.zip(counts) {
            let counts = counts.as_primitive::<Int64Type>().values();
            for (value, &count) in values.as_binary::<i64>().iter().flatten().zip(counts) {
                self.values.add(value, count);
            }
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let picked = match self.pick {
            _ if self.values.rows() == 0 => return ScalarValue::try_from(&self.result_type),
            Pick::Commonest => {
                let commonest = self.values.commonest();
                self.unpacked(commonest.as_slice())?
            }
            Pick::Discrete | Pick::Continuous => self.quantiles()?,
        };
        if self.result_type == self.value_type {
            ScalarValue::try_from_array(&picked, 0)
        } else {
            Ok(one_list(picked))
        }
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.converter.size() + self.values.bytes()
    }
}
