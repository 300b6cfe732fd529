//! From a path to checked records: mapping, decompression, damage, and the one walk over all records.

pub mod chunk;
pub mod context;
pub mod damage;
pub mod data;
mod forget;
pub(crate) mod inflate;
pub mod metadata;
pub mod moment;
pub mod plausibility;
pub(crate) mod spe_stream;
pub mod stamp;
pub mod switch_output;
pub mod traces;
pub mod untimed;
pub mod walk;
pub(crate) mod window;
