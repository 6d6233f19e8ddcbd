//! What the oracle remembers about one secret while it reads a history.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use jiff::Timestamp;
use undrift_core::{GoBack, Identity, VersionId};
use undrift_sim::{Provider, SecondCopyObject, StoredSecret, is_parameter};

use crate::seeded::actions::UserAction;
use crate::seeded::record::SavedRecord;
use crate::seeded::setup::Setup;

/// The error says which rule was broken.
pub type RuleResult = Result<(), String>;

pub fn rule(holds: bool, otherwise: &str) -> RuleResult {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}

/// What the oracle knows about one secret name.
#[expect(clippy::struct_excessive_bools, reason = "the flags are independent")]
pub struct SecretModel<'a> {
    pub setup: &'a Setup,
    pub name: &'static str,
    pub now: Timestamp,
    /// Every actual state so far, and when it began.
    pub actual_states: Vec<(Timestamp, Option<&'a StoredSecret>)>,
    /// Every action and command so far.
    pub actions: BTreeSet<UserAction>,
    /// The identities that a user created after the first, and whether each was tagged.
    pub replacements: Vec<(&'a Identity, bool)>,
    /// From the return of `retire` until a command that could undo it.
    pub retired: bool,
    /// Whether `retire` has returned, with no `retire --undo` since.
    pub retire_requested: bool,
    /// The start and end of the pause of this secret, and of the pause of all secrets.
    pub paused: [Option<(Timestamp, Timestamp)>; 2],
    pub saved: Rc<SavedRecord>,
    /// The record in the line that is being checked, if it has one.
    pub saving: Rc<SavedRecord>,
    /// By process: whether its last direct read was answered, with "gone".
    pub saw_gone: BTreeMap<u8, bool>,
    /// By process: the secret as it actually was at its last read before a write.
    pub checked: BTreeMap<u8, Option<&'a StoredSecret>>,
    /// By process: whether the last record that it saved had an intent and a lease.
    pub saved_intent: BTreeMap<u8, bool>,
    pub write_failures: WriteFailures,
    /// The time of the last fault that can prevent a failure from being saved.
    pub last_extra_try: Timestamp,
    /// Whether a write has brought it back since the last notice.
    pub notice_pending: bool,
    /// Whether a notice has said that a repair was interrupted. Its write may take effect later.
    pub interruption_reported: bool,
    pub notices: Vec<(Timestamp, &'static str)>,
    pub dead_letters: Vec<String>,
    pub parked_metrics: usize,
    /// Whether any fault has occurred, apart from faults in the delivery of events.
    pub had_fault: bool,
    pub intent: IntentState,
    pub guards: GuardState,
    pub snapshots: SnapshotState,
    pub reported: NoticeState,
    pub going_back: GoingBackState<'a>,
    pub parameter: ParameterState,
    pub newest_copy: Option<&'a SecondCopyObject>,
    pub is_marked_retired: bool,
    /// Whether all writes and notices should have stopped.
    pub must_be_idle: bool,
    /// Whether something has happened that `docs/reliability.md` gives as a limit.
    pub is_past_a_limit: bool,
}

/// What the rules in `intent` remember.
#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "the flags are independent")]
pub struct IntentState {
    /// From a `restore` until a saved record shows that it is done.
    pub restoring: bool,
    /// Whether that command is still running.
    pub command_running: bool,
    /// Whether undrift has handled an event that shows that the current deletion was intended.
    pub deletion_intended: bool,
    /// Whether the `retire --undo` that is running found it retired, and has been run only once.
    pub undoing: bool,
    pub last_write: Option<Timestamp>,
}

/// What the rules in `guards` remember.
#[derive(Default)]
pub struct GuardState {
    /// When it was first deleted, and when it was last deleted.
    pub deleted_at: Option<(Timestamp, Timestamp)>,
    pub got_deletion_event: bool,
    pub recoveries: Vec<Timestamp>,
    /// When the mass guard tripped, if there has been no `resume` since.
    pub tripped: Option<Timestamp>,
}

/// What the rules in `snapshots` remember.
#[derive(Default)]
pub struct SnapshotState {
    /// The versions that a saved baseline has had a snapshot of, with the value.
    pub with_value: BTreeSet<String>,
    pub under_new_key: BTreeSet<String>,
    pub values_read: usize,
    pub a_read_has_failed: bool,
}

/// What the rules in `going_back` remember.
#[derive(Default)]
pub struct GoingBackState<'a> {
    /// These two are cleared by any later action that could change the result.
    pub previewed: Option<&'a GoBack>,
    pub requested: Option<&'a GoBack>,
    pub with_snapshot: Vec<&'a VersionId>,
}

/// What the rules in `parameters` remember.
#[derive(Default)]
pub struct ParameterState {
    /// Whether its record said that it was there, when it was last deleted.
    pub was_known: bool,
    /// When a record first showed the one that has the name now.
    pub recorded_at: Option<Timestamp>,
    /// The time of a user's last change, until its event reaches a worker.
    pub no_event_since: Option<Timestamp>,
}

/// What the rules in `notices` remember.
#[derive(Default)]
pub struct NoticeState {
    /// Every notice about it, or about many.
    pub text: String,
    pub outage_reported: bool,
    /// The secrets that undrift has created under the name.
    pub created: Vec<Identity>,
}

/// The failed writes since a user last did anything, or a write last succeeded.
#[derive(Default)]
pub struct WriteFailures {
    pub failures: u32,
    pub denials: u32,
    pub last_denial: Option<Timestamp>,
    /// Faults that can prevent a failure from being saved. Each allows one more call.
    pub extra_tries: u32,
}

impl<'a> SecretModel<'a> {
    pub fn new(setup: &'a Setup, name: &'static str) -> Self {
        Self {
            setup,
            name,
            now: Timestamp::MIN,
            actual_states: vec![(Timestamp::UNIX_EPOCH, None)],
            actions: BTreeSet::new(),
            replacements: Vec::new(),
            retired: false,
            retire_requested: false,
            paused: [None; 2],
            saved: Rc::default(),
            saving: Rc::default(),
            saw_gone: BTreeMap::new(),
            checked: BTreeMap::new(),
            saved_intent: BTreeMap::new(),
            write_failures: WriteFailures::default(),
            last_extra_try: Timestamp::MIN,
            notice_pending: false,
            interruption_reported: false,
            notices: Vec::new(),
            dead_letters: Vec::new(),
            parked_metrics: 0,
            had_fault: false,
            intent: IntentState::default(),
            guards: GuardState::default(),
            snapshots: SnapshotState::default(),
            reported: NoticeState::default(),
            going_back: GoingBackState::default(),
            parameter: ParameterState::default(),
            newest_copy: None,
            is_marked_retired: false,
            must_be_idle: false,
            is_past_a_limit: false,
        }
    }

    /// The secret as it actually is, and since when.
    pub fn actual(&self) -> (Timestamp, Option<&'a StoredSecret>) {
        *self.actual_states.last().unwrap()
    }

    pub fn is_required(&self) -> bool {
        self.name == self.setup.required_name()
    }

    pub fn is_unselected(&self) -> bool {
        self.name == self.setup.unselected()
    }

    pub fn is_parameter(&self) -> bool {
        is_parameter(self.name)
    }

    pub fn is_in_secrets_manager(&self) -> bool {
        self.setup.provider == Provider::Aws && !self.is_parameter()
    }

    /// What a version id stands for. Several of a parameter's versions can have one value, so there
    /// it is the value.
    pub fn meaning<'b>(&self, id: Option<&'b str>) -> Option<&'b str>
    where
        'a: 'b,
    {
        if !self.is_parameter() {
            return id;
        }
        let mut all = self.actual_states.iter().filter_map(|it| it.1).flat_map(|it| &it.versions);
        all.find(|(it, _)| Some(it.0.as_str()) == id).map(|(_, value)| value.as_str()).or(id)
    }

    pub fn is_same_version(&self, id: Option<&str>, other: Option<&VersionId>) -> bool {
        self.meaning(id) == self.meaning(other.map(|it| it.0.as_str()))
    }

    pub fn did_any(&self, actions: &[UserAction]) -> bool {
        actions.iter().any(|action| self.actions.contains(action))
    }

    /// Whether an operator has ever overruled the policy.
    pub fn overruled(&self) -> bool {
        self.did_any(&[UserAction::Accept, UserAction::Restore, UserAction::RestoreOlder])
    }
}
