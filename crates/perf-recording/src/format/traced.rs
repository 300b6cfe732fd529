//! The fields of a sample whose bytes are those of a hardware trace, and no SAMPLE record.

use super::{
    branch::Branch,
    spe::{
        cores::Core,
        operation::Class,
        packets::{Event, Packet, SpeRecord},
    },
};

/// What it takes to read the samples of one stream, besides their bytes.
#[derive(Debug, Clone, Copy)]
pub struct Traced {
    pub cpu: Option<u32>,
    pub core: Core,
}

/// The branch that a record is of, if it is of one.
pub(super) fn branch_of(record: &SpeRecord) -> Option<Branch> {
    let operation = record
        .operation()
        .filter(|operation| operation.class == Class::Branch)?;
    // As `perf_branch_entry` numbers them.
    let kind = match (
        operation.subclass(),
        operation.is_conditional()?,
        operation.is_indirect()?,
    ) {
        (Some("call"), true, _) => 9,
        (Some("call"), _, is_indirect) => 4 + u64::from(is_indirect),
        (Some("return"), is_conditional, _) => {
            if is_conditional {
                10
            } else {
                6
            }
        }
        (_, true, _) => 1,
        (Some(_), _, is_indirect) => 2 + u64::from(is_indirect),
        (None, ..) => 0,
    };
    let flag = |event, place: u32| u64::from(record.event(event) == Some(true)) << place;
    let prediction = record
        .event(Event::Mispredicted)
        .map_or(0, |is_wrong| if is_wrong { 1 } else { 2 });
    let flags = prediction | flag(Event::Transactional, 2) | kind << 20 | flag(Event::NotTaken, 33);
    Some(Branch::traced(
        record.code_address(Packet::Pc)?,
        record.code_address(Packet::BranchTarget),
        flags,
    ))
}
