//! Functions whose answer depends on the recording, which is their last argument when several are open.

use std::sync::Arc;

use datafusion::arrow::{
    array::{ArrayRef, AsArray, Int64Array, StringViewArray},
    datatypes::DataType,
};
use foldhash::HashMap;
use perf_recording::format::abi;

use super::{Doc, ScalarFunction, argument, numbers::bits};
use crate::{
    error::{Result, fail},
    tables::catalog::member::Member,
};

type LookUp = fn(&Member, u64) -> Result<Option<String>>;

/// The member that each row names.
fn named<'a>(members: &'a [Member], names: &ArrayRef) -> Result<Vec<Option<&'a Member>>> {
    let by_name: HashMap<&str, &Member> = members
        .iter()
        .map(|member| (&*member.name, member))
        .collect();
    Ok(argument(names, &DataType::Utf8View)?
        .as_string_view()
        .iter()
        .map(|name| by_name.get(name?).copied())
        .collect())
}

/// Without a recording, a number has a name only if all recordings give it the same.
fn look_up(doc: Doc, members: &Arc<[Member]>, name_of: LookUp) -> ScalarFunction {
    let members = Arc::clone(members);
    ScalarFunction::new(doc, 1..=2, DataType::Utf8View, move |arguments| {
        let chosen = arguments
            .get(1)
            .map(|names| named(&members, names))
            .transpose()?;
        let name = |(row, number): (usize, Option<u64>)| {
            let Some(number) = number else {
                return Ok(None);
            };
            if let Some(chosen) = &chosen {
                return chosen[row].map_or(Ok(None), |member| name_of(member, number));
            }
            let mut names = members
                .iter()
                .map(|member| name_of(member, number))
                .collect::<Result<Vec<_>>>()?;
            names.dedup();
            if names.len() > 1 {
                fail!(
                    "the open recordings disagree; write {}(…, recording)",
                    doc.name()
                );
            }
            Ok(names.pop().flatten())
        };
        Ok(Arc::new(
            bits(&arguments[0])?
                .iter()
                .enumerate()
                .map(name)
                .collect::<Result<StringViewArray>>()?,
        ))
    })
}

pub fn all(members: &Arc<[Member]>) -> Vec<ScalarFunction> {
    let kernel_symbol = Doc {
        usage: "kernel_symbol(address [, recording])",
        text: "The kernel function or object at an address, such as one in a tracepoint's field.",
        example: "select kernel_symbol(ip) from samples where mode = 'kernel' limit 3",
    };
    let syscall_name = Doc {
        usage: "syscall_name(number [, recording])",
        text: "The name of a system call on the recording's architecture.",
        example: "select syscall_name(0)",
    };
    let errno_name = Doc {
        usage: "errno_name(number [, recording])",
        text: "The name of an error number of either sign.",
        example: "select errno_name(-9)",
    };
    let start_time = Doc {
        usage: "start_time(recording)",
        text: "The time of a recording's first sample.",
        example: "select time - start_time(recording), comm from comms",
    };
    let all_members = Arc::clone(members);
    vec![
        look_up(kernel_symbol, members, Member::kernel_symbol),
        look_up(syscall_name, members, |member, number| {
            Ok(abi::syscall_name(member.machine(), number as i64).map(Into::into))
        }),
        look_up(errno_name, members, |member, number| {
            Ok(abi::errno_name(member.machine(), number as i64).map(Into::into))
        }),
        ScalarFunction::new(start_time, 1..=1, DataType::Int64, move |arguments| {
            let times = named(&all_members, &arguments[0])?
                .into_iter()
                .map(|member| Some(member?.start_time()? as i64));
            Ok(Arc::new(times.collect::<Int64Array>()))
        }),
    ]
}
