//! What a table's settings and coprocessors mean for a reader of its files, and when only a region server can tell.

use std::collections::BTreeSet;

use hfile_format::FamilyRules;
use hfilegen_base::{Refusal, Result, TableName};

use crate::proto::{GetTableDescriptorsRequest, GetTableDescriptorsResponse};
use crate::{Cluster, Descriptor};

/// In the client's hbase-site.xml: further coprocessors that do not change what a read returns.
const HARMLESS_SETTING: &str = "hfilegen.harmless.coprocessors";

/// HBase's own and Ranger's. The first three hide cells, but only by tags, which the merge refuses, or by the user's rights.
const HARMLESS: [&str; 14] = [
    "AccessController",
    "VisibilityController",
    "RangerAuthorizationCoprocessor",
    "AggregateImplementation",
    "BackupObserver",
    "ConstraintProcessor",
    "Export",
    "JMXListener",
    "MetaTableMetrics",
    "MultiRowMutationEndpoint",
    "ReplicationObserver",
    "SecureBulkLoadEndpoint",
    "TokenProvider",
    "VisibilityReplication",
];

/// Servers report a coprocessor without its package.
fn simple_name(class: &str) -> &str {
    class.rsplit(['.', '$']).next().unwrap_or_default().trim()
}

impl Descriptor {
    fn is_on(&self, family: &str, name: &str) -> bool {
        self.family_setting(family, name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub(super) fn is_mob(&self, family: &str) -> bool {
        self.is_on(family, "IS_MOB")
    }

    pub(super) fn rules(&self, family: &str) -> FamilyRules {
        let number = |name: &str| self.family_setting(family, name).and_then(|text| text.trim().parse::<u32>().ok());
        let keeps = self.family_setting(family, "KEEP_DELETED_CELLS");
        FamilyRules {
            versions: number("VERSIONS").unwrap_or(1),
            min_versions: number("MIN_VERSIONS").unwrap_or(0),
            ttl_seconds: number("TTL").filter(|seconds| *seconds < i32::MAX as u32),
            keeps_deleted_cells: keeps.is_some_and(|value| !value.eq_ignore_ascii_case("false")),
        }
    }
}

impl Cluster<'_> {
    /// Refuses if more than its files decide what a read of these families, or with none of all, returns.
    pub(super) fn check_files_tell(
        &self,
        table: &TableName,
        descriptor: &Descriptor,
        families: &[String],
    ) -> Result<()> {
        let refuse = |problem: String| Err(self.files_refusal(Refusal::Other, table, problem));
        for family in descriptor.family_names().filter(|family| families.is_empty() || families.contains(family)) {
            if descriptor.family_setting(&family, "ENCRYPTION").is_some_and(|cipher| !cipher.is_empty()) {
                return refuse(format!("the family `{family}` is encrypted"));
            }
            if descriptor.is_on(&family, "NEW_VERSION_BEHAVIOR") {
                return refuse(format!("the family `{family}` has NEW_VERSION_BEHAVIOR"));
            }
        }
        self.unknown_coprocessor(descriptor)?.map_or(Ok(()), |name| {
            refuse(format!(
                "the coprocessor {name} may change what a read returns. If it does not, add it to {HARMLESS_SETTING} \
                in the client's hbase-site.xml"
            ))
        })
    }

    fn unknown_coprocessor(&self, descriptor: &Descriptor) -> Result<Option<String>> {
        let listed = |setting: &str| self.config.get(setting).unwrap_or_default().split(',').map(simple_name);
        let is_unknown = |name: &&str| {
            !name.is_empty() && !HARMLESS.contains(name) && !listed(HARMLESS_SETTING).any(|it| it == *name)
        };
        let of_table: Vec<String> = descriptor.coprocessors().collect();
        let of_all = ["hbase.coprocessor.region.classes", "hbase.coprocessor.user.region.classes"].map(listed);
        if let Some(name) =
            of_table.iter().map(|class| simple_name(class)).chain(of_all.into_iter().flatten()).find(is_unknown)
        {
            return Ok(Some(name.into()));
        }

        // A client's config need not have the servers' settings. What they report includes other tables' coprocessors.
        let reported = self.server_coprocessors()?;
        let mut unknown: BTreeSet<&str> = reported.iter().map(String::as_str).filter(is_unknown).collect();
        if !unknown.is_empty() {
            let all = GetTableDescriptorsRequest::default();
            let tables: GetTableDescriptorsResponse =
                self.retrying("list the tables", || self.ask_master("GetTableDescriptors", &all))?;
            for other in tables.table_schema.into_iter().map(Descriptor) {
                unknown.retain(|name| other.coprocessors().all(|class| simple_name(&class) != *name));
            }
        }
        Ok(unknown.first().map(|&name| name.into()))
    }
}
