//! Names for the numbers of a kernel's interface, by the recording's architecture.

/// The machine that a 32-bit program sees on this one.
pub fn compat(machine: &str) -> &str {
    match machine {
        "x86_64" => "i686",
        "aarch64" => "armv8l",
        "ppc64" | "ppc64le" => "ppc",
        "riscv64" => "riscv32",
        "s390x" => "s390",
        other => other,
    }
}

/// `machine` is as `uname -m` prints it.
pub fn syscall_name(machine: Option<&str>, number: i64) -> Option<&'static str> {
    let number = usize::try_from(number).ok()?;
    macro_rules! name {
        ($architecture:ident) => {
            syscalls::$architecture::Sysno::new(number)?.name()
        };
    }
    let name = match machine? {
        "x86_64" => name!(x86_64),
        "i386" | "i486" | "i586" | "i686" => name!(x86),
        "aarch64" => name!(aarch64),
        "riscv64" => name!(riscv64),
        "riscv32" => name!(riscv32),
        "s390x" => name!(s390x),
        "ppc" => name!(powerpc),
        "ppc64" | "ppc64le" => name!(powerpc64),
        "loongarch64" => name!(loongarch64),
        arm if arm.starts_with("arm") => name!(arm),
        _ => return None,
    };
    Some(name.strip_prefix("r#").unwrap_or(name))
}

/// The name of an error number, given with either sign.
pub fn errno_name(machine: Option<&str>, number: i64) -> Option<&'static str> {
    /// Up to ERANGE, all architectures agree.
    const COMMON: i32 = 34;
    let number = i32::try_from(number.checked_abs()?).ok()?;
    let has_own_numbers = machine.is_some_and(|machine| {
        ["mips", "sparc", "alpha", "parisc"]
            .iter()
            .any(|family| machine.starts_with(family))
    });
    syscalls::Errno::new(number)
        .name()
        .filter(|_| number <= COMMON || !has_own_numbers)
}
