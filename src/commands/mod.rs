//! What each of the program's commands does. The crate's root exports them under their own names.

#[doc(hidden)]
pub mod export;
pub mod get;
#[doc(hidden)]
pub mod inspect;
pub mod load;
#[doc(hidden)]
pub mod range_tasks;
#[cfg(feature = "registry")]
#[doc(hidden)]
pub mod registry;
#[doc(hidden)]
pub mod run;
#[doc(hidden)]
pub mod shard;
pub mod upload;
pub mod verify;
