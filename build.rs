fn main() {
    // Each start relocates DataFusion's tables, and packed relocations are a small part of the size. A program with them
    // needs glibc 2.36, so they are used only where it is built for this machine, by its own linker, and that has it.
    let is_native = std::env::var("TARGET") == std::env::var("HOST")
        && std::env::var_os("RUSTC_LINKER").is_none();
    if is_native && glibc_version().is_some_and(|version| version >= (2, 36)) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    println!("cargo::rerun-if-changed=build.rs");
}

fn glibc_version() -> Option<(u32, u32)> {
    let printed = std::process::Command::new("getconf")
        .arg("GNU_LIBC_VERSION")
        .output()
        .ok()?
        .stdout;
    let mut numbers = str::from_utf8(&printed)
        .ok()?
        .trim()
        .strip_prefix("glibc ")?
        .split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
