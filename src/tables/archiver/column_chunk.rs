//! One column of one row group, as Parquet's pages.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray, BooleanBufferBuilder, ListArray},
        compute::take,
        datatypes::{DataType, Field, UInt32Type},
    },
    parquet::{
        basic::{Compression, Encoding, ZstdLevel},
        column::{
            page::{CompressedPage, Page, PageWriter},
            writer::ColumnCloseResult,
        },
        file::{
            metadata::ColumnChunkMetaData,
            writer::{SerializedPageWriter, TrackedWrite},
        },
        schema::types::ColumnDescPtr,
    },
};

use super::{
    packing::{put_bits, put_repeated, put_runs},
    page_values::{PageValues, for_each_known_run, for_type, push_by_keys},
    parquet::rises,
};
use crate::error::Result;

/// A page ends with the batch that reaches so many values.
const PAGE_VALUES: usize = 1 << 15;

/// How much of a list's row is there. Parquet calls these definition levels.
const NULL_LIST: u32 = 0;
const EMPTY_LIST: u32 = 1;
const NULL_ITEM: u32 = 2;
const ITEM: u32 = 3;

/// Where the NULLs and the starts of lists are, in the current page.
enum Levels {
    Flat {
        is_known: BooleanBufferBuilder,
        nulls: usize,
    },
    List {
        continues: Vec<u32>,
        presence: Vec<u32>,
    },
}

pub struct ColumnChunk {
    column: ColumnDescPtr,
    levels: Levels,
    values: Box<dyn PageValues>,
    pages: Vec<CompressedPage>,
    rows: u64,
    nulls: u64,
}

/// Writes with `put`, after the length of what it wrote.
fn put_sized(out: &mut Vec<u8>, put: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend([0; 4]);
    put(out);
    let length = (out.len() - start - 4) as u32;
    out[start..][..4].copy_from_slice(&length.to_le_bytes());
}

pub fn without_dictionary(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(match array.as_dictionary_opt::<UInt32Type>() {
        Some(dictionary) => take(dictionary.values(), dictionary.keys(), None)?,
        None => Arc::clone(array),
    })
}

fn compress(bytes: &[u8]) -> Result<Bytes> {
    let mut packed = zstd::bulk::compress(bytes, ZstdLevel::default().compression_level())?;
    packed.shrink_to_fit();
    Ok(packed.into())
}

impl Levels {
    fn len(&self) -> usize {
        match self {
            Self::Flat { is_known, .. } => is_known.len(),
            Self::List { presence, .. } => presence.len(),
        }
    }

    /// Writes them, and tells how many stand for no value.
    fn take(&mut self, out: &mut Vec<u8>) -> usize {
        match self {
            Self::Flat { is_known, nulls } => {
                let bits = is_known.finish();
                put_sized(out, |out| match *nulls {
                    0 => put_repeated(1, bits.len(), 1, out),
                    all if all == bits.len() => put_repeated(0, all, 1, out),
                    _ => put_bits(bits.values(), out),
                });
                std::mem::take(nulls)
            }
            Self::List {
                continues,
                presence,
            } => {
                put_sized(out, |out| put_runs(continues, 1, out));
                put_sized(out, |out| put_runs(presence, 2, out));
                continues.clear();
                presence.drain(..).filter(|&level| level != ITEM).count()
            }
        }
    }
}

fn push_list_levels(lists: &ListArray, continues: &mut Vec<u32>, presence: &mut Vec<u32>) {
    let item_nulls = lists.values().nulls();
    for (row, ends) in lists.offsets().windows(2).enumerate() {
        let items = ends[0] as usize..ends[1] as usize;
        match item_nulls {
            _ if lists.is_null(row) => presence.push(NULL_LIST),
            _ if items.is_empty() => presence.push(EMPTY_LIST),
            None => presence.resize(presence.len() + items.len(), ITEM),
            Some(nulls) => presence
                .extend(items.map(|item| if nulls.is_null(item) { NULL_ITEM } else { ITEM })),
        }
        continues.push(0);
        continues.resize(presence.len(), 1);
    }
}

impl ColumnChunk {
    /// `None` for the types that are left to the library.
    pub fn new(field: &Field, column: ColumnDescPtr) -> Option<Self> {
        let (levels, values) = match (field.data_type(), column.max_def_level() as u32) {
            (DataType::List(item), ITEM) => (
                Levels::List {
                    continues: Vec::new(),
                    presence: Vec::new(),
                },
                for_type(item.data_type(), false)?,
            ),
            (flat, 1) => (
                Levels::Flat {
                    is_known: BooleanBufferBuilder::new(0),
                    nulls: 0,
                },
                for_type(flat, rises(field))?,
            ),
            _ => return None,
        };
        Some(Self {
            column,
            levels,
            values,
            pages: Vec::new(),
            rows: 0,
            nulls: 0,
        })
    }

    pub fn push(&mut self, array: &ArrayRef) -> Result<()> {
        match &mut self.levels {
            Levels::Flat { is_known, nulls } => {
                let by_keys = array
                    .as_dictionary_opt::<UInt32Type>()
                    .and_then(|dictionary| {
                        push_by_keys(
                            &mut *self.values,
                            dictionary.values(),
                            dictionary.keys().values(),
                        )
                    });
                let own_nulls = match by_keys {
                    Some(own_nulls) => own_nulls,
                    None => {
                        let array = without_dictionary(array)?;
                        self.values.push(&array);
                        array.nulls().cloned()
                    }
                };
                match &own_nulls {
                    Some(bits) => is_known.append_buffer(bits.inner()),
                    None => is_known.append_n(array.len(), true),
                }
                *nulls += own_nulls.map_or(0, |bits| bits.null_count());
            }
            Levels::List {
                continues,
                presence,
            } => {
                let lists = without_dictionary(array)?;
                let lists = lists.as_list::<i32>();
                push_list_levels(lists, continues, presence);
                let offset = |row: usize| lists.offsets()[row] as usize;
                let mut push = |start, end| {
                    self.values.push(
                        &lists
                            .values()
                            .slice(offset(start), offset(end) - offset(start)),
                    )
                };
                // A NULL list may have items, which do not count.
                if (0..lists.len()).any(|row| lists.is_null(row) && lists.value_length(row) > 0) {
                    for_each_known_run(lists, |run| push(run.start, run.end));
                } else {
                    push(0, lists.len());
                }
            }
        }
        self.rows += array.len() as u64;
        if self.levels.len() >= PAGE_VALUES || self.values.is_page_large() {
            self.end_page()?;
        }
        Ok(())
    }

    fn end_page(&mut self) -> Result<()> {
        let (num_values, mut bytes) = (self.levels.len() as u32, Vec::new());
        self.nulls += self.levels.take(&mut bytes) as u64;
        let encoding = self.values.take_page(&mut bytes);
        let page = Page::DataPage {
            buf: compress(&bytes)?,
            num_values,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        self.pages.push(CompressedPage::new(page, bytes.len()));
        Ok(())
    }

    /// Its bytes, and what the file's footer says of them.
    pub fn finish(mut self) -> Result<(Bytes, ColumnCloseResult)> {
        if self.levels.len() > 0 {
            self.end_page()?;
        }
        let mut sink = TrackedWrite::new(Vec::new());
        let mut writer = SerializedPageWriter::new(&mut sink);
        let (mut encodings, mut plain_size, mut data_start, mut count) =
            (vec![Encoding::RLE], 0, 0, 0);
        if let Some((entries, bytes)) = self.values.dictionary() {
            let page = Page::DictionaryPage {
                buf: compress(bytes)?,
                num_values: entries as u32,
                encoding: Encoding::PLAIN,
                is_sorted: false,
            };
            let written = writer.write_page(CompressedPage::new(page, bytes.len()))?;
            (plain_size, data_start) = (written.uncompressed_size, written.bytes_written);
            encodings.push(Encoding::PLAIN);
        }
        for page in self.pages {
            encodings.push(page.encoding());
            count += i64::from(page.num_values());
            plain_size += writer.write_page(page)?.uncompressed_size;
        }
        let bytes = sink.into_inner()?;
        let metadata = ColumnChunkMetaData::builder(self.column)
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_encodings(encodings)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(plain_size as i64)
            .set_num_values(count)
            .set_dictionary_page_offset((data_start > 0).then_some(0))
            .set_data_page_offset(data_start as i64)
            .set_statistics(self.values.statistics(self.nulls))
            .build()?;
        let closing = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: self.rows,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok((bytes.into(), closing))
    }
}
