//! Mangled names to readable ones. C++, Rust and D names lose their parameters and hashes.

mod d;
mod java;

use std::{borrow::Cow, fmt::Write};

/// Substitutions let a short name expand without bound.
const MAX_LENGTH: usize = 64 << 10;
/// The deepest templates of LLVM need more than the parser's default of 96.
const MAX_NESTING: u32 = 128;

/// Names that are not mangled stay as they are, and so does a suffix such as `@plt`.
pub fn demangle(name: &str) -> Cow<'_, str> {
    let by_scheme: fn(&str) -> Option<String> = match name.as_bytes() {
        [b'_', b'Z' | b'R', ..] => |name| rust(name).or_else(|| cpp(name)),
        [b'_', b'D', ..] => d::demangle,
        [b'L', ..] => java::demangle,
        [b'c', b'a', b'm', b'l', b'A'..=b'Z', ..] => ocaml,
        _ => return name.into(),
    };
    let (mangled, suffix) = name.split_at(name.find('@').unwrap_or(name.len()));
    by_scheme(mangled).map_or(name.into(), |readable| (readable + suffix).into())
}

fn rust(name: &str) -> Option<String> {
    let demangled = rustc_demangle::try_demangle(name).ok()?;
    let mut readable = Bounded(String::new());
    write!(readable, "{demangled:#}").ok()?;
    // Rust's older scheme is a subset of C++'s, told apart by the hash that the short form drops.
    (name.starts_with("_R") || demangled.to_string().len() != readable.0.len())
        .then_some(readable.0)
}

fn cpp(name: &str) -> Option<String> {
    // Compilers mark the clones of a function with suffixes such as `.cold` and `.isra.0`.
    // Only the name is shown, so parameters that the parser does not know may stay unread too.
    let limits = cpp_demangle::ParseOptions::default().recursion_limit(MAX_NESTING);
    let (symbol, _) = cpp_demangle::Symbol::with_tail_and_options(name.as_bytes(), &limits).ok()?;
    let mut readable = Bounded(String::new());
    symbol
        .structured_demangle(
            &mut readable,
            &cpp_demangle::DemangleOptions::new()
                .no_params()
                .no_return_type()
                .recursion_limit(MAX_NESTING),
        )
        .ok()?;
    Some(readable.0)
}

/// `__` separates modules, and `$` with two hex digits stands for any other character.
fn ocaml(name: &str) -> Option<String> {
    let dotted = name.strip_prefix("caml")?.replace("__", ".");
    let (mut rest, mut readable) = (dotted.as_bytes(), Vec::new());
    while let Some((&first, after)) = rest.split_first() {
        let digits = after
            .get(..2)
            .filter(|digits| first == b'$' && digits.iter().all(u8::is_ascii_hexdigit));
        let escaped =
            digits.and_then(|digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok());
        readable.push(escaped.unwrap_or(first));
        rest = &after[if escaped.is_some() { 2 } else { 0 }..];
    }
    String::from_utf8(readable).ok()
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_LENGTH {
            Err(std::fmt::Error)
        } else {
            Ok(())
        }
    }
}
