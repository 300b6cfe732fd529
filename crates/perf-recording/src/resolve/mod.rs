//! A row's thread, place, stack and data. Each has a cache of its own, and a [`resolver::Resolver`] holds them for one thread.

pub mod address_cache;
mod calls;
mod chain;
mod contention;
pub mod describe;
pub mod frames;
mod function_keys;
pub mod instructions;
pub mod kernel_symbols;
pub mod leaf;
pub mod locations;
pub mod memory;
pub mod nameless;
pub mod names;
pub mod passages;
pub mod resolver;
pub mod stack_end;
pub mod stacks;
pub mod task_cache;
pub mod unwinder;
