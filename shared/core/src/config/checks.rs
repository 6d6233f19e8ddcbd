//! The values in the file that need more than a type to be right.

use std::collections::BTreeSet;
use std::fmt;

use globset::{Glob, GlobSet};
use serde::de::{self, Error as _, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Requirement, Rule};
use crate::Text;

const MAX_RULES: usize = 1000;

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

    /// A pattern that lower case would spoil, as it does `[Z-a]`, is left as it is.
    pub fn fold_case(&mut self) {
        for glob in &mut self.patterns {
            if let Ok(folded) = Glob::new(&glob.glob().to_ascii_lowercase()) {
                *glob = folded;
            }
        }
        if let Ok(compiled) = GlobSet::new(&self.patterns) {
            self.compiled = compiled;
        }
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

pub(super) fn names<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Globs>, D::Error> {
    let globs = Globs::deserialize(from)?;
    if globs.patterns.is_empty() {
        return Err(D::Error::custom(
            "an empty list matches nothing: leave the key out to match every name",
        ));
    }
    Ok(Some(globs))
}

pub(super) fn rules<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Rule>, D::Error> {
    let rules = Vec::<Rule>::deserialize(from)?;
    match rules.len() {
        0..=MAX_RULES => Ok(rules),
        count => {
            Err(D::Error::custom(format!("there are {count} rules, and the limit is {MAX_RULES}")))
        }
    }
}

pub(super) fn attempts<'de, D: Deserializer<'de>>(from: D) -> Result<u32, D::Error> {
    u32::deserialize(from)
        .ok()
        .filter(|count| (1..=1000).contains(count))
        .ok_or_else(|| D::Error::custom("expected a whole number from 1 to 1000"))
}

pub(super) fn stack_name<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    let name = String::deserialize(from)?;
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        return Err(D::Error::custom(format!(
            "{name:?} is not a deployment's name, which has letters, digits and hyphens"
        )));
    }
    Ok(Some(name))
}

pub(super) fn requirements<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Vec<Requirement>, D::Error> {
    let entries = Vec::<Requirement>::deserialize(from)?;
    let mut names = BTreeSet::new();
    for Requirement { name, .. } in &entries {
        if name.as_str().contains(['*', '?', ':']) {
            return Err(D::Error::custom(format!(
                "`{name}` is a pattern, an ARN or a URL, and a requirement takes one secret's name"
            )));
        }
        if !names.insert(name) {
            return Err(D::Error::custom(format!("`{name}` is required twice")));
        }
    }
    Ok(entries)
}

pub(super) fn key<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Text>, D::Error> {
    let key = String::deserialize(from)?;
    if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(D::Error::custom(format!("{key:?} is not a key's id, alias or ARN")));
    }
    Ok(Some(key.into()))
}
