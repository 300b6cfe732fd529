//! Names in folded stacks.

/// Stands for a `;` inside a name in a folded stack, where that would end the frame.
pub const FRAME_SEMICOLON: &str = "\u{ff1b}";
