//! The ids of secrets, versions, jobs, workers and snapshots.

use std::hash::Hasher;
use std::str::FromStr;
use std::sync::Arc;

use derive_more::Display;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::SafeText;

/// Names one secret within a deployment. Rules match this text, and people type it.
///
/// A store with several vaults or kinds of item puts those in front of the name. Clones share the
/// text, because a sweep holds every name.
#[derive(Clone, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(SerializeDisplay, Deserialize)]
#[serde(try_from = "String")]
pub struct SecretId(Arc<str>);

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a secret's name: a name is 1 to 1,024 ASCII characters, with no spaces")]
pub struct InvalidName(SafeText);

impl SecretId {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    #[must_use]
    pub fn to_lowercase(&self) -> Self {
        Self(self.0.to_ascii_lowercase().into())
    }

    /// The name as the last argument of a command that a person will paste into a shell.
    pub fn as_argument(&self) -> String {
        // Quoting fails only on a NUL, which a name cannot hold.
        let quoted = shlex::try_quote(&self.0).unwrap_or_default();
        let end_of_flags = if self.0.starts_with('-') { "-- " } else { "" };
        format!("{end_of_flags}{quoted}")
    }

    /// The command line that runs `subcommand` on this secret.
    pub fn command(&self, subcommand: &str) -> String {
        format!("undrift {subcommand} {}", self.as_argument())
    }
}

/// Stored hashes depend on this, so it must give the same result in every build.
pub(crate) fn stable_hash(text: &str) -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(text.as_bytes());
    hasher.finish()
}

impl TryFrom<String> for SecretId {
    type Error = InvalidName;

    fn try_from(name: String) -> Result<Self, InvalidName> {
        if (1..=1024).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_graphic()) {
            Ok(Self(name.into()))
        } else {
            Err(InvalidName(name.into()))
        }
    }
}

impl FromStr for SecretId {
    type Err = InvalidName;

    fn from_str(name: &str) -> Result<Self, InvalidName> {
        name.to_owned().try_into()
    }
}

/// Tells a secret from an earlier or later one with the same name. On AWS it is the full ARN.
#[derive(Clone, Debug, Default, Display, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity(pub SafeText);

/// Identifies one value of a secret without revealing anything about it.
#[derive(Clone, Debug, Display, PartialEq, Eq, Serialize, Deserialize)]
pub struct VersionId(pub SafeText);

macro_rules! random_id {
    ($name:ident) => {
        /// A random 128-bit number, written in hex.
        #[derive(Clone, Copy, Debug, Display, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
        #[display("{_0:032x}")]
        pub struct $name(pub u128);

        impl FromStr for $name {
            type Err = &'static str;

            fn from_str(hex: &str) -> Result<Self, Self::Err> {
                let number = u128::from_str_radix(hex, 16);
                number.map(Self).map_err(|_| "an id or token is up to 32 hex digits")
            }
        }
    };
}

random_id!(JobId);
random_id!(WorkerId);
random_id!(SnapshotId);
random_id!(RedriveToken);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_pasted_into_a_shell_stays_one_argument() {
        for name in ["prod/db", "rds!db-1", "$(reboot)", "a'b;c", "--all"] {
            let id: SecretId = name.parse().unwrap();
            let mut words = shlex::split(&id.as_argument()).unwrap();
            assert_eq!(words.pop().unwrap(), name);
            assert_eq!(words == ["--"], name.starts_with('-'));
        }
        let hostile: SecretId = "$(reboot)".parse().unwrap();
        assert_eq!(hostile.as_argument(), "'$(reboot)'");
    }

    #[test]
    fn empty_long_and_unprintable_names_are_refused() {
        for name in ["", "a b", "a\u{1b}[2J", &"x".repeat(1025)] {
            assert!(name.parse::<SecretId>().is_err(), "{name:?}");
        }
        assert!("x".repeat(1024).parse::<SecretId>().is_ok());
    }
}
