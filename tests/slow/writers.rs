//! Files from Spark, pyarrow, DuckDB and Polars against what was written.
