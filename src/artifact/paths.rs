//! Where the parts of a build are: `TABLE/FAMILY/FILE`, with the manifest and the rejected rows beside the tables.

use super::{FileManifest, MANIFEST, Manifest, REJECTS};
use crate::Result;
use crate::job::TableName;
use crate::storage::FsPath;

/// It holds a directory for each family, and is what HBase's own loader takes.
pub fn table_dir(build: &FsPath, table: &TableName) -> FsPath {
    build.join(&table.dir())
}

pub fn family_dir(build: &FsPath, table: &TableName, family: &str) -> FsPath {
    table_dir(build, table).join(family)
}

pub fn manifest_path(build: &FsPath) -> FsPath {
    build.join(MANIFEST)
}

/// The file exists only if rows were rejected.
pub fn rejects_path(build: &FsPath) -> FsPath {
    build.join(REJECTS)
}

/// Whether `dir` has a manifest, sound or not.
pub fn is_build(dir: &FsPath) -> Result<bool> {
    Ok(manifest_path(dir).entry()?.is_some())
}

/// One HFile of a build, in any copy of that build.
#[derive(Clone, Copy)]
pub struct BuiltFile<'m> {
    /// The number of its table in the manifest, and of its family in that table.
    pub table: usize,
    pub family: usize,
    pub file: &'m FileManifest,
    table_name: &'m TableName,
    family_name: &'m str,
}

impl BuiltFile<'_> {
    pub fn dir_in(&self, build: &FsPath) -> FsPath {
        family_dir(build, self.table_name, self.family_name)
    }

    pub fn path_in(&self, build: &FsPath) -> FsPath {
        self.dir_in(build).join(&self.file.name)
    }
}

impl Manifest {
    /// By table, family and key.
    pub fn files(&self) -> impl Iterator<Item = BuiltFile<'_>> {
        self.tables.iter().enumerate().flat_map(|(table, built)| {
            built.families.iter().enumerate().flat_map(move |(family, listed)| {
                let (table_name, family_name) = (&built.name, listed.name.as_str());
                listed.files.iter().map(move |file| BuiltFile { table, family, file, table_name, family_name })
            })
        })
    }

    /// The same for builds with the same files, and for no others.
    pub fn id(&self) -> String {
        let path = |built: BuiltFile| format!("{}/{}/{}", built.table_name.dir(), built.family_name, built.file.name);
        format!("{:016x}", xxhash_rust::xxh3::xxh3_64(self.files().map(path).collect::<String>().as_bytes()))
    }
}
