//! What people are shown: status and notices. Everything here only reads a record.

mod advice;
mod burst;
mod command_flags;
mod lost_ledger;
mod notice;
mod second_copy;
mod status;
mod summary;
mod wording;

pub use {burst::*, command_flags::*, notice::*, second_copy::*, status::*};
