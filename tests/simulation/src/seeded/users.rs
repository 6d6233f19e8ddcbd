//! Performs the user actions while faults are active, and delivers their events.

use std::rc::Rc;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use tokio::task::spawn_local;
use undrift_core::{Job, JobId, Pause, Replication, RestoreSource, SettingKey};
use undrift_engine::ports::{Clock, Key, Ledger};
use undrift_engine::{DeadLetterFilter, Engine, Error};
use undrift_sim::{Cloud, ParameterStore, Past, Provider, is_parameter};

use super::actions::UserAction;
use super::context::{Run, sleep};
use super::faults::{InjectedFault, LISTING_LAG, READ_LAG, up_to};
use super::going_back;
use super::history::{Line, Phase};
use super::setup::{EXTRA, NEW_KEY, PIPELINE, TIER, VALUE, team};
use crate::id;
use crate::scenario::{PROTECT, operator};

const PAUSE: SignedDuration = SignedDuration::from_mins(6);

fn tag() -> SettingKey {
    SettingKey::Tag("undrift".into())
}

fn new_value(run: &Run) -> String {
    format!("{VALUE}{}", run.cloud.random())
}

fn create_secret(run: &Run, name: &str, tagged: bool) {
    let mut settings = vec![(team(), "ours"), (run.setup.teardown_setting(), "guard")];
    settings
        .extend((run.setup.provider == Provider::Aws).then_some((SettingKey::Key, "key/theirs")));
    settings.extend(
        (tagged && run.setup.policy().tiered).then(|| (SettingKey::Tag(TIER.into()), "true")),
    );
    if is_parameter(name) {
        settings.extend([(SettingKey::Tier, "Advanced"), (SettingKey::Description, "at first")]);
        settings.extend(tagged.then(|| (tag(), "protect")));
        return run.cloud.create_parameter(name, &new_value(run), &settings);
    }
    run.cloud.create(name, Some(&new_value(run)), if tagged { PROTECT } else { &[] });
    for (key, content) in settings {
        run.cloud.set(name, key, Some(content));
    }
}

pub fn create_secrets(run: &Run) {
    for name in run.setup.secrets.iter().chain([&run.setup.unselected()]) {
        create_secret(run, name, *name != run.setup.unselected());
        if run.setup.provider == Provider::Aws && !is_parameter(name) {
            run.cloud.edit(name, |secret| secret.extras = [EXTRA.into()].into());
        }
        run.log(Line::UserChange(name, UserAction::Create, run.cloud.secret(name).map(Box::new)));
    }
}

/// The time between actions. It is often short, so that an action interrupts an earlier repair. No
/// service finishes two calls, one after the other, in the same millisecond.
fn gap(rng: &mut Rng) -> SignedDuration {
    let longest = [80, 400, 5000, 40_000, 150_000, 300_000][rng.usize(..6)];
    SignedDuration::from_millis(rng.i64(0..longest).max(1))
}

pub async fn run_actions(run: &Rc<Run>, mut rng: Rng) {
    if run.setup.provider == Provider::Azure
        && run.try_inject(InjectedFault::SlowDelete, 1, &mut rng)
    {
        run.cloud.slow_transitions(up_to(&mut rng, SignedDuration::from_secs(40)));
    }
    if run.setup.provider == Provider::Aws {
        run.cloud.crowd_quotas(run.try_inject(InjectedFault::Throttling, 2, &mut rng));
    }
    let (names, mut command) = (run.setup.names(), None::<tokio::task::JoinHandle<()>>);
    for _ in 0..rng.usize(2..14) {
        sleep(gap(&mut rng)).await;
        let action = *rng.choice(&run.setup.actions).unwrap();
        let name = if rng.bool() { names[0] } else { *rng.choice(&names).unwrap() };
        if run.cloud.now() >= run.faults_end {
            break;
        } else if action < UserAction::Retire {
            change_secret(run, name, action, &mut rng).await;
        } else if action >= UserAction::NarrowScope {
            spawn_local(deploy(run.clone(), action, rng.fork()));
        } else if command.as_ref().is_none_or(tokio::task::JoinHandle::is_finished) {
            command = Some(match action {
                UserAction::RestoreAt => {
                    spawn_local(going_back::run_command(run.clone(), rng.fork()))
                }
                _ => spawn_local(run_command(run.clone(), name, action, rng.fork())),
            });
        }
        if rng.u8(..4) == 0 {
            let (run, (cloud, engine)) = (run.clone(), run.process(8, &mut rng));
            let later = up_to(&mut rng, run.faults_end.duration_since(run.cloud.now()).abs());
            spawn_local(async move {
                sleep(later).await;
                cloud.survive(run.log_status(&engine, Phase::FaultsActive)).await
            });
        }
    }
    if let Some(command) = command {
        command.await.unwrap();
    }
}

/// Does nothing where the service would refuse.
async fn change_secret(run: &Rc<Run>, name: &'static str, action: UserAction, rng: &mut Rng) {
    let cloud = &run.cloud;
    let (exists, live) = (cloud.is_settled(name), is_live(cloud, name));
    let (past, listing) = (cloud.past(), cloud.past());
    match action {
        UserAction::Delete | UserAction::DeleteByPipeline if live => cloud.schedule_deletion(name),
        UserAction::Purge if exists => cloud.force_delete(name),
        UserAction::Rotate if live => cloud.put_value(name, &new_value(run)),
        UserAction::Retag if live => {
            cloud.set(name, team(), Some(&format!("team-{}", rng.u16(..))));
        }
        UserAction::TearDown if live => cloud.set(name, run.setup.teardown_setting(), None),
        UserAction::RestoreByHand if exists && !live => cloud.restore_by_hand(name),
        UserAction::TagOff | UserAction::TagOffAndPurge if live => {
            cloud.set(name, tag(), Some("off"));
        }
        UserAction::TagWatch if live && name != run.setup.unselected() => {
            cloud.set(name, tag(), Some("watch"));
        }
        UserAction::RemoveRuleTag if live => cloud.set(name, SettingKey::Tag(TIER.into()), None),
        UserAction::FailReplica if live && !is_parameter(name) => cloud.edit(name, |secret| {
            secret.settings.insert(SettingKey::Replica("far".into()), "key/there".into());
            secret.replication.insert("far".into(), Replication::Failed("it is taken".into()));
        }),
        UserAction::FailRotation if live && !is_parameter(name) => cloud.edit(name, |secret| {
            secret.settings.insert(SettingKey::Rotation, "function/rotate".into());
            secret.rotating = true;
        }),
        UserAction::Redescribe if live && is_parameter(name) => {
            cloud.set(name, SettingKey::Description, Some(&format!("text {}", rng.u16(..))));
        }
        UserAction::SetExpiration if live && is_parameter(name) => {
            let second = (cloud.now() + gap(rng)).as_second() + 1;
            let enforced = Timestamp::from_second(second).unwrap() + ParameterStore::EXPIRES_LATE;
            if run.faults_end <= enforced {
                return;
            }
            cloud.set(name, SettingKey::Expiration, Some(&second.to_string()));
            spawn_local(enforce_expiration(run.clone(), name, enforced, rng.fork()));
        }
        UserAction::Expire => cloud.purge_at_once(name),
        UserAction::ToggleEnabled if live && run.setup.provider == Provider::Azure => {
            let enabled = !cloud.secret(name).unwrap().settings.contains_key(&SettingKey::Disabled);
            cloud.set(name, SettingKey::Disabled, enabled.then_some("disabled"));
        }
        UserAction::Replace | UserAction::ReplaceUntagged if cloud.secret(name).is_none() => {
            create_secret(
                run,
                name,
                action == UserAction::Replace && name != run.setup.unselected(),
            );
            // So that its version number may be lower than the last one's, the same, or higher.
            if is_parameter(name) {
                (0..rng.u8(..3)).for_each(|_| cloud.put_value(name, &new_value(run)));
            }
        }
        UserAction::Replace | UserAction::ReplaceUntagged if exists => {
            Box::pin(change_secret(run, name, UserAction::Purge, rng)).await;
            let name_is_held = SignedDuration::from_secs(if is_parameter(name) { 0 } else { 20 });
            sleep(name_is_held + gap(rng)).await;
            if cloud.secret(name).is_none() && cloud.now() < run.faults_end {
                Box::pin(change_secret(run, name, action, rng)).await;
            }
            return;
        }
        _ => return,
    }
    run.log(Line::UserChange(name, action, cloud.secret(name).map(Box::new)));
    let principal = if action == UserAction::DeleteByPipeline { PIPELINE } else { "role/someone" };
    let event = match action {
        UserAction::TagOff | UserAction::TagOffAndPurge | UserAction::TagWatch => {
            cloud.tag_event(name, principal)
        }
        UserAction::Expire => cloud.event(name, None),
        _ => cloud.event(name, Some(principal)),
    };
    spawn_local(serve_stale_data(run.clone(), event.clone(), past, listing, rng.fork()));
    spawn_local(deliver_event(run.clone(), event, rng.fork()));
    if action == UserAction::TagOffAndPurge {
        cloud.purge_at_once(name);
        run.log(Line::UserChange(name, UserAction::Purge, None));
    } else if action == UserAction::TearDown {
        sleep(gap(rng).min(SignedDuration::from_secs(8))).await;
        let end = if rng.u8(..4) == 0 { UserAction::Purge } else { UserAction::Delete };
        Box::pin(change_secret(run, name, end, rng)).await;
    }
}

/// The store would do it a moment later, but then the history would not show it.
async fn enforce_expiration(run: Rc<Run>, name: &'static str, at: Timestamp, mut rng: Rng) {
    sleep(at.duration_since(run.cloud.now()) - SignedDuration::from_millis(1)).await;
    if run.cloud.secret(name).is_some_and(|it| it.expires == Some(at)) {
        Box::pin(change_secret(&run, name, UserAction::Expire, &mut rng)).await;
    }
}

fn is_live(cloud: &Cloud, name: &str) -> bool {
    cloud.is_settled(name) && cloud.secret(name).is_some_and(|it| it.deleted.is_none())
}

async fn deliver_event(run: Rc<Run>, event: Job, mut rng: Rng) {
    if run.try_inject(InjectedFault::EventLost, 3, &mut rng) {
        return;
    }
    if run.try_inject(InjectedFault::EventLate, 3, &mut rng) {
        sleep(up_to(&mut rng, SignedDuration::from_mins(10))).await;
    } else if run.try_inject(InjectedFault::EventReordered, 2, &mut rng) {
        sleep(gap(&mut rng)).await;
    }
    loop {
        run.cloud.enqueue(
            &Job { id: JobId(run.cloud.random()), queued: run.cloud.now(), ..event.clone() }
                .encode(),
        );
        if !(run.setup.faults.contains(&InjectedFault::EventRepeated)
            && rng.u8(..5) > 0
            && run.try_inject(InjectedFault::EventRepeated, 1, &mut rng))
        {
            return;
        }
        sleep(gap(&mut rng)).await;
    }
}

/// For a while, makes reads or listings show the state before an action or before its repair.
async fn serve_stale_data(run: Rc<Run>, event: Job, before: Past, listing: Past, mut rng: Rng) {
    let (cloud, began) = (&run.cloud, run.cloud.now());
    if run.try_inject(InjectedFault::StaleListing, 3, &mut rng) {
        cloud.list_from(Some(listing));
        sleep(up_to(&mut rng, LISTING_LAG)).await;
        cloud.list_from(None);
    } else if run.try_inject(InjectedFault::StaleRead, 2, &mut rng) {
        let past = if rng.bool() { before } else { cloud.past() };
        sleep(gap(&mut rng).min(READ_LAG / 2)).await;
        cloud.read_from(past, rng.usize(1..=3));
        cloud.enqueue(
            &Job { id: JobId(cloud.random()), deleted_by: None, changed_by: None, ..event }
                .encode(),
        );
        sleep(READ_LAG - cloud.now().duration_since(began)).await;
        cloud.read_from(cloud.past(), 0);
    }
}

async fn deploy(run: Rc<Run>, action: UserAction, mut rng: Rng) {
    for name in run.setup.names() {
        run.log(Line::CommandStarted(name, action));
        run.log(Line::CommandReturned(name, action, true));
    }
    if action == UserAction::ChangeKey {
        return run.redeploy(|scope| scope.key = Some(NEW_KEY.into()));
    }
    run.redeploy(|scope| scope.prefixes = vec!["elsewhere/".into()]);
    let left = run.faults_end.duration_since(run.cloud.now());
    sleep(up_to(&mut rng, left.clamp(SignedDuration::ZERO, SignedDuration::from_mins(12)))).await;
    run.redeploy(|scope| scope.prefixes.clear());
}

/// An operator runs a command again until it gives an answer.
async fn run_command(run: Rc<Run>, name: &'static str, action: UserAction, mut rng: Rng) {
    let (cloud, engine) = run.process(7, &mut rng);
    run.log(Line::CommandStarted(name, action));
    let pause = Pause { until: run.cloud.now() + PAUSE, reason: "a test".into(), by: operator() };
    loop {
        match cloud.survive(Box::pin(command(&cloud, &engine, name, action, pause.clone()))).await {
            None | Some(Err(Error::Fault(_) | Error::Contended(_))) => {
                sleep(SignedDuration::from_secs(20)).await;
                run.log(Line::CommandStarted(name, action));
            }
            Some(answer) => {
                if answer.is_ok() && matches!(action, UserAction::Pause | UserAction::PauseAll) {
                    run.log(Line::Paused(
                        (action == UserAction::Pause).then_some(name),
                        pause.until,
                    ));
                }
                return run.log(Line::CommandReturned(name, action, answer.is_ok()));
            }
        }
    }
}

async fn command(
    cloud: &Cloud,
    engine: &Engine,
    name: &str,
    action: UserAction,
    pause: Pause,
) -> Result<(), Error> {
    let (secret, by) = (&id(name), &operator());
    match action {
        UserAction::Retire => engine.retire(secret, by, None).await,
        UserAction::Reinstate => engine.reinstate(secret, by).await,
        UserAction::Pause => engine.pause(Some(secret), pause).await,
        UserAction::PauseAll => engine.pause(None, pause).await,
        UserAction::Resume => {
            engine.resume(None, by).await.and(engine.resume(Some(secret), by).await)
        }
        UserAction::Accept => engine.accept(secret, by).await,
        UserAction::Redrive => {
            engine.redrive(DeadLetterFilter::Named(&[name.to_owned()]), false).await.map(drop)
        }
        UserAction::Restore => engine.restore(secret, RestoreSource::Baseline, by).await,
        UserAction::RestoreOlder => {
            let snapshots =
                engine.overview(Some(secret)).await?.secrets.remove(0).snapshots.unwrap();
            let version = snapshots.last().and_then(|it| it.meta.version.clone());
            engine
                .restore(
                    secret,
                    version.map_or(RestoreSource::Baseline, RestoreSource::Version),
                    by,
                )
                .await
        }
        _ => {
            let tripped = format!(
                r#"{{"format":1,"begun":{{}},"tripped":"{}","announced":true}}"#,
                cloud.now()
            );
            let revision = cloud.get(&Key::MassGuard).await?.map(|(_, revision)| revision);
            let written = cloud.put(&Key::MassGuard, &tripped, revision.as_ref()).await?;
            written.map(drop).ok_or(Error::Contended(Key::MassGuard))
        }
    }
}
