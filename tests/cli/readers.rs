//! What each writer of Parquet and ORC wrote.
