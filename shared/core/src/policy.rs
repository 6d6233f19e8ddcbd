//! Which secrets are protected, and whether writes are held.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::Rule;
use crate::{Config, OnChange, OnDelete, Quirks, Requirement, SecretId, Tags, Text};

const TAG: &str = "undrift";

/// Everything that the owner has decided, as the planner sees it.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub config: Arc<Config>,
    pub reach: Reach,
    pub quirks: Quirks,
    /// A hold on writes to every secret.
    pub pause: Option<Pause>,
    pub mass_guard_tripped: bool,
}

/// What the deployment's roles are able to do, which no configuration can widen.
#[derive(Clone, Debug, Default)]
pub struct Reach {
    /// They reach only the names that start with one of these. With none, they reach all.
    pub prefixes: Vec<String>,
    /// The key that they seal with. It outranks `escrow.kms_key`.
    pub key: Option<Text>,
    pub cannot_read_values: bool,
}

impl Reach {
    pub fn covers(&self, id: &SecretId) -> bool {
        self.prefixes.is_empty() || self.prefixes.iter().any(|it| id.as_str().starts_with(it))
    }
}

/// Why a write that is owed is not made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hold {
    Pause(Pause),
    MassGuard,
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
    pub on_value_change: OnChange,
    pub on_config_change: OnChange,
    /// Whether its value may be read.
    pub escrow: bool,
    pub retired_by: Vec<String>,
    pub required: Option<Requirement>,
    /// The tags that selection depends on, to be remembered in case they vanish.
    pub tags: Tags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Selector {
    /// The position of a `[[protect]]` rule, from 1.
    Rule(usize),
    Requirement,
    Tag,
}

impl Selection {
    pub fn only_watches(&self) -> bool {
        self.on_delete == OnDelete::Report
    }

    fn by(by: Selector, rule: &Rule) -> Self {
        Self {
            by,
            on_delete: rule.on_delete,
            on_value_change: rule.on_value_change,
            on_config_change: rule.on_config_change,
            escrow: rule.escrow,
            retired_by: rule.retired_by.clone(),
            required: None,
            tags: Tags::new(),
        }
    }
}

/// What `undrift=protect` gives.
impl Default for Selection {
    fn default() -> Self {
        Self::by(Selector::Tag, &Rule::default())
    }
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

impl Config {
    /// The position, from 1, of the first `[[protect]]` rule that matches.
    pub fn rule_for(&self, id: &SecretId, tags: &Tags) -> Option<usize> {
        (1..)
            .zip(&self.protect)
            .find_map(|(position, rule)| rule.matches(id, tags).then_some(position))
    }

    /// The positions of all its rules.
    pub fn rules(&self) -> impl Iterator<Item = usize> {
        1..=self.protect.len()
    }
}

impl Policy {
    /// Selects a secret on its own name and tags: the first matching rule, else a
    /// requirement, else the tag.
    pub fn select(&self, id: &SecretId, tags: &Tags) -> Result<Selection, Unselected> {
        self.choose(id, tags).map(|selection| self.restrain(selection))
    }

    /// Applies `report_only`, which has no say in what is selected.
    fn restrain(&self, mut selection: Selection) -> Selection {
        if self.config.report_only {
            selection.on_delete = OnDelete::Report;
            for mode in [&mut selection.on_value_change, &mut selection.on_config_change] {
                if *mode == OnChange::Revert {
                    *mode = OnChange::Report;
                }
            }
        }
        selection
    }

    fn choose(&self, id: &SecretId, tags: &Tags) -> Result<Selection, Unselected> {
        let rules = &self.config.protect;
        let required = self.requirement(id).cloned();
        let selection = match self.config.rule_for(id, tags) {
            Some(position) => Selection::by(Selector::Rule(position), &rules[position - 1]),
            None if required.is_some() => Selection::by(Selector::Requirement, &Rule::default()),
            None => read_tag(tags)?,
        };
        if !self.reach.covers(id) {
            return Err(Unselected::OutsidePrefix);
        }

        let matters =
            |key: &str| key == TAG || rules.iter().any(|rule| rule.tags.contains_key(key));
        let mut tags = tags.clone();
        tags.retain(|key, _| matters(key));
        Ok(Selection { required, tags, ..selection })
    }

    pub(crate) fn requirement(&self, id: &SecretId) -> Option<&Requirement> {
        let required = self.config.require.iter().find(|entry| entry.name == *id);
        required.filter(|_| self.reach.covers(id))
    }

    /// The required secrets that are within reach.
    pub fn required(&self) -> impl Iterator<Item = &SecretId> {
        self.config.require.iter().map(|entry| &entry.name).filter(|id| self.reach.covers(id))
    }

    /// Without one there are no snapshots, and only a scheduled deletion can be undone.
    pub(crate) fn sealing_key(&self) -> Option<Text> {
        self.reach.key.clone().or_else(|| self.config.escrow.kms_key.clone())
    }

    pub fn escrows_value(&self, selection: &Selection) -> bool {
        selection.escrow && !self.reach.cannot_read_values && self.sealing_key().is_some()
    }

    /// Selects a secret that is protected already, and was last selected with `remembered`.
    ///
    /// A tag that vanishes never weakens protection, because tools edit tags by removing and
    /// adding them. Of changes to tags, only `undrift=off` ends it, and only where the tag gave it.
    pub(crate) fn reselect(
        &self,
        id: &SecretId,
        remembered: &Tags,
        seen: &Tags,
    ) -> Result<Selection, Unselected> {
        if let Ok(selection) = self.choose(id, seen)
            && selection.on_delete == OnDelete::Repair
        {
            return Ok(self.restrain(selection));
        }
        let mut both = remembered.clone();
        both.extend(seen.clone());
        self.select(id, &both).or_else(|why| match self.select(id, remembered) {
            Ok(before) if why != Unselected::Off || before.by != Selector::Tag => Ok(before),
            _ => Err(why),
        })
    }
}

fn read_tag(tags: &Tags) -> Result<Selection, Unselected> {
    let value = tags.get(TAG).ok_or(Unselected::NoMatch)?;
    match value.trim().to_ascii_lowercase().as_str() {
        "protect" => Ok(Selection::default()),
        "watch" => {
            Ok(Selection { on_delete: OnDelete::Report, escrow: false, ..Selection::default() })
        }
        "off" => Err(Unselected::Off),
        _ => Err(Unselected::UnknownTag(value.as_str().into())),
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rule(position) => write!(f, "rule {position}"),
            Self::Requirement => f.write_str("require"),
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
            Self::OutsidePrefix => f.write_str("it is outside the deployment's prefix or vaults"),
        }
    }
}

impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "until {:.0}, by {}: {}", self.until, self.by, self.reason)
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pause(pause) => pause.fmt(f),
            Self::MassGuard => f.write_str("by the mass guard, until `undrift resume`"),
        }
    }
}
