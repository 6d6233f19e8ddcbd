//! A secret's id on Azure: `vault/kind/name`, in lower case.

use std::fmt;

use undrift_core::{Claim, Create, Fault, SecretId, Vault};

use crate::fault::permanent;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Secret,
    Key,
    Certificate,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Secret, Self::Key, Self::Certificate];

    /// As it stands in an id, a URL and a role's action.
    pub fn plural(self) -> &'static str {
        match self {
            Self::Secret => "secrets",
            Self::Key => "keys",
            Self::Certificate => "certificates",
        }
    }

    pub fn singular(self) -> &'static str {
        self.plural().trim_end_matches('s')
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Item<'a> {
    pub vault: &'a str,
    pub kind: Kind,
    pub name: &'a str,
}

impl<'a> Item<'a> {
    /// Nothing that passes can change the meaning of a URL that it is put into.
    pub fn parse(id: &'a str) -> Result<Self, Fault> {
        let is_word = |word: &str| {
            (1..=127).contains(&word.len())
                && word.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
        };
        if let [vault, kind, name] = id.split('/').collect::<Vec<_>>()[..]
            && let Some(kind) = Kind::ALL.into_iter().find(|it| it.plural() == kind)
            && is_word(vault)
            && is_word(name)
        {
            return Ok(Self { vault, kind, name });
        }
        Err(permanent(format!(
            "`{id}` is not a name on Azure, which is VAULT/secrets/NAME, VAULT/keys/NAME or VAULT/certificates/NAME"
        )))
    }
}

impl fmt::Display for Item<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.vault, self.kind.plural(), self.name)
    }
}

/// The id of what is at a URL or path such as `/deletedsecrets/Name`, in the named vault.
pub(crate) fn id_at(vault: &str, url: &str) -> Result<SecretId, Fault> {
    let url = url.to_ascii_lowercase();
    let mut path = url.trim_start_matches("https://").split('/').skip(1);
    let (kind, name) = (path.next().unwrap_or_default(), path.next().unwrap_or_default());
    let id =
        format!("{}/{}/{name}", vault.to_ascii_lowercase(), kind.trim_start_matches("deleted"));
    Item::parse(&id)?;
    id.try_into().map_err(|error: undrift_core::InvalidName| permanent(error.to_string()))
}

/// The id that a person means by a name in any case, or by a URL in one of these vaults.
pub fn secret_id(typed: &SecretId, vaults: &[Vault]) -> Result<SecretId, Fault> {
    let typed = typed.to_lowercase();
    let holds = |vault: &&Vault| {
        typed.as_str().strip_prefix(&vault.url).is_some_and(|rest| rest.starts_with('/'))
    };
    match vaults.iter().find(holds) {
        Some(vault) => id_at(&vault.name, typed.as_str()),
        None if typed.as_str().starts_with("https://") => {
            Err(permanent(format!("{typed} is not in a vault that the configuration lists")))
        }
        None => Item::parse(typed.as_str()).map(|_| typed.clone()),
    }
}

/// Why a value in the configuration means nothing in these vaults, if it does not.
pub fn judge(claim: Claim<'_>, vaults: &[Vault]) -> Result<(), String> {
    let listed = |name: &str| {
        let found = vaults.iter().any(|vault| vault.name.eq_ignore_ascii_case(name));
        found.then_some(()).ok_or(format!("`{name}` is not one of azure.vaults, and a name starts with its vault's, as in `{}/secrets/db`", vaults.first().map_or("vault", |it| &it.name)))
    };
    match claim {
        Claim::Pattern(pattern) => {
            let is_plain = |word: &&str| !word.contains(['*', '?']);
            let mut words = pattern.split('/').take_while(is_plain);
            words.next().map_or(Ok(()), listed)?;
            match words.next() {
                Some(kind)
                    if !Kind::ALL.iter().any(|it| it.plural().eq_ignore_ascii_case(kind)) =>
                {
                    Err(format!(
                        "{pattern:?} can match nothing: after the vault come secrets, keys or certificates"
                    ))
                }
                _ => Ok(()),
            }
        }
        Claim::Principal(id) => {
            let shaped = id.split('-').map(str::len).eq([8, 4, 4, 4, 12])
                && id.chars().all(|c| c == '-' || c.is_ascii_hexdigit());
            shaped.then_some(()).ok_or(format!("{id:?} is not a principal's object id"))
        }
        Claim::Required(name, create) => {
            let name = name.to_ascii_lowercase();
            let item = Item::parse(&name).map_err(|fault| fault.to_string())?;
            listed(item.vault)?;
            match (item.kind, create) {
                (_, None)
                | (Kind::Secret, Some(Create::Value { .. }))
                | (Kind::Key, Some(Create::Key { .. })) => Ok(()),
                _ => Err(CREATES.into()),
            }
        }
        Claim::SealingKey => {
            Err("a vault seals its own backups, so there is no key to name".into())
        }
    }
}

pub(crate) const CREATES: &str =
    "`random` creates a secret and `key` a key; a certificate cannot be created";
