//! Stack dumps of other architectures, unwound through programs that are written out here.

use crate::support::*;

const BASE: u64 = 0x1_0000;
/// Three functions of 16 bytes. The second and third have a call that ends at their eighth byte.
const LEAF: u64 = BASE + 0x100;
const MIDDLE: u64 = LEAF + 16;
const OUTER: u64 = LEAF + 32;
const TABLES: u64 = BASE + 0x200;
const SP: u64 = 0x7000_0000;
const PT_GNU_EH_FRAME: u64 = 0x6474_e550;
const PT_ARM_EXIDX: u64 = 0x7000_0001;

/// An ELF file without sections, whose unwind tables are a segment of this type.
fn program(
    machine: u64,
    word: usize,
    call: &[u8],
    (kind, tables, length): (u64, Vec<u8>, u64),
) -> Vec<u8> {
    let (header_size, entry_size) = if word == 8 { (64, 56) } else { (52, 32) };
    let words = |bytes: Bytes, values: &[u64]| {
        values
            .iter()
            .fold(bytes, |bytes, &value| bytes.int(value, word))
    };
    let segment = |bytes: Bytes, kind, address, size| {
        let place = [address - BASE, address, address, size, size];
        match word {
            8 => words(words(bytes.int(kind, 4).int(5, 4), &place), &[4]),
            _ => words(bytes.int(kind, 4), &place).int(5, 4).int(4, 4),
        }
    };
    let start = Bytes::default()
        .raw(b"\x7fELF")
        .raw(&[word as u8 / 4, 1, 1])
        .raw(&[0; 9]);
    let header = words(
        start.int(2, 2).int(machine, 2).int(1, 4),
        &[OUTER, header_size, 0],
    )
    .int(0, 4);
    let header = [header_size, entry_size, 2, 0, 0, 0]
        .into_iter()
        .fold(header, |bytes, half| bytes.int(half, 2));
    let mut file = segment(segment(header, 1, BASE, 0x400), kind, TABLES, length).all;
    file.resize(0x400, 0);
    for function in [MIDDLE, OUTER] {
        file[(function - BASE) as usize + 8 - call.len()..][..call.len()].copy_from_slice(call);
    }
    file[0x200..][..tables.len()].copy_from_slice(&tables);
    file
}

/// An `.eh_frame` with absolute addresses, and these instructions for each function.
fn eh_frame(word: usize, return_register: u8, functions: [&[u8]; 3]) -> (u64, Vec<u8>, u64) {
    // The index only points at the table, which follows it. Offsets count in single bytes.
    let index = Bytes::default().raw(&[1, 3, 0xff, 0xff]).int(TABLES + 8, 4);
    let mut table = Bytes::default()
        .halves(&[9, 0])
        .raw(&[1, 0, 1, 0x7f, return_register]);
    for (start, instructions) in [LEAF, MIDDLE, OUTER].into_iter().zip(functions) {
        let to_common_entry = table.all.len() as i32 + 4;
        let head = table.halves(&[(4 + 2 * word + instructions.len()) as i32, to_common_entry]);
        table = head.int(start, word).int(16, word).raw(instructions);
    }
    (PT_GNU_EH_FRAME, index.raw(&table.all).all, 8)
}

/// The addresses of the frames, and the stack's status. `registers` are by their numbers in perf's masks.
fn unwound(arch: &str, file: Vec<u8>, registers: &[(u32, u64)], stack: &[u64]) -> String {
    let word = usize::from(file[4]) * 4;
    let register_mask = registers
        .iter()
        .fold(0, |mask, (number, _)| mask | 1 << number);
    let mut writer = Writer::new(&[Event {
        register_mask,
        ..event("cycles", field::REGISTERS | field::DUMP)
    }]);
    writer.set_arch(arch);
    writer.mmap(0, 10, mapping(BASE, 0x1000, "/app"));
    let registers = &[word as u64 / 4]
        .into_iter()
        .chain(registers.iter().map(|it| it.1))
        .collect::<Vec<_>>();
    let mut dump = stack
        .iter()
        .fold(Bytes::default(), |bytes, &value| bytes.int(value, word))
        .all;
    dump.resize(64, 0);
    writer.sample(Sample {
        registers,
        dump: &dump,
        dumped: 64,
        ..sample(5, APP, LEAF + 4)
    });
    let place = Place::with(&writer);
    place.put("root/app", file);
    let sql = "select string_agg(hex(f.ip), ' ' order by depth), min(split_part(stack_status, ';', 1)) \
        from frames f join samples using (sample_id)";
    place.rows_of(&["--symfs", "root"], sql).concat()
}

const WHOLE: &str = "0x10104 0x10118 0x10128,ok";
const DEF_CFA: u8 = 0x0c;
const UNDEFINED: u8 = 0x07;
const OFFSET: u8 = 0x80;

#[test]
fn i386_pushes_its_return_addresses() {
    let tables = eh_frame(
        4,
        8,
        [
            &[DEF_CFA, 4, 4, OFFSET | 8, 4],
            &[DEF_CFA, 4, 12, OFFSET | 8, 4],
            &[DEF_CFA, 4, 4, UNDEFINED, 8],
        ],
    );
    let file = program(3, 4, &[0xe8, 0, 0, 0, 0], tables);
    for arch in ["x86_64", "i686"] {
        assert_eq!(
            unwound(
                arch,
                file.clone(),
                &[(7, SP), (8, LEAF + 4)],
                &[MIDDLE + 8, 7, 7, OUTER + 8]
            ),
            WHOLE
        );
    }
}

#[test]
fn riscv_has_a_link_register() {
    let tables = eh_frame(
        8,
        1,
        [
            &[DEF_CFA, 2, 0],
            &[DEF_CFA, 2, 16, OFFSET | 1, 8],
            &[DEF_CFA, 2, 0, UNDEFINED, 1],
        ],
    );
    let file = program(243, 8, &[0xef, 0, 0, 0], tables);
    assert_eq!(
        unwound(
            "riscv64",
            file,
            &[(0, LEAF + 4), (1, MIDDLE + 8), (2, SP)],
            &[7, OUTER + 8]
        ),
        WHOLE
    );
}

#[test]
fn arm_is_unwound_by_its_own_tables_and_invents_no_frame_within_a_prologue() {
    // Nothing to undo; add 8 to the stack pointer and pop r4 and lr; cannot unwind.
    let entries = [(LEAF, 0x80b0_b0b0), (MIDDLE, 0x8001_a8b0), (OUTER, 1)]
        .into_iter()
        .zip((TABLES..).step_by(8));
    let index = entries.fold(Bytes::default(), |bytes, ((start, entry), place)| {
        bytes
            .int(start.wrapping_sub(place) & 0x7fff_ffff, 4)
            .int(entry, 4)
    });
    // A Thumb blx r3. Return addresses in such code are odd.
    let file = program(40, 4, &[0x98, 0x47], (PT_ARM_EXIDX, index.all, 24));
    let stack = [7, 7, 7, OUTER + 9];
    for (arch, pc) in [("armv7l", 15), ("aarch64", 32)] {
        let registers = [(11, 0), (13, SP), (14, MIDDLE + 9), (pc, LEAF + 4)];
        assert_eq!(unwound(arch, file.clone(), &registers, &stack), WHOLE);
    }
    assert_eq!(
        unwound(
            "armv7l",
            file,
            &[(11, 0), (13, SP), (14, MIDDLE + 13), (15, LEAF + 4)],
            &stack
        ),
        "0x10104,the unwind tables do not describe this address"
    );
}
