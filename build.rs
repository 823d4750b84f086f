//! Lets a binary that was linked with a prebuilt RocksDB find it again.

fn main() {
    println!("cargo::rerun-if-env-changed=ROCKSDB_LIB_DIR");
    if let (Ok(dir), Ok(_)) = (std::env::var("ROCKSDB_LIB_DIR"), std::env::var("CARGO_FEATURE_REGISTRY")) {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{dir}");
    }
}
