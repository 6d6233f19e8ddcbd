//! Which secrets are protected, and whether writes are held.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::Rule;
use crate::{Config, OnDelete, SecretId, Tags, Text};

const TAG: &str = "undrift";

/// Everything that the owner has decided, as the planner sees it.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub config: Arc<Config>,
    /// The deployment's roles reach only the names that start with this.
    pub prefix: String,
    /// A hold on writes to every secret.
    pub pause: Option<Pause>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pause {
    pub until: Timestamp,
    pub reason: Text,
    pub by: Text,
}

/// Why a secret is protected, and how.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    pub by: Selector,
    pub on_delete: OnDelete,
    /// The tags that selection depends on, to be remembered in case they vanish.
    pub tags: Tags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Selector {
    /// The position of a `[[protect]]` rule, from 1.
    Rule(usize),
    Tag,
}

/// Why a secret is not protected.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unselected {
    NoMatch,
    /// It is tagged `undrift=off`, and no rule outranks that.
    Off,
    /// Its `undrift` tag has a value that means nothing.
    UnknownTag(Text),
    /// It would be protected, but the deployment's roles cannot reach it.
    OutsidePrefix,
}

impl Rule {
    fn matches(&self, id: &SecretId, tags: &Tags) -> bool {
        let name = id.as_str();
        self.names.as_ref().is_none_or(|names| names.matches(name))
            && !self.except.as_ref().is_some_and(|names| names.matches(name))
            && self.tags.iter().all(|(key, value)| tags.get(key) == Some(value))
    }
}

impl Policy {
    /// Selects a secret on its own name and tags: the first matching rule, else the tag.
    pub fn select(&self, id: &SecretId, tags: &Tags) -> Result<Selection, Unselected> {
        let rules = &self.config.protect;
        let (by, on_delete) = match rules.iter().position(|rule| rule.matches(id, tags)) {
            Some(index) => (Selector::Rule(index + 1), rules[index].on_delete),
            None => (Selector::Tag, read_tag(tags)?),
        };
        if !id.as_str().starts_with(&self.prefix) {
            return Err(Unselected::OutsidePrefix);
        }
        let matters =
            |key: &str| key == TAG || rules.iter().any(|rule| rule.tags.contains_key(key));
        let mut tags = tags.clone();
        tags.retain(|key, _| matters(key));
        Ok(Selection { by, on_delete, tags })
    }

    /// Selects a secret that is protected already, and was last selected with `remembered`.
    ///
    /// A tag that vanishes never weakens protection, because tools edit tags by removing and
    /// adding them. Of changes to tags, only `undrift=off` ends it, and only where the tag gave it.
    pub fn reselect(
        &self,
        id: &SecretId,
        remembered: &Tags,
        seen: &Tags,
    ) -> Result<Selection, Unselected> {
        if let Ok(selection) = self.select(id, seen)
            && selection.on_delete == OnDelete::Repair
        {
            return Ok(selection);
        }
        let mut both = remembered.clone();
        both.extend(seen.clone());
        self.select(id, &both).or_else(|why| match self.select(id, remembered) {
            Ok(before) if why != Unselected::Off || before.by != Selector::Tag => Ok(before),
            _ => Err(why),
        })
    }
}

fn read_tag(tags: &Tags) -> Result<OnDelete, Unselected> {
    let value = tags.get(TAG).ok_or(Unselected::NoMatch)?;
    match value.trim().to_ascii_lowercase().as_str() {
        "protect" => Ok(OnDelete::Repair),
        "watch" => Ok(OnDelete::Report),
        "off" => Err(Unselected::Off),
        _ => Err(Unselected::UnknownTag(value.as_str().into())),
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rule(position) => write!(f, "rule {position}"),
            Self::Tag => f.write_str("tag"),
        }
    }
}

impl fmt::Display for Unselected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoMatch => f.write_str("no rule or tag selects it"),
            Self::Off => f.write_str("it is tagged undrift=off"),
            Self::UnknownTag(value) => {
                write!(f, "its undrift tag is {:?}, not protect, watch or off", value.as_str())
            }
            Self::OutsidePrefix => f.write_str("its name is outside the deployment's prefix"),
        }
    }
}

impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "until {:.0}, by {}: {}", self.until, self.by, self.reason)
    }
}
