//! Telling which secret an observation is of, where the store does not say.

use jiff::{SignedDuration, Timestamp};

use crate::{Identity, Observation, Record, Secret, VersionId};

/// More than a slow read and the skew between two clocks.
const CLEARLY_AFTER: SignedDuration = SignedDuration::from_secs(20);

/// How far a [`Secret`]'s `identity` and `version` can be taken at their word. `made` is when its
/// current version was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lineage {
    /// Both are the store's own.
    Stated,
    /// A secret is known by its versions, which it keeps for life, and `versions` has them all.
    Versions { made: Timestamp },
    /// No version is named, as in a listing.
    Hidden { made: Timestamp },
}

impl Lineage {
    pub(crate) fn made(self) -> Option<Timestamp> {
        match self {
            Self::Stated => None,
            Self::Versions { made } | Self::Hidden { made } => Some(made),
        }
    }
}

impl VersionId {
    /// Stands for whichever of these is current, where the store's clock is too coarse to tell.
    pub fn one_of(ids: &[String]) -> Self {
        Self(ids.join("+").into())
    }

    fn is_among(&self, versions: &[Self]) -> bool {
        self.0.as_str().split('+').any(|id| versions.iter().any(|it| it.0.as_str() == id))
    }
}

impl Record {
    /// Gives an observation the identity and the version by which this record knows them.
    /// Everything that is planned on passes through here first.
    pub fn identify(&self, mut seen: Observation) -> Observation {
        if let Observation::Live(secret) | Observation::Recoverable { secret, .. } = &mut seen {
            match secret.lineage {
                Lineage::Stated => {}
                Lineage::Versions { .. } => self.identify_by_versions(secret),
                Lineage::Hidden { made } => self.identify_by_time(secret, made),
            }
        }
        seen
    }

    fn identify_by_versions(&self, secret: &mut Secret) {
        let baseline = self.baseline.iter().map(|it| (&it.identity, &it.version));
        let mut known = baseline.chain(self.sight.iter().map(|it| (&it.identity, &it.version)));
        // One that only a listing has shown has no version to be told from another by.
        let same = known
            .find(|(_, version)| version.as_ref().is_none_or(|it| it.is_among(&secret.versions)));
        if let Some((identity, _)) = same {
            secret.identity = identity.clone();
        }
    }

    /// A version that was not seen before is taken for a new one of the same secret, unless it was
    /// made after that secret was seen to be down.
    fn identify_by_time(&self, secret: &mut Secret, made: Timestamp) {
        let Some(sight) = &self.sight else { return };
        if sight.made == Some(made) {
            (secret.identity, secret.version) = (sight.identity.clone(), sight.version.clone());
            return;
        }
        secret.version = Some(VersionId(format!("of {made:.0}").into()));
        secret.identity = match sight.down {
            Some(down) if down + CLEARLY_AFTER < made => {
                Identity(format!("{} of {made:.0}", secret.identity.0).into())
            }
            _ => sight.identity.clone(),
        };
    }
}
