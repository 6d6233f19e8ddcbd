//! Checks a history against the rules in `docs/architecture.md`.
//!
//! It shares no logic with the planner. It knows what users did and what the store actually held,
//! and reads the ledger as plain JSON. [`model`] is what it remembers about each secret. [`safety`]
//! has the rules that must always hold, and [`liveness`] the rules for the end of a run. [`limits`]
//! has the exceptions. Each other module has the rules on one subject.

mod copies;
mod going_back;
mod guards;
mod intent;
mod limits;
mod liveness;
mod model;
mod notices;
mod parameters;
mod safety;
mod snapshots;

use std::collections::BTreeMap;

use undrift_core::Job;
use undrift_engine::ports::Metric;
use undrift_sim::TraceEvent;

use self::model::{RuleResult, SecretModel, WriteFailures, rule};
use super::actions::UserAction;
use super::faults::InjectedFault;
use super::history::{History, Line, Phase};
use super::record::SavedRecord;
use super::setup::VALUE;

/// The worst case in `docs/reliability.md`.
const CALLS_PER_JOB: usize = 100;

struct Violation {
    secret: &'static str,
    line: usize,
    rule: String,
}

impl History {
    /// A failure has the seed, the rule, and the last lines about that secret.
    pub fn check(&self) -> Result<(), String> {
        check_rules(self).map_err(|Violation { secret, line, rule }| {
            let (excerpt, seed) = (self.excerpt(secret, line), self.setup.seed);
            format!(
                "{excerpt}\n\nSeed {seed} breaks a rule for `{secret}`: {rule}.\n\
                 Replay it: cargo simulate --replay {seed}"
            )
        })
    }
}

fn check_rules(history: &History) -> Result<(), Violation> {
    let setup = &history.setup;
    for name in setup.names() {
        let mut model = SecretModel::new(setup, name);
        for (index, (at, line)) in history.lines.iter().enumerate() {
            model.now = *at;
            let result = model.check_line(line);
            result.map_err(|rule| Violation { secret: name, line: index, rule })?;
        }
    }
    let mut budgets = BTreeMap::new();
    for (index, (_, line)) in history.lines.iter().enumerate() {
        match line {
            Line::Received { by, count } => drop(budgets.insert(by, count * CALLS_PER_JOB)),
            // It starts a new try, which a job that is already running may take up.
            Line::CommandStarted(
                _,
                UserAction::Restore | UserAction::RestoreOlder | UserAction::RestoreAt,
            ) => {
                for left in budgets.values_mut() {
                    *left += CALLS_PER_JOB;
                }
            }
            Line::Cloud(TraceEvent::Call { by, .. }) => match budgets.get_mut(by) {
                Some(0) => {
                    return Err(Violation {
                        secret: setup.secrets[0],
                        line: index,
                        rule: "a job made more calls than the worst case".into(),
                    });
                }
                Some(left) => *left -= 1,
                None => {}
            },
            _ => {}
        }
    }
    Ok(())
}

impl<'a> SecretModel<'a> {
    /// Checks a line against what was known before it, and then updates the model.
    fn check_line(&mut self, line: &'a Line) -> RuleResult {
        if line.secret() == Some(self.name) {
            if let Line::Cloud(TraceEvent::Saved { record, .. }) = line {
                self.saving = SavedRecord::parse(record).into();
            }
            self.is_past_a_limit = self.is_past_a_limit || self.reaches_a_limit(line);
        }
        if self.is_past_a_limit {
            return self.check_past_a_limit(line);
        }
        self.check_notices(line)?;
        if line.secret() != Some(self.name) {
            return self.on_other_line(line);
        }
        self.check_intent(line)?;
        self.check_guards(line)?;
        self.check_snapshots(line)?;
        self.check_going_back(line)?;
        self.check_copies(line)?;
        self.check_parameter(line)?;
        self.on_own_line(line)
    }

    /// A line about another secret, or about all of them.
    fn on_other_line(&mut self, line: &Line) -> RuleResult {
        let event_faults = [
            InjectedFault::EventLost,
            InjectedFault::EventRepeated,
            InjectedFault::EventLate,
            InjectedFault::EventReordered,
        ];
        self.had_fault |= matches!(line, Line::Fault(fault) if !event_faults.contains(fault));
        self.track_mass_guard(line);
        match line {
            Line::CommandStarted(_, UserAction::Resume) => self.paused[1] = None,
            Line::Paused(None, until) => {
                self.paused[1] = Some((self.now + safety::IN_FLIGHT, *until));
            }
            Line::Fault(
                InjectedFault::CrashBefore
                | InjectedFault::CrashAfter
                | InjectedFault::StallPastLease
                | InjectedFault::LedgerOutage
                | InjectedFault::SlowCall,
            ) => self.allow_extra_try(),
            Line::Cloud(TraceEvent::Metric(Metric::Parked, _)) => self.parked_metrics += 1,
            Line::Cloud(TraceEvent::Notice(digest)) if digest.kind == "digest" => {
                let prefix = format!("{} ", self.name);
                for line in digest.body.iter().filter(|it| it.starts_with(&prefix)) {
                    self.on_notice(if line.contains("parked") { "parked" } else { "digest" })?;
                }
            }
            Line::Cloud(TraceEvent::DeadLettered(letter)) => {
                let token = Job::decode(&letter.body).unwrap().token;
                self.dead_letters.extend(token.map(|it| it.to_string()));
                rule(!format!("{letter:?}").contains(VALUE), "a value is in a dead letter")?;
            }
            _ => {}
        }
        Ok(())
    }

    fn on_notice(&mut self, kind: &'static str) -> RuleResult {
        self.notice_pending &= kind == "down";
        self.notices.push((self.now, kind));
        rule(!self.must_be_idle, "it still sends notices after everything has settled")
    }

    fn on_own_line(&mut self, line: &'a Line) -> RuleResult {
        match line {
            Line::UserChange(_, action, actual) => {
                if let (UserAction::Replace | UserAction::ReplaceUntagged, Some(new)) =
                    (action, actual)
                {
                    self.replacements.push((&new.identity, *action == UserAction::Replace));
                }
                self.actions.insert(*action);
                // Every deletion of a parameter is a purge.
                self.actions.extend(actual.is_none().then_some(UserAction::Purge));
                self.actual_states.push((self.now, actual.as_deref()));
                self.write_failures = WriteFailures::default();
            }
            Line::CommandStarted(_, action) => self.on_command(*action),
            Line::CommandReturned(_, UserAction::Retire, true) => {
                (self.retired, self.retire_requested) = (true, true);
            }
            Line::Paused(_, until) => self.paused[0] = Some((self.now, *until)),
            Line::CommandReturned(..) => self.write_failures = WriteFailures::default(),
            Line::Status(phase, status, actual) => {
                self.check_healthy_status(status)?;
                match phase {
                    Phase::FaultsActive => {}
                    Phase::Settled => self.check_settled(status)?,
                    Phase::Redriven | Phase::End => {
                        self.check_final_state(status, actual.as_deref())?;
                    }
                }
                self.must_be_idle |= *phase == Phase::Redriven;
            }
            Line::Cloud(event) => self.on_cloud_event(event)?,
            _ => {}
        }
        Ok(())
    }

    fn on_command(&mut self, action: UserAction) {
        self.actions.insert(action);
        self.write_failures = WriteFailures::default();
        match action {
            UserAction::Reinstate => (self.retired, self.retire_requested) = (false, false),
            UserAction::Restore | UserAction::RestoreOlder => self.retired = false,
            // It can do whatever that can, except bring back a retired secret.
            UserAction::RestoreAt => drop(self.actions.insert(UserAction::RestoreOlder)),
            UserAction::Resume => self.paused = [None; 2],
            _ => {}
        }
    }

    fn on_cloud_event(&mut self, event: &'a TraceEvent) -> RuleResult {
        match event {
            TraceEvent::Seen { by, gone, .. } => drop(self.saw_gone.insert(*by, *gone)),
            TraceEvent::Call { by, call, fault, .. } => {
                self.check_call_limits(*by, *call, fault.as_ref())?;
            }
            TraceEvent::Wrote { by, call, before, after, .. } => {
                self.check_write_allowed(*by, *call, after)?;
                self.check_write_content(*call, before.as_deref(), after)?;
                self.actual_states.push((self.now, Some(after)));
                let interruption_reported = std::mem::take(&mut self.interruption_reported);
                self.notice_pending |=
                    !interruption_reported && before.as_ref().is_none_or(|it| it.deleted.is_some());
            }
            TraceEvent::Saved { by, record, .. } => {
                rule(!record.contains(VALUE), "a value is in the ledger")?;
                let saved = self.saving.clone();
                self.check_baseline_order(&saved)?;
                self.saved_intent
                    .insert(*by, !saved.lease.is_null() && !saved.incident()["intent"].is_null());
                self.saved = saved;
            }
            TraceEvent::Notice(notice) => {
                rule(!notice.to_string().contains(VALUE), "a value is in a notice")?;
                self.interruption_reported |= notice.to_string().contains("a repair was under way");
                self.on_notice(notice.kind)?;
            }
            _ => {}
        }
        Ok(())
    }
}
