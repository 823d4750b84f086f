//! Which files of a folder are the table.
