//! The schemas are generated from the types, and committed so that a change to one is seen in review.

use nccl_gate::model::Probe;
use nccl_gate::model::policy::Policy;
use nccl_gate::model::report::Report;
use nccl_gate::schema::{Baseline, SCHEMAS, Schema, Summary, Versioned};
use nccl_gate::sweep::Matrix;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use crate::support::assert_file_is_current;

fn generate<T: JsonSchema>(settings: SchemaSettings) -> Value {
    // JSON Schema has no integer widths, so they become bounds.
    let bound_integers = RecursiveTransform(|schema: &mut schemars::Schema| {
        let maximum = match schema.remove("format").as_ref().and_then(Value::as_str) {
            Some("uint64" | "uint") => u64::MAX,
            Some("uint32") => u32::MAX.into(),
            _ => return,
        };
        schema.insert("maximum".to_owned(), maximum.into());
    });
    settings.with_transform(bound_integers).into_generator().into_root_schema_for::<T>().into()
}

fn expected(schema: &Schema) -> Value {
    let (written, typed) = (SchemaSettings::draft2020_12().for_serialize(), SchemaSettings::draft2020_12());
    let mut document = match schema.name {
        "baseline" => generate::<Baseline>(written),
        "summary" => generate::<Summary>(written),
        "report" => generate::<Versioned<Report>>(written),
        "probe" => generate::<Versioned<Probe>>(written),
        "policy" => generate::<Policy>(typed),
        _ => generate::<Matrix>(typed),
    };
    match (schema.name, schema.version.major) {
        ("summary", 0) => {
            let keep =
                |object: &mut Value, keep: fn(&str) -> bool| object.as_object_mut().unwrap().retain(|k, _| keep(k));
            keep(&mut document["properties"], |key| !["launches", "experiment"].contains(&key));
            keep(&mut document["$defs"], |key| ["Arguments", "Figures", "RunStatus", "SemVer"].contains(&key));
        }
        ("summary", _) => {
            document["required"].as_array_mut().unwrap().push(json!("launches"));
            document["properties"]["launches"]["type"] = json!("array");
        }
        ("report" | "probe", _) => drop(document.as_object_mut().unwrap().remove("description")),
        _ => {}
    }
    document["title"] = json!(format!("nccl-gate {} {}", schema.name, schema.version));
    document
}

#[test]
fn committed_schemas_match_the_types() {
    for schema in &SCHEMAS {
        let text = serde_json::to_string_pretty(&expected(schema)).unwrap() + "\n";
        assert_file_is_current(&format!("schemas/{}-{}.json", schema.name, schema.version), &text);
    }
}
