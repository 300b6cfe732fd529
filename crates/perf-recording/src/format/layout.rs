//! Which fields an event's samples have, and where. It is worked out once, so most are one read at a known offset.

use super::{
    attr::{Attr, Flag},
    record::HEADER_SIZE,
    traced::Traced,
    uapi::*,
};

macro_rules! fields {
    ($($field:ident = $bits:expr, $name:literal;)*) => {
        /// The fields of a sample, in the order in which they are written.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Field { $($field,)* End }

        const FIELDS: &[(Field, u64, &str)] = &[$((Field::$field, $bits, $name),)*];
    };
}

fields! {
    Identifier = PERF_SAMPLE_IDENTIFIER, "identifier";
    Ip = PERF_SAMPLE_IP, "ip";
    Tid = PERF_SAMPLE_TID, "tid";
    Time = PERF_SAMPLE_TIME, "time";
    Addr = PERF_SAMPLE_ADDR, "addr";
    Id = PERF_SAMPLE_ID, "id";
    StreamId = PERF_SAMPLE_STREAM_ID, "stream_id";
    Cpu = PERF_SAMPLE_CPU, "cpu";
    Period = PERF_SAMPLE_PERIOD, "period";
    Read = PERF_SAMPLE_READ, "read";
    Callchain = PERF_SAMPLE_CALLCHAIN, "callchain";
    Raw = PERF_SAMPLE_RAW, "raw";
    Branches = PERF_SAMPLE_BRANCH_STACK, "branch_stack";
    UserRegisters = PERF_SAMPLE_REGS_USER, "regs_user";
    UserStack = PERF_SAMPLE_STACK_USER, "stack_user";
    Weight = PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT, "weight";
    DataSource = PERF_SAMPLE_DATA_SRC, "data_src";
    Transaction = PERF_SAMPLE_TRANSACTION, "transaction";
    InterruptRegisters = PERF_SAMPLE_REGS_INTR, "regs_intr";
    PhysicalAddress = PERF_SAMPLE_PHYS_ADDR, "phys_addr";
    Cgroup = PERF_SAMPLE_CGROUP, "cgroup";
    DataPageSize = PERF_SAMPLE_DATA_PAGE_SIZE, "data_page_size";
    CodePageSize = PERF_SAMPLE_CODE_PAGE_SIZE, "code_page_size";
    Aux = PERF_SAMPLE_AUX, "aux";
}

pub(super) const ABSENT: u32 = 0;
/// The field follows one whose length differs from sample to sample, or it is decoded from a trace.
pub(super) const MOVING: u32 = u32::MAX;
/// What a trace tells of a sample, besides the task and the time, which its row has.
const TRACED_FIELDS: [Field; 6] = [
    Field::Ip,
    Field::Addr,
    Field::Branches,
    Field::Weight,
    Field::DataSource,
    Field::PhysicalAddress,
];

#[derive(Debug, Clone)]
pub struct Layout {
    pub attr: Attr,
    /// Whether any event of the recording logs counters with branches. The samples of its whole group then
    /// hold them, and a killed recording does not say what the groups are.
    pub(crate) may_have_branch_counters: bool,
    /// Set for the samples of one stream of a trace.
    pub(super) traced: Option<Traced>,
    pub(super) offsets: [u32; Field::End as usize + 1],
    /// The fields from the first of varying length on, and where that one starts.
    pub(super) tail: Vec<Field>,
    pub(super) tail_offset: usize,
}

impl Layout {
    pub fn new(attr: Attr) -> Self {
        use Field::*;
        let (mut offsets, mut tail, mut tail_offset) =
            ([ABSENT; End as usize + 1], Vec::new(), HEADER_SIZE);
        let present = FIELDS
            .iter()
            .filter(|(_, bits, _)| attr.sample_type & bits != 0);
        for field in present.map(|field| field.0).chain([End]) {
            offsets[field as usize] = if tail.is_empty() {
                tail_offset as u32
            } else {
                MOVING
            };
            let varies = matches!(
                field,
                Read | Callchain
                    | Raw
                    | Branches
                    | UserRegisters
                    | UserStack
                    | InterruptRegisters
                    | Aux
            );
            if varies || !tail.is_empty() {
                tail.push(field);
            } else {
                tail_offset += 8;
            }
        }
        Self {
            attr,
            may_have_branch_counters: false,
            traced: None,
            offsets,
            tail,
            tail_offset,
        }
    }

    /// For the samples of a stream, each of which stands for `period` operations.
    pub(super) fn of_stream(event: &Attr, period: Option<u64>, traced: Traced) -> Self {
        let mut attr = Attr::default();
        (attr.kind, attr.rate) = (event.kind, period.unwrap_or(0));
        let mut layout = Self {
            traced: Some(traced),
            ..Self::new(attr)
        };
        layout.claim_traced_fields();
        layout
    }

    /// Lets an event whose samples are in a trace tell of the fields that those have.
    pub(super) fn claim_traced_fields(&mut self) {
        for field in TRACED_FIELDS {
            let offset = &mut self.offsets[field as usize];
            *offset = if *offset == ABSENT { MOVING } else { *offset };
        }
    }

    #[inline]
    pub fn has(&self, field: Field) -> bool {
        self.offsets[field as usize] != ABSENT
    }

    /// Whether records other than samples have times, so that all can be put in time order.
    pub fn times_all_records(&self) -> bool {
        self.attr.has(Flag::SampleIdAll) && self.has(Field::Time)
    }

    pub fn has_stack_dump(&self) -> bool {
        self.has(Field::UserStack) && self.has(Field::UserRegisters)
    }

    #[inline]
    pub fn has_weight_parts(&self) -> bool {
        self.attr.sample_type & PERF_SAMPLE_WEIGHT_STRUCT != 0
    }

    /// Where a field lies in every sample of the event, if that is one place.
    pub fn fixed_offset(&self, field: Field) -> Option<usize> {
        Some(self.offsets[field as usize])
            .filter(|&at| at != ABSENT && at != MOVING)
            .map(|at| at as usize)
    }

    pub fn field_names(&self) -> impl Iterator<Item = &'static str> {
        FIELDS
            .iter()
            .filter(|field| self.has(field.0))
            .map(|field| field.2)
    }
}
