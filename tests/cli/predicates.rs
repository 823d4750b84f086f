//! `--where`, as Hive and Spark mean it.
