//! What the file asks of its store, for the store's adapter to judge.

use serde::Deserialize;
use toml::Spanned;

use super::{Config, ConfigError, Create, OnChange, read};
use crate::Quirks;

/// A value that is well formed, and may still mean nothing to one store. Such a value would leave
/// secrets unprotected without a word.
#[derive(Clone, Copy, Debug)]
pub enum Claim<'a> {
    Pattern(&'a str),
    Principal(&'a str),
    Required(&'a str, Option<Create>),
    SealingKey,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct File {
    protect: Vec<Rule>,
    require: Vec<Requirement>,
    escrow: Escrow,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rule {
    names: Vec<Spanned<String>>,
    except: Vec<Spanned<String>>,
    retired_by: Vec<Spanned<String>>,
    on_value_change: Option<Spanned<OnChange>>,
}

#[derive(Deserialize)]
struct Requirement {
    name: Spanned<String>,
    create: Option<Create>,
}

#[derive(Default, Deserialize)]
struct Escrow {
    kms_key: Option<Spanned<String>>,
}

impl Config {
    /// Checks a file that [`Config::parse`] has read against what its store can do.
    pub fn check(
        text: &str,
        quirks: Quirks,
        judge: impl Fn(Claim<'_>) -> Result<(), String>,
    ) -> Result<(), ConfigError> {
        let File { protect, require, escrow } = read(text)?;
        let ask = |key: String, value: &Spanned<String>, claim| {
            judge(claim).map_err(|why| ConfigError::at(text, value.span().start, Some(key), &why))
        };
        for (index, rule) in protect.iter().enumerate() {
            let key = |key| format!("protect[{index}].{key}");
            for (name, patterns) in [("names", &rule.names), ("except", &rule.except)] {
                patterns
                    .iter()
                    .try_for_each(|it| ask(key(name), it, Claim::Pattern(it.get_ref())))?;
            }
            for principal in &rule.retired_by {
                ask(key("retired_by"), principal, Claim::Principal(principal.get_ref()))?;
            }
            if let Some(mode) = &rule.on_value_change
                && (*mode.get_ref() == OnChange::Revert && quirks.cannot_rewind)
            {
                let why = "this store cannot make an older version current: use \"report\"";
                return Err(ConfigError::at(
                    text,
                    mode.span().start,
                    Some(key("on_value_change")),
                    why,
                ));
            }
        }
        for (index, Requirement { name, create }) in require.iter().enumerate() {
            ask(format!("require[{index}]"), name, Claim::Required(name.get_ref(), *create))?;
        }
        escrow.kms_key.iter().try_for_each(|it| ask("escrow.kms_key".into(), it, Claim::SealingKey))
    }
}
