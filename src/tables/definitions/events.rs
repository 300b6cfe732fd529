use perf_recording::{
    format::attr::{Attr, Flag},
    open::metadata::Event,
    resolve::resolver::Resolver,
};

use crate::tables::schema::{column::Column, table::Table};

type C = Column<usize>;

fn event<'a>(r: &Resolver<'a>, index: &usize) -> &'a Event {
    &r.recording.metadata.events[*index]
}

fn attr<'a>(r: &Resolver<'a>, index: &usize) -> &'a Attr {
    &r.recording.metadata.layouts.all()[*index].attr
}

pub fn table() -> Table {
    let flag =
        |name, doc, flag: Flag| C::flag(name, doc, move |r, row| Some(attr(r, row).has(flag)));
    let more_config = |name, doc, index: usize| {
        C::unsigned(name, doc, move |r, row| {
            Some(attr(r, row).more_config[index])
        })
    };
    let columns = vec![
        C::text(
            "event",
            "Its name. A second event of one name ends in ` #2`",
            |r, row| Some(&event(r, row).name),
        ),
        C::int("samples", "Its rows in `samples`", |r, row| {
            Some(event(r, row).samples)
        }),
        C::text(
            "type",
            "`hardware`, `software`, `tracepoint`, `cache`, `raw`, `breakpoint`, or the PMU's name",
            |r, row| {
                attr(r, row)
                    .kind_name()
                    .or(event(r, row).pmu.name.as_deref())
            },
        ),
        C::int("type_id", "The type's number", |r, row| {
            Some(attr(r, row).kind)
        }),
        C::unsigned("config", "What it counts, within its type", |r, row| {
            Some(attr(r, row).config)
        }),
        C::int(
            "frequency",
            "Samples per second that were asked for",
            |r, row| {
                attr(r, row)
                    .has(Flag::Frequency)
                    .then_some(attr(r, row).rate)
            },
        ),
        C::int("period", "Events per sample, if that is fixed", |r, row| {
            attr(r, row).fixed_period()
        }),
        C::text("group_name", "Its group's name", |r, row| {
            Some(&event(r, row).group.as_ref()?.0)
        }),
        C::text(
            "group_leader",
            "The event that leads its group",
            |r, row| Some(&event(r, &event(r, row).group.as_ref()?.1).name),
        ),
        C::texts("fields", "What its samples hold", |r, row, names| {
            names.extend(
                r.recording.metadata.layouts.all()[*row]
                    .field_names()
                    .map(|name| r.intern(name)),
            );
            Some(())
        }),
        C::int(
            "precise",
            "How little skid was asked for, from 0 to 3",
            |r, row| Some(attr(r, row).precise_level()),
        ),
        flag(
            "exclude_user",
            "Whether user mode is left out",
            Flag::ExcludeUser,
        ),
        flag(
            "exclude_kernel",
            "Whether the kernel is left out",
            Flag::ExcludeKernel,
        ),
        flag("inherit", "Whether child tasks are included", Flag::Inherit),
        C::unsigned(
            "user_regs_mask",
            "The registers in `samples.user_regs`",
            |r, row| Some(attr(r, row).user_registers).filter(|&mask| mask != 0),
        ),
        C::unsigned(
            "intr_regs_mask",
            "The registers in `samples.intr_regs`",
            |r, row| Some(attr(r, row).interrupt_registers).filter(|&mask| mask != 0),
        ),
        C::text("unit", "The unit of a count times `scale`", |r, row| {
            event(r, row).unit.as_deref()
        }),
        C::float("scale", "What to multiply a count by", |r, row| {
            event(r, row).scale
        }),
        C::int(
            "event_index",
            "Its place in the recording, from 0",
            |_, row| Some(*row),
        ),
        more_config(
            "config1",
            "More of what it counts, such as a latency threshold or a breakpoint's address",
            0,
        ),
        more_config("config2", "Still more, such as a breakpoint's length", 1),
        more_config("config3", "Still more, for Arm SPE", 2),
        more_config("config4", "Still more, for Arm SPE", 3),
        C::text(
            "pmu",
            "The PMU that counts it, if the recording says",
            |r, row| event(r, row).pmu.name.as_deref(),
        ),
    ];
    Table::indexed(
        "events",
        "A recorded event",
        |recording| recording.metadata.events.len(),
        columns,
    )
}
