//! A mapped binary with all that is known of it, loaded on first use.

pub mod binary;
pub mod code_roles;
pub mod go;
pub mod load;
mod machine_code;
pub mod store;
