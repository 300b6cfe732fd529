//! Mangled C++ and Rust names to readable ones, without parameters or hashes.

use std::borrow::Cow;

/// Substitutions let a short name expand without bound.
const MAX_LENGTH: usize = 64 << 10;

/// Names that are not mangled stay as they are, and so does a suffix such as `@plt`.
pub fn demangle(name: &str) -> Cow<'_, str> {
    if !name.starts_with("_Z") && !name.starts_with("_R") {
        return name.into();
    }
    let (mangled, suffix) = name.split_at(name.find('@').unwrap_or(name.len()));
    rust(mangled).or_else(|| cpp(mangled)).map_or(name.into(), |readable| (readable + suffix).into())
}

fn rust(name: &str) -> Option<String> {
    let demangled = rustc_demangle::try_demangle(name).ok()?;
    let readable = format!("{demangled:#}");
    // Rust's older scheme is a subset of C++'s, told apart by the hash that the short form drops.
    (name.starts_with("_R") || demangled.to_string().len() != readable.len()).then_some(readable)
}

fn cpp(name: &str) -> Option<String> {
    // Compilers mark the clones of a function with suffixes such as `.cold` and `.isra.0`.
    let symbol = cpp_demangle::Symbol::new(name.split('.').next()?).ok()?;
    let mut readable = Bounded(String::new());
    symbol
        .structured_demangle(
            &mut readable,
            &cpp_demangle::DemangleOptions::new().no_params().no_return_type(),
        )
        .ok()?;
    Some(readable.0)
}

struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_LENGTH { Err(std::fmt::Error) } else { Ok(()) }
    }
}
