//! One module for each group of commands.

pub mod config;
pub mod demo;
pub mod dlq;
pub mod doctor;
pub mod drill;
pub mod plan;
pub mod protection;
pub mod setup;
pub mod status;
pub mod work;
