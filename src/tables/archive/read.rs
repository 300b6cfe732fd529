//! Reading an archived recording's tables, as if from the recording.

use std::{
    fs::{self, File},
    ops::Range,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use datafusion::{
    arrow::{
        array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, new_null_array},
        compute::{cast, filter_record_batch},
        datatypes::{DataType, Int64Type, UInt64Type},
    },
    common::ScalarValue,
    parquet::arrow::{ProjectionMask, arrow_reader::ParquetRecordBatchReaderBuilder},
};
use perf_recording::{
    open::stamp::{Stamp, anchored},
    recording::IDS_PER_RECORDING,
};

use super::{
    layout::{GROUP_ROWS, KERNEL_SYMBOLS, table_file},
    manifest,
    manifest::Entry,
};
use crate::{
    error::{Error, Result, fail},
    tables::schema::{
        column::{ColumnInfo, ColumnRole},
        job::{Job, batch},
        table::{Emit, Label, Table},
    },
};

type Symbols = Vec<(Range<u64>, String)>;

pub struct Archived {
    pub folder: PathBuf,
    pub entry: Entry,
    /// Its place in the archive, which its stored ids are based on.
    pub slot: u64,
    pub stamp: Stamp,
    kernel_symbols: OnceLock<Result<Symbols>>,
}

pub fn open(folder: &Path) -> Result<Vec<Archived>> {
    let path = folder.join(manifest::FILE_NAME);
    let stamp = Stamp::new(
        &path,
        &fs::metadata(&path).map_err(|error| Error::file("read", &path, error))?,
    );
    let archived = |(slot, entry)| {
        let stamp = stamp.clone();
        Archived {
            folder: anchored(folder),
            entry,
            slot,
            stamp,
            kernel_symbols: OnceLock::new(),
        }
    };
    Ok((0..).zip(manifest::load(folder)?).map(archived).collect())
}

impl Archived {
    pub fn row_count(&self, table: &str) -> u64 {
        self.entry.rows.get(table).copied().unwrap_or(0)
    }

    pub fn piece_count(&self, table: &str) -> usize {
        (self.row_count(table) as usize).div_ceil(GROUP_ROWS)
    }

    /// The files that hold its rows.
    #[cfg(feature = "cluster")]
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.entry
            .rows
            .keys()
            .map(|table| table_file(&self.folder, table, self.slot))
    }

    /// Reads these columns, where the file has them, of the row groups that `wants` accepts.
    fn read_file(
        &self,
        table: &str,
        columns: &[&str],
        wants: impl Fn(usize) -> bool,
        emit: Emit,
    ) -> Result<()> {
        let path = table_file(&self.folder, table, self.slot);
        let damaged = |cause: Error| {
            Error::file(
                "read",
                &path,
                format!("{cause}; restore the file, or start a new archive"),
            )
        };
        let open = || -> Result<_> {
            let builder = ParquetRecordBatchReaderBuilder::try_new(File::open(&path)?)?;
            if builder.metadata().file_metadata().num_rows() as u64 != self.row_count(table) {
                fail!("its rows are not those that the manifest lists");
            }
            let roots = columns
                .iter()
                .filter_map(|name| builder.schema().index_of(name).ok());
            let mask = ProjectionMask::roots(builder.parquet_schema(), roots);
            let groups = (0..builder.metadata().num_row_groups())
                .filter(|&group| wants(group))
                .collect();
            Ok(builder
                .with_projection(mask)
                .with_row_groups(groups)
                .with_batch_size(8192)
                .build()?)
        };
        for stored in open().map_err(damaged)? {
            emit(stored.map_err(|error| damaged(error.into()))?)?;
        }
        Ok(())
    }

    pub(crate) fn read(&self, table: &Table, job: &Job, label: Label, emit: Emit) -> Result<()> {
        let wants = |group| job.owns(label.slot as usize + group);
        if !(0..self.piece_count(&table.name)).any(wants) {
            return Ok(());
        }
        let needed = job
            .projection
            .iter()
            .chain(job.filters.iter().flat_map(|filter| &filter.columns));
        let needed = needed
            .map(|&column| &table.columns[column])
            .filter(|info| info.role != ColumnRole::Label);
        let mut names: Vec<&str> = needed.map(|info| &*info.name).collect();
        if table.name == "frames" && names.contains(&"elapsed") {
            names.push("time");
        }
        self.read_file(&table.name, &names, wants, &mut |mut stored| {
            let arrays = |columns: &[usize], stored: &RecordBatch| {
                columns
                    .iter()
                    .map(|&column| self.column(&table.columns[column], stored, label))
                    .collect::<Result<Vec<_>>>()
            };
            job.progress.check()?;
            for filter in &job.filters {
                let passes = filter.passes(arrays(&filter.columns, &stored)?, stored.num_rows())?;
                stored = filter_record_batch(&stored, &BooleanArray::new(passes, None))?;
            }
            let mut arrays = arrays(&job.projection, &stored)?;
            if job.wants_counts() {
                arrays.push(Arc::new(Int64Array::from_value(1, stored.num_rows())));
            }
            emit(batch(&job.schema, arrays, stored.num_rows())?)
        })
    }

    fn column(&self, info: &ColumnInfo, stored: &RecordBatch, label: Label) -> Result<ArrayRef> {
        let rows = stored.num_rows();
        let values = match (info.role, stored.column_by_name(&info.name)) {
            (ColumnRole::Label, _) => {
                return Ok(ScalarValue::Utf8View(Some(label.name.into())).to_array_of_size(rows)?);
            }
            (ColumnRole::Slot, _) => {
                return Ok(Arc::new(Int64Array::from_value(label.slot as i64, rows)));
            }
            // The first release stored only `time` for frames.
            (_, None)
                if info.name == "elapsed"
                    && let Some(times) = stored
                        .column_by_name("time")
                        .and_then(|times| times.as_primitive_opt::<Int64Type>())
                    && let Some(start) = self.entry.start_time =>
            {
                Arc::new(times.unary::<_, Int64Type>(|time| time.wrapping_sub_unsigned(start)))
            }
            (_, None) => return Ok(new_null_array(&info.data_type, rows)),
            // Another kernel's format has made this field signed.
            (_, Some(values))
                if *values.data_type() == DataType::UInt64 && info.data_type == DataType::Int64 =>
            {
                Arc::new(
                    values
                        .as_primitive::<UInt64Type>()
                        .unary::<_, Int64Type>(u64::cast_signed),
                )
            }
            (_, Some(values)) => cast(values, &info.data_type)?,
        };
        let shift = label
            .slot
            .wrapping_sub(self.slot)
            .wrapping_mul(IDS_PER_RECORDING) as i64;
        if info.role != ColumnRole::Id || shift == 0 {
            return Ok(values);
        }
        Ok(Arc::new(
            values
                .as_primitive::<Int64Type>()
                .unary::<_, Int64Type>(|id| id.wrapping_add(shift)),
        ))
    }

    pub fn events_with_field(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<String>> {
        let mut events = Vec::new();
        if self.row_count("events") > 0 {
            self.read_file("events", &["event", "fields"], |_| true, &mut |stored| {
                let [names, fields] = stored.columns() else {
                    return Ok(());
                };
                let names = cast(names, &DataType::Utf8)?;
                let fields = cast(fields, &DataType::new_list(DataType::Utf8, true))?;
                let is_found =
                    |own: ArrayRef| own.as_string::<i32>().iter().flatten().any(&is_wanted);
                for (name, own) in names
                    .as_string::<i32>()
                    .iter()
                    .zip(fields.as_list::<i32>().iter())
                {
                    events.extend(
                        name.filter(|_| own.is_some_and(is_found))
                            .map(str::to_owned),
                    );
                }
                Ok(())
            })?;
        }
        Ok(events)
    }

    pub fn kernel_symbol(&self, address: u64) -> Result<Option<String>> {
        let symbols = self
            .kernel_symbols
            .get_or_init(|| self.read_kernel_symbols())
            .as_ref()
            .map_err(Clone::clone)?;
        let before = &symbols[..symbols.partition_point(|(range, _)| range.start <= address)];
        Ok(before
            .last()
            .filter(|(range, _)| range.contains(&address))
            .map(|(_, name)| name.clone()))
    }

    fn read_kernel_symbols(&self) -> Result<Symbols> {
        if !self.entry.rows.contains_key(KERNEL_SYMBOLS) {
            fail!(
                "{}: an archive keeps the kernel's symbols only for recordings of tracepoints; use samples.symbol",
                self.entry.name
            );
        }
        let mut symbols = Vec::new();
        self.read_file(
            KERNEL_SYMBOLS,
            &["start_addr", "end_addr", "symbol"],
            |_| true,
            &mut |stored| {
                let rows = || {
                    let [starts, ends, names] = stored.columns() else {
                        return None;
                    };
                    let (starts, ends) = (
                        starts.as_primitive_opt::<UInt64Type>()?,
                        ends.as_primitive_opt::<UInt64Type>()?,
                    );
                    Some(starts.iter().zip(ends).zip(names.as_string_opt::<i32>()?))
                };
                symbols.extend(
                    rows()
                        .into_iter()
                        .flatten()
                        .filter_map(|((start, end), name)| Some((start?..end?, name?.to_owned()))),
                );
                Ok(())
            },
        )?;
        Ok(symbols)
    }
}
