//! The schemas that Spark and Arrow leave in a footer. They name types that Parquet lacks, such as intervals,
//! whose columns look like plain numbers, bytes or structs.

use std::collections::HashSet;

use arrow_ipc as ipc;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::metadata::Metadata;
use crate::source::writers::is_plain_spark_type;

/// The names of the columns whose stored form is not their value.
pub(super) fn disguised_columns(metadata: &Metadata) -> HashSet<String> {
    let of_spark = metadata.note("org.apache.spark.sql.parquet.row.metadata").and_then(in_spark_schema);
    let of_arrow = metadata.note("ARROW:schema").and_then(in_arrow_schema);
    of_spark.into_iter().chain(of_arrow).flatten().collect()
}

fn in_spark_schema(json: &str) -> Option<Vec<String>> {
    #[derive(Deserialize)]
    struct SparkSchema<'a> {
        #[serde(borrow)]
        fields: Vec<SparkField<'a>>,
    }
    #[derive(Deserialize)]
    struct SparkField<'a> {
        name: String,
        #[serde(borrow)]
        r#type: &'a RawValue,
    }
    fn is_disguised(kind: &Value) -> bool {
        if let Some(name) = kind.as_str() {
            return !is_plain_spark_type(name);
        }
        let fields = kind["fields"].as_array().into_iter().flatten().map(|field| &field["type"]);
        let within = ["elementType", "keyType", "valueType", "sqlType"].into_iter().filter_map(|key| kind.get(key));
        fields.chain(within).any(is_disguised)
    }
    // Each column by itself, so that one too deep for the JSON parser hides no other.
    let columns = serde_json::from_str::<SparkSchema>(json).ok()?.fields.into_iter();
    let disguised = columns.filter(|column| column.r#type.get().parse().is_ok_and(|kind| is_disguised(&kind)));
    Some(disguised.map(|column| column.name).collect())
}

fn in_arrow_schema(base64: &str) -> Option<Vec<String>> {
    fn is_disguised(field: ipc::Field) -> bool {
        field.type_type() == ipc::Type::Duration
            || field.type_as_int().is_some_and(|int| int.bitWidth() > 64)
            || field.children().into_iter().flatten().any(is_disguised)
    }
    let bytes = BASE64_STANDARD.decode(base64).ok()?;
    // A marker and a length come before the message.
    let message = ipc::root_as_message(bytes.strip_prefix(&[0xff; 4]).unwrap_or(&bytes).get(4..)?).ok()?;
    let fields = message.header_as_schema()?.fields()?.iter();
    Some(fields.filter(|field| is_disguised(*field)).filter_map(|field| field.name().map(Into::into)).collect())
}
