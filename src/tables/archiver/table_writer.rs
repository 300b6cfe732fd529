//! A table of an archive as a Parquet file, with its columns encoded in parallel.
//!
//! The library writes the file's structure, and the columns of rare types. It hashes and compares every value, which took
//! three quarters of the time of an archive, so [`ColumnChunk`] writes the common ones.

use std::{fs::File, sync::Arc};

use bytes::Bytes;
use datafusion::{
    arrow::{
        array::{ArrayRef, RecordBatch},
        datatypes::{FieldRef, SchemaRef},
    },
    parquet::{
        arrow::{
            ArrowWriter,
            arrow_writer::{
                ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves,
            },
        },
        column::writer::ColumnCloseResult,
        file::writer::SerializedFileWriter,
    },
};
use rayon::prelude::*;

use super::{
    column_chunk::{ColumnChunk, without_dictionary},
    parquet::{parquet_options, parquet_properties},
};
use crate::{error::Result, tables::archive::layout::GROUP_ROWS};

/// A smaller batch is not worth other threads.
const FEWEST_PARALLEL: usize = 1024;

enum Encoder {
    Own(Box<ColumnChunk>),
    Library(Box<ArrowColumnWriter>),
}

enum Encoded {
    Own(Bytes, ColumnCloseResult),
    Library(ArrowColumnChunk),
}

impl Encoder {
    fn push(&mut self, field: &FieldRef, array: &ArrayRef) -> Result<()> {
        match self {
            Self::Own(chunk) => chunk.push(array),
            Self::Library(writer) => Ok(compute_leaves(field, &without_dictionary(array)?)?
                .iter()
                .try_for_each(|leaf| writer.write(leaf))?),
        }
    }

    fn finish(self) -> Result<Encoded> {
        match self {
            Self::Own(chunk) => chunk
                .finish()
                .map(|(bytes, closing)| Encoded::Own(bytes, closing)),
            Self::Library(writer) => Ok(Encoded::Library(writer.close()?)),
        }
    }
}

/// No column may be a struct. Any may come as a dictionary that uses all its values.
pub struct TableWriter {
    schema: SchemaRef,
    file: SerializedFileWriter<File>,
    library: ArrowRowGroupWriterFactory,
    /// Empty between row groups.
    encoders: Vec<Encoder>,
    rows: usize,
}

/// The fewest columns that one thread takes.
fn least_share(rows: usize) -> usize {
    if rows < FEWEST_PARALLEL {
        usize::MAX
    } else {
        1
    }
}

impl TableWriter {
    pub fn new(file: File, schema: &SchemaRef) -> Result<Self> {
        // Readers expect that index for all columns or for none.
        let options = parquet_options(parquet_properties(schema).set_offset_index_disabled(true));
        let (file, library) = ArrowWriter::try_new_with_options(file, Arc::clone(schema), options)?
            .into_serialized_writer()?;
        Ok(Self {
            schema: Arc::clone(schema),
            file,
            library,
            encoders: Vec::new(),
            rows: 0,
        })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut start = 0;
        while start < batch.num_rows() {
            if self.encoders.is_empty() {
                self.begin_group()?;
            }
            let count = (batch.num_rows() - start).min(GROUP_ROWS - self.rows % GROUP_ROWS);
            let columns = self
                .encoders
                .par_iter_mut()
                .enumerate()
                .with_min_len(least_share(count));
            columns.try_for_each(|(place, encoder)| {
                let (field, array) = (&self.schema.fields()[place], batch.column(place));
                match count == array.len() {
                    true => encoder.push(field, array),
                    // A part of a dictionary need not use all its values, which would still count for the statistics.
                    false => encoder.push(field, &without_dictionary(&array.slice(start, count))?),
                }
            })?;
            (start, self.rows) = (start + count, self.rows + count);
            if self.rows.is_multiple_of(GROUP_ROWS) {
                self.end_group()?;
            }
        }
        Ok(())
    }

    fn begin_group(&mut self) -> Result<()> {
        let writers = self.library.create_column_writers(self.rows / GROUP_ROWS)?;
        let columns = self
            .schema
            .fields()
            .iter()
            .zip(self.file.schema_descr().columns());
        self.encoders
            .extend(columns.zip(writers).map(|((field, column), writer)| {
                match ColumnChunk::new(field, Arc::clone(column)) {
                    Some(chunk) => Encoder::Own(chunk.into()),
                    None => Encoder::Library(writer.into()),
                }
            }));
        Ok(())
    }

    fn end_group(&mut self) -> Result<()> {
        let encoders = std::mem::take(&mut self.encoders)
            .into_par_iter()
            .with_min_len(least_share(self.rows));
        let chunks = encoders.map(Encoder::finish).collect::<Result<Vec<_>>>()?;
        let mut group = self.file.next_row_group()?;
        for chunk in chunks {
            match chunk {
                Encoded::Own(bytes, closing) => group.append_column(&bytes, closing)?,
                Encoded::Library(chunk) => chunk.append_to_row_group(&mut group)?,
            }
        }
        Ok(group.close().map(drop)?)
    }

    /// Returns the number of rows.
    pub fn finish(mut self) -> Result<u64> {
        if !self.encoders.is_empty() {
            self.end_group()?;
        }
        self.file.close()?;
        Ok(self.rows as u64)
    }
}

#[cfg(test)]
mod tests {
    use datafusion::{
        arrow::{
            array::*,
            compute::{cast, concat_batches, nullif, take},
            datatypes::UInt64Type,
        },
        parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder,
    };

    use super::*;

    fn scrambled(row: usize) -> u64 {
        (row as u64 + 1)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
            .rotate_left(29)
            .wrapping_mul(0xbf58_476d_1ce4_e5b9)
    }

    /// Every type, with dictionaries of every width, and with NULL in no row, in some and in all.
    fn columns(rows: usize) -> Vec<(String, ArrayRef, bool)> {
        let numbers = |modulus| (0..rows).map(move |row| scrambled(row) % modulus);
        let texts = |modulus, width| numbers(modulus).map(move |number| format!("{number:width$}"));
        let list = |row| {
            Some((0..scrambled(row) % 4).map(move |item| (row % 5 > 0).then_some(u64::MAX - item)))
        };
        let mut arrays: Vec<ArrayRef> = vec![
            Arc::new(UInt64Array::from_iter_values(numbers(u64::MAX))),
            Arc::new(BooleanArray::from_iter(
                numbers(2).map(|bit| Some(bit == 1)),
            )),
            Arc::new(StringViewArray::from_iter_values(texts(u64::MAX, 150))),
            Arc::new(StringViewArray::from_iter_values(texts(40, 0))),
            Arc::new(StringViewArray::from_iter_values(texts(1, 20))),
            Arc::new(ListArray::from_iter_primitive::<UInt64Type, _, _>(
                (0..rows).map(list),
            )),
            Arc::new(Float64Array::from_iter_values(
                numbers(9).map(|number| number as f64),
            )),
        ];
        for modulus in [1, 2, 4, 16, 256, 257] {
            arrays.push(Arc::new(Int64Array::from_iter_values(
                numbers(modulus).map(|number| number as i64 - 1),
            )));
        }
        let mut named: Vec<_> = (0..)
            .zip(arrays)
            .map(|(place, array)| (format!("c{place}"), array))
            .collect();
        let steps = (0..rows).map(|row| scrambled(row).cast_signed() >> (row / 100 % 64));
        let steps: ArrayRef = Arc::new(Int64Array::from_iter_values(steps));
        let mut columns = Vec::new();
        for (rising, one_in) in [("time", u64::MAX), ("elapsed", 3), ("sample_id", 1)] {
            let is_null = BooleanArray::from_iter(numbers(one_in).map(|number| Some(number == 0)));
            named.push((rising.into(), Arc::clone(&steps)));
            for (name, array) in &named {
                let name = if name == rising {
                    name.clone()
                } else {
                    format!("{name}_{rising}")
                };
                columns.push((name, nullif(array, &is_null).unwrap(), true));
            }
            named.pop();
        }
        columns
    }

    /// With the values in reverse order.
    fn as_dictionaries(batch: &RecordBatch) -> RecordBatch {
        let keys = UInt32Array::from_iter_values((0..batch.num_rows() as u32).rev());
        let dictionary = |array: &ArrayRef| {
            Arc::new(DictionaryArray::new(
                keys.clone(),
                take(array, &keys, None).unwrap(),
            )) as ArrayRef
        };
        RecordBatch::try_from_iter(batch.columns().iter().map(|array| ("", dictionary(array))))
            .unwrap()
    }

    #[test]
    fn the_library_reads_the_rows_back_and_would_have_given_the_same_bounds() {
        for rows in [1, 9, 130, GROUP_ROWS + 129] {
            let whole = RecordBatch::try_from_iter_with_nullable(columns(rows)).unwrap();
            let files = [(); 2].map(|()| tempfile::tempfile().unwrap());
            let mut writer =
                TableWriter::new(files[0].try_clone().unwrap(), &whole.schema()).unwrap();
            for start in (0..rows).step_by(5003) {
                let part = whole.slice(start, 5003.min(rows - start));
                writer
                    .write(&if (start + rows) % 2 == 1 {
                        as_dictionaries(&part)
                    } else {
                        part
                    })
                    .unwrap();
            }
            assert_eq!(writer.finish().unwrap(), rows as u64);
            let options = parquet_options(parquet_properties(&whole.schema()));
            let mut library =
                ArrowWriter::try_new_with_options(&files[1], whole.schema(), options).unwrap();
            library.write(&whole).unwrap();
            library.close().unwrap();

            let [ours, theirs] =
                files.map(|file| ParquetRecordBatchReaderBuilder::try_new(file).unwrap());
            let chunks = |file: &ParquetRecordBatchReaderBuilder<File>| {
                Vec::from_iter(
                    file.metadata()
                        .row_groups()
                        .iter()
                        .flat_map(|group| group.columns().to_vec()),
                )
            };
            assert_eq!(chunks(&ours).len(), chunks(&theirs).len());
            for (own, expected) in chunks(&ours).iter().zip(chunks(&theirs)) {
                let (name, own, expected) = (
                    own.column_path(),
                    own.statistics().unwrap(),
                    expected.statistics().unwrap(),
                );
                assert_eq!(own.null_count_opt(), expected.null_count_opt(), "{name}");
                let bounds = [own, expected].map(|it| (it.min_bytes_opt(), it.max_bytes_opt()));
                assert_eq!(
                    bounds[0],
                    if name.string().starts_with("c2_") {
                        (None, None)
                    } else {
                        bounds[1]
                    },
                    "{name}"
                );
            }
            let batches = ours
                .build()
                .unwrap()
                .collect::<Result<Vec<_>, _>>()
                .unwrap();
            let read = concat_batches(&batches[0].schema(), &batches).unwrap();
            for (read, written) in read.columns().iter().zip(whole.columns()) {
                assert!(
                    cast(read, written.data_type()).unwrap() == Arc::clone(written),
                    "{}",
                    written.data_type()
                );
            }
        }
    }
}
