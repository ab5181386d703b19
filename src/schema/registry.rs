//! The schemas built into the binary, and validation against them.

use std::sync::OnceLock;

use itertools::Itertools;
use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, Validator};
use semver::Version;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::model::{Code, Finding, Refusal, Result, words};

/// A systematic fault repeats in every row; this many show the pattern.
const MOST_ERRORS: usize = 100;

pub struct Schema {
    pub name: &'static str,
    pub version: Version,
    pub text: &'static str,
    validator: OnceLock<Validator>,
}

macro_rules! schema {
    ($name:literal, $major:literal, $minor:literal) => {
        Schema {
            name: $name,
            version: Version::new($major, $minor, 0),
            text: include_str!(concat!("../../schemas/", $name, "-", $major, ".", $minor, ".0.json")),
            validator: OnceLock::new(),
        }
    };
}

/// By name, oldest version first.
pub static SCHEMAS: [Schema; 7] = [
    schema!("baseline", 1, 0),
    schema!("plan", 1, 0),
    schema!("policy", 1, 0),
    schema!("probe", 1, 0),
    schema!("report", 1, 0),
    schema!("summary", 0, 1),
    schema!("summary", 1, 0),
];

impl Schema {
    /// The schema that reads this version: the newest of the same line, or the newest of all for `None`.
    pub fn find(name: &str, version: Option<&Version>) -> Result<&'static Self, String> {
        // Under semver, each 0.x is a line of its own.
        let line = |version: &Version| (version.major, if version.major == 0 { version.minor } else { 0 });
        let named = || SCHEMAS.iter().filter(|schema| schema.name == name);
        named().rfind(|schema| version.is_none_or(|version| line(version) == line(&schema.version))).ok_or_else(|| {
            match version.filter(|_| named().next().is_some()) {
                Some(version) => {
                    let known = named().map(|schema| &schema.version).join(" and ");
                    format!("{name} version {version} is not known; this release reads the lines of {known}")
                }
                None => format!("there is no schema named `{name}`; see `nccl-gate schema list`"),
            }
        })
    }

    /// Validates a document against the schema that its `schema_version` picks, and then reads it.
    pub fn read<T: DeserializeOwned>(name: &str, file: &str, text: &str) -> Result<T> {
        let refuse = |code, message: String| Refusal::from(Finding::new(code, message).in_file(file));
        let document: Value = serde_json::from_str(text)
            .map_err(|error| refuse(Code::Unreadable, format!("is not whole JSON: {error}")))?;
        let stated = &document["schema_version"];
        let version = stated.as_str().and_then(|text| text.parse().ok()).ok_or_else(|| {
            refuse(
                Code::SchemaViolation,
                format!("/schema_version: expected a version such as \"1.0.0\", found {}", describe(stated)),
            )
        })?;
        let schema = Self::find(name, Some(&version)).map_err(|message| refuse(Code::UnknownSchema, message))?;
        Refusal::on_errors(schema.violations(&document).into_iter().map(|finding| finding.in_file(file)))?;
        // Reading the text again, and not the value, refuses duplicate keys and gives line numbers.
        serde_json::from_str(text).map_err(|error| refuse(Code::SchemaViolation, words::excerpt(&error.to_string())))
    }

    pub fn violations(&self, document: &Value) -> Vec<Finding> {
        let validator = self.validator.get_or_init(|| {
            let schema: Value = serde_json::from_str(self.text).expect("built-in schemas are JSON");
            jsonschema::options().offline().build(&schema).expect("built-in schemas are valid")
        });
        if validator.is_valid(document) {
            return Vec::new();
        }
        let finding = |error: ValidationError| {
            let pointer = error.instance_path();
            let message = match error.kind() {
                ValidationErrorKind::Required { property } => {
                    format!("{pointer}/{}: expected this key, found nothing", property.as_str().unwrap_or_default())
                }
                _ => format!("{pointer}: expected {}, found {}", self.expectation(&error), describe(error.instance())),
            };
            Finding::new(Code::SchemaViolation, format!("{message} ({} {})", self.name, self.version))
        };
        validator.iter_errors(document).take(MOST_ERRORS).map(finding).collect()
    }

    /// The keyword that failed, with its value: `type "integer"`, `minimum 0`.
    fn expectation(&self, error: &ValidationError) -> String {
        let schema: Value = serde_json::from_str(self.text).unwrap_or_default();
        let wanted = schema.pointer(error.schema_path().as_str()).map(Value::to_string).unwrap_or_default();
        format!("{} {}", error.kind().keyword(), words::excerpt(&wanted))
    }
}

/// Never prints what a container holds, which could be an environment.
fn describe(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("an array of {}", items.len()),
        Value::Object(_) => "an object".to_owned(),
        scalar => words::excerpt(&scalar.to_string()),
    }
}
