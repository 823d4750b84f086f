//! What our user may do and see. Servers leave the cells that it may not see out of their replies, with no error.

use hfilegen_base::{Error, KeyRange, Result, TableName};

use crate::failure::{CallResult, Refusal};
use crate::proto::*;
use crate::{Cluster, Query};

/// With HBase's own numbers.
#[derive(Clone, Copy)]
pub enum Right {
    Read = 0,
    Write = 1,
    Create = 3,
    Admin = 4,
}

/// What guards a cluster's cells.
#[derive(Clone, Copy)]
pub(crate) struct Guards {
    /// HBase's own AccessController, which can be asked for our rights.
    has_acls: bool,
    /// Such as Ranger, which cannot.
    has_other_authorizer: bool,
    has_labels: bool,
}

impl Cluster<'_> {
    fn guards(&self) -> CallResult<Guards> {
        if let Some(guards) = self.guards.get() {
            return Ok(*guards);
        }
        let reply: SecurityCapabilitiesResponse = self.ask_master("getSecurityCapabilities", &Empty {})?;
        let [authorizes, has_labels] = [AUTHORIZATION, CELL_VISIBILITY].map(|it| reply.capabilities.contains(&it));
        let has_acls = authorizes
            && self.status(MASTER_COPROCESSORS)?.master_coprocessors.iter().any(|it| it.name == "AccessController");
        Ok(*self.guards.get_or_init(|| Guards { has_acls, has_other_authorizer: authorizes && !has_acls, has_labels }))
    }

    /// By one attempt, for reads that go on while the master is down.
    pub fn may_hide_rows(&self) -> bool {
        self.guards().is_ok_and(|guards| guards.has_acls || guards.has_labels)
    }

    /// On all columns of the family, or with none, of the table. True where the cluster cannot be asked.
    pub fn has_right(&self, right: Right, table: &TableName, family: Option<&str>) -> Result<bool> {
        let table_permission =
            TablePermission { table_name: table.into(), family: family.map(Into::into), action: right as i32 };
        let request =
            HasUserPermissionsRequest { permission: vec![Permission { kind: TABLE_PERMISSION, table_permission }] };
        self.retrying(format_args!("ask for our rights on {table}"), || {
            Ok(!self.guards()?.has_acls
                || self.ask_master::<HasUserPermissionsResponse>("HasUserPermissions", &request)?.has_user_permission
                    == [true])
        })
    }

    /// Fails unless a row of these families, or with none of the table, is absent if we cannot find it.
    pub fn check_sees_all(&self, table: &TableName, families: &[&str]) -> Result<()> {
        let hidden = |problem: String| -> Error {
            self.refusal(Refusal::AccessDenied, format_args!("tell which rows {table} holds"), problem)
        };
        let whole_table = families.is_empty().then_some(None);
        for family in families.iter().copied().map(Some).chain(whole_table) {
            if !self.has_right(Right::Read, table, family)? {
                let part = family.map_or("table".into(), |family| format!("family `{family}`"));
                return Err(hidden(format!(
                    "the user lacks READ on the whole {part}, and rows that are hidden would pass for absent. Grant it"
                )));
            }
        }
        let guards = self.retrying("ask what guards the cells", || self.guards())?;
        if guards.has_labels && !self.sees_labelled_cells()? {
            return Err(hidden(
                "visibility labels may hide rows from the user, and those would pass for absent. Give it the label \
                `system` with set_auths and, under ACLs, READ on hbase:labels"
                    .into(),
            ));
        }
        if guards.has_other_authorizer {
            self.progress.warn(&format!(
                "{} cannot be asked for the user's rights. Rows of {table} that its policies hide pass for absent",
                self.name
            ));
        }
        Ok(())
    }

    /// Only who sees every cell sees more of the table of labels than its first cell, since all others are labelled.
    fn sees_labelled_cells(&self) -> Result<bool> {
        let labels = "hbase:labels".parse().map_err(|problem| Error::setting(&self.name, problem))?;
        match self.table(&labels).scan(&mut Some(KeyRange::ALL), &Query::default(), 2) {
            Err(error) if error.refusal() == Some(Refusal::AccessDenied) => Ok(false),
            rows => Ok(rows?.iter().flat_map(|row| row.cells()).count() > 1),
        }
    }
}
