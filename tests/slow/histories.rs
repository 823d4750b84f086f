//! Random histories of loads and the application's writes, against a model of what a reader sees.
