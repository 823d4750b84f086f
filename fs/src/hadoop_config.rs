//! A directory of Hadoop and HBase site files, read as Java reads them: with `xi:include`, `${name}` and trimming.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use hfilegen_base::{Error, Result};

const SITE_FILES: [&str; 3] = ["core-site.xml", "hdfs-site.xml", "hbase-site.xml"];
/// For includes within includes, and for names within values; Hadoop's own limit for the latter.
const MAX_DEPTH: usize = 20;

#[derive(Clone, Debug, Default)]
pub struct HadoopConfig {
    settings: HashMap<String, String>,
}

impl HadoopConfig {
    /// Empty if neither `HADOOP_CONF_DIR` nor `HADOOP_HOME` is set.
    pub fn from_environment() -> Result<Self> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let under_home = || Some(variable("HADOOP_HOME")?.join("etc/hadoop")).filter(|dir| dir.is_dir());
        variable("HADOOP_CONF_DIR").or_else(under_home).map_or(Ok(Self::default()), |dir| Self::load(&dir))
    }

    pub fn load(dir: &Path) -> Result<Self> {
        let files: Vec<PathBuf> = SITE_FILES.iter().map(|name| dir.join(name)).filter(|file| file.exists()).collect();
        if files.is_empty() {
            return Err(Error::setting(dir.display(), format!("it has none of {}", SITE_FILES.join(", "))));
        }
        let mut raw = Self::default();
        files.iter().try_for_each(|file| raw.read_file(file, 0))?;
        Ok(Self { settings: raw.settings.iter().map(|(name, value)| (name.clone(), raw.expand(value))).collect() })
    }

    /// These settings for HDFS, and only the given ones for HBase, so that no other cluster's address can slip in.
    pub fn for_another_hbase(mut self, settings: impl IntoIterator<Item = (impl Into<String>, String)>) -> Self {
        self.settings.retain(|name, _| !name.starts_with("hbase.") && !name.starts_with("zookeeper."));
        self.settings.extend(settings.into_iter().map(|(name, value)| (name.into(), value)));
        self
    }

    /// An HBase config directory often has hbase-site.xml alone, and then needs these settings for HDFS.
    /// Its default file system is then the one that holds HBase's files, whatever these settings name.
    pub fn overridden_by(self, mut dir: Self) -> Self {
        if dir.get("fs.defaultFS").is_some() {
            return dir;
        }
        let root = dir.get("hbase.rootdir").and_then(|url| url.strip_prefix("hdfs://")?.split('/').next());
        let default = root.filter(|authority| !authority.is_empty()).map(|authority| format!("hdfs://{authority}"));
        dir.settings.extend(default.map(|url| ("fs.defaultFS".into(), url)));
        self.for_another_hbase(dir.settings)
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.settings.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    fn read_file(&mut self, file: &Path, depth: usize) -> Result<()> {
        let invalid = |problem: &dyn std::fmt::Display| Error::setting(file.display(), problem);
        if depth > MAX_DEPTH {
            return Err(invalid(&"its includes go round in a circle"));
        }
        let text = fs::read_to_string(file).map_err(|cause| invalid(&cause))?;
        let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
        let document = roxmltree::Document::parse_with_options(&text, options).map_err(|cause| invalid(&cause))?;
        for node in document.descendants() {
            let child = |name| node.children().find(|child| child.has_tag_name(name));
            match (node.tag_name().name(), node.attribute("href")) {
                ("include", Some(href)) => {
                    let included = file.with_file_name(href.strip_prefix("file://").unwrap_or(href));
                    if included.exists() || !node.children().any(|child| child.tag_name().name() == "fallback") {
                        self.read_file(&included, depth + 1)?;
                    }
                }
                ("property", _) => {
                    let field = |name| child(name).and_then(|child| child.text()).or(node.attribute(name));
                    if let Some((name, value)) = field("name").zip(field("value")) {
                        let items: Vec<&str> = value.split(',').map(str::trim).collect();
                        self.settings.insert(name.trim().into(), items.join(","));
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// An unknown name stays as it is written.
    fn expand(&self, value: &str) -> String {
        let mut value = value.to_owned();
        for _ in 0..MAX_DEPTH {
            let known = value.match_indices("${").find_map(|(start, _)| {
                let name = value[start + 2..].split_once('}')?.0;
                let found =
                    name.strip_prefix("env.").map_or(self.settings.get(name).cloned(), |name| env::var(name).ok());
                Some((start..start + name.len() + 3, found?))
            });
            let Some((range, replacement)) = known else { break };
            value.replace_range(range, &replacement);
        }
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn includes_names_and_spaces_are_resolved() {
        let dir = tempfile::tempdir().unwrap();
        let site = "\u{feff}<configuration xmlns:xi='http://www.w3.org/2001/XInclude'>\r\n<xi:include href='more.xml'/>\
            <property><name> nodes </name><value>\r\n ${first}, nn2 </value></property></configuration>";
        fs::write(dir.path().join("hdfs-site.xml"), site).unwrap();
        fs::write(dir.path().join("more.xml"), "<configuration><property name='first' value='nn1'/></configuration>")
            .unwrap();
        assert_eq!(HadoopConfig::load(dir.path()).unwrap().get("nodes"), Some("nn1,nn2"));
        assert!(HadoopConfig::load(&dir.path().join("typo")).is_err());
    }
}
