//! What decides a column's value. Rows are compared by these small numbers, and named afterwards.

use perf_recording::{
    format::{sample::Field, uapi::PERF_RECORD_SAMPLE},
    recording::row::{Part, Row},
    resolve::resolver::Resolver,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    /// The same for the whole recording.
    Constant,
    Event,
    /// The record's type, and its event.
    Kind,
    Mode,
    /// The names that the thread and its process had.
    Names,
    Cgroup,
    DataSource,
    /// The file that holds the ip.
    Dso,
    /// That file, and the symbol.
    Function,
    /// Where the ip lies.
    Location,
    /// The same, and whether the sample came late.
    Operand,
    /// Where the data address lies, in the binary that owns it if there is one.
    Data,
    Stack,
    /// The chain that a stack is made from. Only a first round of grouping has it, and there it takes two words.
    Chain,
    /// The names of the stack's frames.
    Labels,
    /// How the stack passes through the functions whose frames a query wants.
    Passage,
    /// A frame's function and file by their names, and whether it was inlined.
    FrameFunction,
    /// A function at one address.
    Frame,
    /// The column is a number or a flag, and is its own key.
    Value,
    /// Next to no rows share a value.
    Row,
}

/// Unwinding is costly, so the answer stays in the row.
fn find_stacks(resolver: &mut Resolver, rows: &mut [Row]) {
    if rows.iter().all(|row| row.known_stack().is_none()) {
        for (stack, row) in resolver.stacks(rows).into_iter().zip(rows) {
            row.set_part(stack.map_or(Part::Whole, Part::WithStack));
        }
    }
}

impl Key {
    /// Whether finding the rows that share it saves work.
    pub fn is_worth_deduplicating(self) -> bool {
        !matches!(self, Self::Value | Self::Row | Self::Constant)
    }

    /// Whether it holds no id of one thread's resolver, in a recording without generated code.
    pub fn is_portable(self) -> bool {
        use Key::*;
        matches!(
            self,
            Constant | Event | Kind | Mode | Names | Cgroup | DataSource | Dso | Chain | Value
        )
    }

    /// Whether rows that agree in it also agree in a coarser key.
    pub fn refines(self, other: Self) -> bool {
        const FINER_AND_FINER: [&[Key]; 2] = [
            &[Key::Dso, Key::Function, Key::Location, Key::Operand],
            &[Key::FrameFunction, Key::Frame],
        ];
        self > other
            && FINER_AND_FINER
                .iter()
                .any(|keys| keys.contains(&self) && keys.contains(&other))
    }

    /// Gives `put` each row's index and key.
    pub fn read(self, r: &mut Resolver, rows: &mut [Row], mut put: impl FnMut(usize, Option<u64>)) {
        let recording = r.recording;
        macro_rules! each {
            (|$row:pat_param| $key:expr) => {
                for (index, $row) in rows.iter_mut().enumerate() {
                    put(index, $key);
                }
            };
        }
        let optional =
            |index: Option<u32>| index.map_or(0, |index| u64::from(index.wrapping_add(2)));
        match self {
            Self::Constant => each!(|_| None),
            Self::Event => each!(|row| row.event_index().map(|event| event as u64)),
            Self::Kind => {
                each!(|row| {
                    let kind = recording
                        .record(row)
                        .map_or(PERF_RECORD_SAMPLE, |record| record.kind);
                    Some(
                        u64::from(kind) << 32
                            | optional(row.event_index().map(|event| event as u32)),
                    )
                })
            }
            Self::Mode => each!(|row| recording.mode(row).map(|mode| mode as u64)),
            Self::Names => {
                each!(|row| r
                    .task(row)
                    .map(|task| optional(task.name) << 32 | optional(task.process_name)))
            }
            Self::Cgroup => each!(|row| recording.cgroup_id(row)),
            Self::DataSource => each!(|row| recording.field(row, Field::DataSource)),
            Self::Dso => each!(|row| r.dso_key(row).map(u64::from)),
            Self::Function => each!(|row| r.function_key(row)),
            Self::Location => each!(|row| r.location(row).map(u64::from)),
            Self::Operand => each!(|row| r
                .location(row)
                .map(|at| u64::from(at) << 1 | u64::from(recording.has_skid(row)))),
            Self::Data => each!(|row| r.data_owner(row).map(u64::from)),
            Self::Chain => unreachable!("a chain's key has two words, and no column declares it"),
            Self::Stack => {
                find_stacks(r, rows);
                each!(|row| row.known_stack().map(u64::from))
            }
            Self::Labels => {
                find_stacks(r, rows);
                each!(|row| row.known_stack().map(|stack| r.namesake(stack).into()))
            }
            Self::Passage => each!(|row| match row.known_passage() {
                Some(number) => Some(1 << 32 | u64::from(number)),
                None => r.stack(row).map(u64::from),
            }),
            Self::FrameFunction => each!(|row| {
                let frame = r.frame(row.frame());
                Some(u64::from(frame.function) << 1 | u64::from(frame.is_inlined))
            }),
            Self::Frame => each!(|row| {
                let frame = r.frame(row.frame());
                let level = if frame.is_inlined {
                    u64::from(frame.level) + 1
                } else {
                    0
                };
                Some(u64::from(frame.location) << 32 | level << 1 | u64::from(frame.is_return))
            }),
            Self::Value | Self::Row => each!(|row| Some(row.part_id())),
        }
    }
}
