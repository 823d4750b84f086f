//! What each of the program's commands does. The crate's root exports them under their own names.

pub mod get;
pub mod inspect;
pub mod load;
#[cfg(feature = "registry")]
pub mod registry;
pub mod run;
pub mod shard;
pub mod upload;
pub mod verify;
