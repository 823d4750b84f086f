//! Tests that real HBase and real HDFS judge. They start their own JVMs, and fail without Java and Maven.

#[path = "../support/mod.rs"]
mod support;

mod application;
mod bulk_load;
mod docs;
mod export;
mod files;
mod hdfs;
mod hfile;
mod load;
mod load_failures;
mod production;
mod range_tasks;
mod receipts;
mod repair;
mod run;
mod snapshots;
mod verify;
