//! `undrift.toml`: its keys, defaults and errors.

use std::fmt;

use globset::{Glob, GlobSet};
use jiff::SignedDuration;
use serde::de::{self, Error as _, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Tags, Text, duration};

const MAX_RULES: usize = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The stack to talk to. Without one, commands work on a state file.
    #[serde(deserialize_with = "stack_name", skip_serializing_if = "Option::is_none")]
    pub deployment: Option<String>,
    /// How long a secret must stay gone before it counts as lost, so that a deploy that replaces
    /// it wins the name.
    #[serde(serialize_with = "duration::serialize", deserialize_with = "duration::any")]
    pub recreate_after: SignedDuration,
    #[serde(deserialize_with = "rules", skip_serializing_if = "Vec::is_empty")]
    pub(crate) protect: Vec<Rule>,
    pub retry: Retry,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [[protect]] table")]
pub(crate) struct Rule {
    #[serde(deserialize_with = "names", skip_serializing_if = "Option::is_none")]
    pub names: Option<Globs>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub except: Option<Globs>,
    #[serde(skip_serializing_if = "Tags::is_empty")]
    pub tags: Tags,
    pub on_delete: OnDelete,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnDelete {
    #[default]
    Repair,
    Report,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [retry] table")]
pub struct Retry {
    #[serde(deserialize_with = "attempts")]
    pub attempts: u32,
    #[serde(serialize_with = "duration::serialize", deserialize_with = "duration::positive")]
    pub first_delay: SignedDuration,
    #[serde(serialize_with = "duration::serialize", deserialize_with = "duration::positive")]
    pub max_delay: SignedDuration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            deployment: None,
            recreate_after: SignedDuration::from_mins(2),
            protect: Vec::new(),
            retry: Retry::default(),
        }
    }
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            attempts: 12,
            first_delay: SignedDuration::from_secs(5),
            max_delay: SignedDuration::from_mins(15),
        }
    }
}

/// A mistake in the file, with its place.
#[derive(Debug, thiserror::Error)]
pub struct ConfigError {
    line: usize,
    /// Absent when the file is not TOML at all.
    key: Option<Text>,
    problem: Text,
    source_line: Text,
}

impl Config {
    /// The largest file that is read.
    pub const MAX_BYTES: u64 = 1 << 20;

    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        let locate = |error: &toml::de::Error, key: Option<String>| {
            let offset = error.span().map_or(0, |span| span.start);
            let line = text.get(..offset).unwrap_or(text).matches('\n').count();
            ConfigError {
                line: line + 1,
                key: key.map(Text::from),
                problem: error.message().into(),
                source_line: text.lines().nth(line).unwrap_or_default().trim().into(),
            }
        };
        let document = toml::Deserializer::parse(text).map_err(|error| locate(&error, None))?;
        serde_path_to_error::deserialize(document)
            .map_err(|error| locate(error.inner(), Some(error.path().to_string())))
    }

    /// The settings in force, defaults included, as a file that [`Config::parse`] reads.
    ///
    /// # Panics
    /// Never: every field has a TOML form.
    pub fn to_toml(&self) -> String {
        toml::to_string(self).expect("every field has a TOML form")
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}", self.line)?;
        if let Some(key) = &self.key {
            write!(f, ", key `{key}`")?;
        }
        write!(f, ": {}\n  {} | {}", self.problem, self.line, self.source_line)
    }
}

/// Patterns over names, in which `*` crosses `/`.
#[derive(Clone, Debug)]
pub(crate) struct Globs {
    patterns: Vec<Glob>,
    compiled: GlobSet,
}

impl Globs {
    pub fn matches(&self, name: &str) -> bool {
        self.compiled.is_match(name)
    }
}

impl PartialEq for Globs {
    fn eq(&self, other: &Self) -> bool {
        self.patterns == other.patterns
    }
}

impl Serialize for Globs {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.patterns.iter().map(Glob::glob))
    }
}

impl<'de> Deserialize<'de> for Globs {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let patterns = Vec::<Pattern>::deserialize(from)?;
        let patterns: Vec<Glob> = patterns.into_iter().map(|pattern| pattern.0).collect();
        let compiled = GlobSet::new(&patterns).map_err(D::Error::custom)?;
        Ok(Self { patterns, compiled })
    }
}

struct Pattern(Glob);

/// Through a visitor, so that an error has the line of the pattern and not of its list.
impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_str(PatternVisitor).map(Self)
    }
}

struct PatternVisitor;

impl Visitor<'_> for PatternVisitor {
    type Value = Glob;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a pattern in quotes, such as \"prod/*\"")
    }

    /// A pattern that can match nothing would leave its secrets unprotected without a word.
    fn visit_str<E: de::Error>(self, text: &str) -> Result<Glob, E> {
        if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            let why = "a secret's name is ASCII, with no spaces";
            return Err(E::custom(format!("{text:?} can match nothing: {why}")));
        }
        if text.starts_with("arn:") {
            return Err(E::custom(format!("{text:?} is an ARN, and patterns match names")));
        }
        Glob::new(text).map_err(E::custom)
    }
}

fn names<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Globs>, D::Error> {
    let globs = Globs::deserialize(from)?;
    if globs.patterns.is_empty() {
        return Err(D::Error::custom(
            "an empty list matches nothing: leave the key out to match every name",
        ));
    }
    Ok(Some(globs))
}

fn rules<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Rule>, D::Error> {
    let rules = Vec::<Rule>::deserialize(from)?;
    match rules.len() {
        0..=MAX_RULES => Ok(rules),
        count => {
            Err(D::Error::custom(format!("there are {count} rules, and the limit is {MAX_RULES}")))
        }
    }
}

fn attempts<'de, D: Deserializer<'de>>(from: D) -> Result<u32, D::Error> {
    u32::deserialize(from)
        .ok()
        .filter(|count| (1..=1000).contains(count))
        .ok_or_else(|| D::Error::custom("expected a whole number from 1 to 1000"))
}

fn stack_name<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    let name = String::deserialize(from)?;
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        return Err(D::Error::custom(format!(
            "{name:?} is not a deployment's name, which has letters, digits and hyphens"
        )));
    }
    Ok(Some(name))
}
