//! The allocator is the system's: mimalloc saves 4% at most, and overruns a small `--memory` by half.

mod cli;

fn main() {
    cli::exit(cli::main())
}
