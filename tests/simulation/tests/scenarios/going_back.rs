//! `restore --at`: what it puts back, what it skips, and that it can be resumed and undone.

use jiff::Timestamp;
use test_case::test_matrix;
use undrift_core::{FaultKind, GoBackOptions, NameFilter, Refusal, SettingKey, Skip, State};
use undrift_engine::Error;
use undrift_sim::Provider::{self, Aws, Azure};
use undrift_sim::{Call, Effect, FaultRule, World};
use undrift_simulation::going_back::{at, go_back, lines, preview, request};
use undrift_simulation::id;
use undrift_simulation::scenario::{
    DB, POLICY, PROTECT, Scenario, operator, protected, protected_by, protected_with_settings,
};

fn team() -> SettingKey {
    SettingKey::Tag("team".into())
}

/// Returns the time before the change.
async fn overwrite(world: &mut World, name: &str) -> Timestamp {
    let before = world.engine.now();
    world.pass("1s").await;
    world.cloud.put_value(name, "bad");
    world.cloud.set(name, team(), Some("nobody"));
    world.event(name, Some("role/deploy"));
    world.pass("1m").await;
    before
}

fn state_of(world: &World, name: &str) -> (Option<String>, Option<String>) {
    (world.value(name), world.cloud.secret(name).and_then(|it| it.settings.get(&team()).cloned()))
}

fn good() -> (Option<String>, Option<String>) {
    (Some("first".into()), None)
}

fn bad() -> (Option<String>, Option<String>) {
    (Some("bad".into()), Some("nobody".into()))
}

#[test_matrix([Aws, Azure], ["follow", "report"], ["live", "deleted", "purged"])]
#[tokio::test(start_paused = true)]
async fn it_goes_back_whatever_the_rule_and_a_later_time_undoes_that(
    provider: Provider,
    mode: &str,
    fate: &str,
) {
    let rule = format!(
        "[[protect]]\non_delete = 'report'\non_value_change = '{mode}'\non_config_change = '{mode}'"
    );
    let mut world = protected_by(provider, &rule).await;
    let before = overwrite(&mut world, DB).await;
    match fate {
        "deleted" => world.delete(DB),
        "purged" => world.purge(DB),
        _ => {}
    }
    world.pass("10m").await;

    let selected = world.engine.select(&NameFilter::default()).await.unwrap();
    let undo = world.engine.preview_going_back(selected, &at(before)).await.unwrap().last_change;
    go_back(&mut world, &at(before)).await;
    world.pass("1h").await;
    assert_eq!((state_of(&world, DB), world.state(DB).await), (good(), State::Healthy));
    let writes = world.writes();
    assert!(matches!(go_back(&mut world, &at(before)).await[0].1, Err(Skip::Unchanged(_))));
    assert_eq!(world.writes(), writes);

    go_back(&mut world, &at(undo.unwrap())).await;
    assert_eq!((state_of(&world, DB), world.state(DB).await), (bad(), State::Healthy));
}

#[test_matrix([Aws, Azure])]
#[tokio::test(start_paused = true)]
async fn a_change_that_undrift_has_not_seen_is_put_back_and_can_be_had_again(provider: Provider) {
    let mut world = protected(provider).await;
    world.next_sweep = None;
    let before = world.engine.now();
    world.pass("1s").await;
    world.cloud.put_value(DB, "bad");
    world.cloud.set(DB, team(), Some("nobody"));
    world.pass("1s").await;
    let after = world.engine.now();

    assert_eq!(preview(&world.engine, &at(after)).await.unwrap()[0].1, Err(Skip::Unchanged(None)));
    go_back(&mut world, &at(before)).await;
    assert_eq!(state_of(&world, DB), good());
    go_back(&mut world, &at(after)).await;
    assert_eq!(state_of(&world, DB), bad());
}

#[tokio::test(start_paused = true)]
async fn a_value_written_after_the_preview_has_a_snapshot_before_it_is_replaced() {
    let mut world = protected(Aws).await;
    let before = overwrite(&mut world, DB).await;
    world.pause(None, "10m").await;
    let held = go_back(&mut world, &at(before)).await;
    assert!(lines(&held)[0].contains("writes are held"), "{held:?}");
    world.next_sweep = None;
    world.cloud.put_value(DB, "by hand");
    let by_hand = world.engine.now();
    world.pass("20m").await;
    assert_eq!(state_of(&world, DB), good());

    world.purge(DB);
    world.pass("1m").await;
    go_back(&mut world, &at(by_hand)).await;
    assert_eq!(world.value(DB).unwrap(), "by hand");
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_secret_that_is_skipped_is_listed_and_left_alone() {
    let rules = "[[protect]]\nnames = ['watched', 'replaced']\non_delete = 'report'\non_value_change = 'report'\n\
                 [[protect]]\nnames = ['no-copy']\nescrow = false";
    let mut world = protected_by(Aws, rules).await;
    for name in ["retired", "rotated", "watched", "replaced", "no-copy"] {
        world.cloud.create(name, Some("first"), PROTECT);
    }
    world.cloud.set("rotated", SettingKey::Rotation, Some("function/rotate"));
    world.cloud.create("tagged-later", Some("first"), &[]);
    world.pass("5m").await;
    world.cloud.schedule_deletion("watched");
    let before = world.engine.now();

    world.pass("1s").await;
    world.cloud.create("new", Some("first"), PROTECT);
    world.cloud.put_value("tagged-later", "bad");
    world.cloud.set("tagged-later", SettingKey::Tag("undrift".into()), Some("protect"));
    world.engine.retire(&id("retired"), &operator(), None).await.unwrap();
    for name in ["retired", "rotated"] {
        world.cloud.put_value(name, "bad");
    }
    for name in ["replaced", "no-copy"] {
        world.cloud.purge_at_once(name);
    }
    world.cloud.create("replaced", Some("theirs"), PROTECT);
    world.pass("10m").await;

    let skipped = go_back(&mut world, &at(before)).await;
    let reasons: Vec<(&str, &str)> = skipped
        .iter()
        .map(|(name, plan)| (name.as_str(), plan.as_ref().unwrap_err().into()))
        .collect();
    let expected = [
        ("new", "made_since"),
        ("no-copy", "no_value"),
        (DB, "unchanged"),
        ("replaced", "replaced"),
        ("retired", "retired"),
        ("rotated", "rotated"),
        ("tagged-later", "no_copy"),
        ("watched", "already_deleted"),
    ];
    assert_eq!((reasons, world.writes()), (expected.to_vec(), 0));

    go_back(&mut world, &GoBackOptions { include_rotated: true, ..at(before) }).await;
    assert_eq!((world.value("rotated").unwrap().as_str(), world.writes()), ("first", 1));
}

#[test_matrix([Aws, Azure])]
#[tokio::test(start_paused = true)]
async fn a_secret_that_is_retired_after_the_preview_is_not_written(provider: Provider) {
    let mut world = protected(provider).await;
    let before = overwrite(&mut world, DB).await;
    let shown = preview(&world.engine, &at(before)).await.unwrap();
    world.engine.retire(&id(DB), &operator(), None).await.unwrap();
    let refusal = request(&world.engine, &shown).await.unwrap_err();
    world.pass("1h").await;
    assert!(
        matches!(refusal, Error::Refused(_, Refusal::Retired)) && state_of(&world, DB) == bad()
    );
}

#[tokio::test(start_paused = true)]
async fn a_command_copies_no_version_during_a_pause() {
    let mut world = protected(Azure).await;
    let before = overwrite(&mut world, DB).await;
    world.pause(Some(DB), "1h").await;
    let shown = preview(&world.engine, &at(before)).await.unwrap();
    let refusal = request(&world.engine, &shown).await.unwrap_err();
    assert!(
        matches!(refusal, Error::Refused(_, Refusal::Paused(_))) && state_of(&world, DB) == bad()
    );
}

#[tokio::test(start_paused = true)]
async fn a_live_key_in_a_vault_is_left_to_a_person() {
    let mut world = protected(Azure).await;
    world.cloud.create("pay/keys/signing", Some("first"), PROTECT);
    world.pass("5m").await;
    let before = overwrite(&mut world, "pay/keys/signing").await;
    assert!(matches!(go_back(&mut world, &at(before)).await[0].1, Err(Skip::ByHand(_))));
    assert_eq!(state_of(&world, "pay/keys/signing"), bad());
}

async fn many(provider: Provider, count: usize) -> (World, Vec<String>) {
    let mut world = World::new(provider, 3);
    let names: Vec<_> = (0..count).map(|number| format!("prod/s{number:03}")).collect();
    for name in &names {
        world.cloud.create(name, Some("first"), PROTECT);
    }
    world.pass("1m").await;
    (world, names)
}

#[tokio::test(start_paused = true)]
async fn the_mass_guard_holds_none_the_write_rate_holds_and_one_failure_stops_no_other() {
    let (mut world, names) = many(Aws, 120).await;
    world.configure("max_writes_per_second = 4").await;
    let before = world.engine.now();
    world.pass("1s").await;
    for name in &names {
        world.cloud.put_value(name, "bad");
    }
    world.pass("5m").await;
    world.cloud.inject(FaultRule::failing(Call::PutValue, FaultKind::Permanent).on(&names[7]));

    go_back(&mut world, &at(before)).await;
    let left: Vec<_> = names.iter().filter(|it| world.value(it).unwrap() == "bad").collect();
    assert_eq!((left, world.state(&names[7]).await), (vec![&names[7]], State::Parked));
    let writes = world.cloud.calls(Call::PutValue);
    // The first eight may be made at once.
    assert!(writes[119].duration_since(writes[0]).as_millis() >= 27_900);
}

#[tokio::test(start_paused = true)]
async fn a_preview_of_many_reads_from_the_store_only_those_that_the_listing_shows_changed() {
    let (mut world, names) = many(Aws, 600).await;
    let before = overwrite(&mut world, &names[0]).await;
    world.cloud.put_value(&names[1], "unseen");
    world.cloud.take_trace();
    let shown = preview(&world.engine, &at(before)).await.unwrap();
    assert_eq!(shown.iter().filter(|(_, plan)| plan.is_ok()).count(), 2);
    assert_eq!([Call::List, Call::Observe, Call::LedgerPut].map(|it| world.count(it)), [6, 1, 0]);
}

#[test_matrix([Aws, Azure], ["live", "purged"])]
#[tokio::test(start_paused = true)]
async fn killed_at_each_call_and_run_again_it_ends_the_same(provider: Provider, fate: &str) {
    let mut ends = Vec::new();
    for point in 0.. {
        let mut world = protected_by(provider, "[[protect]]\non_delete = 'report'").await;
        let before = overwrite(&mut world, DB).await;
        if fate == "purged" {
            world.purge(DB);
            world.pass("10m").await;
        }
        world.next_sweep = None;
        world.cloud.crash_at(point);
        // The command, the workers, and both again: any of them can be the one that is killed.
        for _ in 0..2 {
            let command =
                async { request(&world.engine, &preview(&world.engine, &at(before)).await?).await };
            world.cloud.survive(Box::pin(command)).await.transpose().unwrap();
            world.pass("20s").await;
        }
        let finished = world.cloud.crash_is_pending();
        world.cloud.crash_at(usize::MAX);
        world.pass("10m").await;
        go_back(&mut world, &at(before)).await;
        let values: Vec<_> =
            world.cloud.secret(DB).unwrap().versions.into_iter().map(|it| it.1).collect();
        ends.push((values, state_of(&world, DB), world.state(DB).await));
        if finished {
            break;
        }
    }
    let last = ends.last().unwrap();
    assert!(ends.len() > 60 && (&last.1, last.2) == (&good(), State::Healthy), "{last:?}");
    assert_eq!(ends.iter().position(|end| end != last), None, "{ends:?}");
}

#[tokio::test(start_paused = true)]
async fn a_copy_whose_reply_was_lost_is_not_made_again() {
    let mut world = protected(Azure).await;
    let before = overwrite(&mut world, DB).await;
    world.cloud.inject(FaultRule::new(Call::CopyVersion, Effect::ApplyThenTimeOut).times(1));
    request(&world.engine, &preview(&world.engine, &at(before)).await.unwrap()).await.unwrap_err();
    world.pass("10m").await;
    go_back(&mut world, &at(before)).await;
    assert_eq!((world.cloud.secret(DB).unwrap().versions.len(), state_of(&world, DB)), (3, good()));
}

#[tokio::test(start_paused = true)]
async fn a_preview_waits_for_reads_that_are_throttled() {
    let mut world = protected(Aws).await;
    let before = overwrite(&mut world, DB).await;
    world.cloud.inject(FaultRule::failing(Call::Observe, FaultKind::Waiting).times(5));
    assert!(preview(&world.engine, &at(before)).await.unwrap()[0].1.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_worker_waits_until_the_copied_version_shows() {
    let mut world = protected_by(Azure, "[[protect]]\non_value_change = 'report'").await;
    let before = overwrite(&mut world, DB).await;
    let past = world.cloud.past();
    request(&world.engine, &preview(&world.engine, &at(before)).await.unwrap()).await.unwrap();
    world.cloud.read_from(past, 2);
    world.pass("10m").await;
    assert_eq!((state_of(&world, DB), world.state(DB).await), (good(), State::Healthy));
}

#[tokio::test(start_paused = true)]
async fn a_purged_item_comes_back_from_the_backup_of_a_version_that_was_only_reported() {
    let mut world = protected_by(Azure, "[[protect]]\non_value_change = 'report'").await;
    overwrite(&mut world, DB).await;
    let then = world.engine.now();
    world.pass("1s").await;
    world.purge(DB);
    world.pass("10m").await;
    go_back(&mut world, &at(then)).await;
    assert_eq!((state_of(&world, DB), world.state(DB).await), (bad(), State::Healthy));
}

#[tokio::test(start_paused = true)]
async fn a_value_put_on_a_partly_re_created_secret_is_not_replaced_until_it_has_a_snapshot() {
    let options = |time| GoBackOptions { include_rotated: true, ..at(time) };
    let mut world = protected_with_settings(Aws, "").await;
    let before = world.engine.now();
    world.pass("1s").await;
    world.cloud.set_broken(POLICY, true);
    world.purge(DB);
    world.pass("1h").await;
    world.cloud.put_value(DB, "by hand");
    let by_hand = world.engine.now();
    world.pass("1m").await;
    world.cloud.set_broken(POLICY, false);

    world.cloud.inject(FaultRule::failing(Call::ReadValue, FaultKind::Transient).times(1));
    assert!(
        request(&world.engine, &preview(&world.engine, &options(before)).await.unwrap())
            .await
            .unwrap()
    );
    world.pass("1s").await;
    assert_eq!(world.value(DB).unwrap(), "by hand");
    world.pass("10m").await;
    assert_eq!(world.value(DB).unwrap(), "second");

    world.purge(DB);
    world.pass("10m").await;
    go_back(&mut world, &options(by_hand)).await;
    let now = world.cloud.secret(DB).unwrap();
    assert_eq!((now.value(), &*now.settings[&SettingKey::Policy]), (Some("by hand"), POLICY));
}

#[test_matrix([Aws, Azure])]
#[tokio::test(start_paused = true)]
async fn the_preview_names_a_setting_that_was_removed_just_before_the_deletion(provider: Provider) {
    let mut world = protected_by(provider, "[[protect]]\non_delete = 'report'").await;
    world.cloud.set(DB, team(), Some("ours"));
    world.cloud.set(DB, SettingKey::Tag("stage".into()), Some("live"));
    world.pass("10m").await;
    world.cloud.set(DB, team(), None);
    world.event(DB, Some("role/deploy"));
    world.pass("2s").await;
    let between = world.engine.now();
    world.pass("2s").await;
    world.delete(DB);
    world.pass("1m").await;

    let plan = go_back(&mut world, &at(between)).await.remove(0).1.unwrap();
    assert_eq!(state_of(&world, DB).1.as_deref(), Some("ours"));
    assert!(plan.put_back.contains(&team()), "{}", plan.describe());
}

#[tokio::test(start_paused = true)]
async fn a_setting_that_was_found_with_a_reverted_value_has_no_known_time() {
    let config = "[[protect]]\non_value_change = 'revert'\non_config_change = 'report'";
    let mut world = protected_by(Aws, config).await;
    world.cloud.set(DB, team(), Some("nobody"));
    world.cloud.put_value(DB, "bad");
    world.pass("1m").await;
    let then = world.engine.now();
    world.pass("10m").await;
    let shown = lines(&preview(&world.engine, &at(then)).await.unwrap());
    assert!(shown[0].contains("a change was made at an unknown time"), "{shown:?}");
}

#[tokio::test(start_paused = true)]
async fn a_deleted_version_that_has_no_snapshot_keeps_its_own_settings() {
    let mut world = protected(Azure).await;
    world.cloud.inject(FaultRule::failing(Call::Backup, FaultKind::Transient));
    overwrite(&mut world, DB).await;
    let then = world.engine.now();
    world.pass("1s").await;
    world.cloud.heal();
    world.cloud.schedule_deletion(DB);
    world.next_sweep = None;
    world.cloud.lose_queued_jobs();
    world.pass("1m").await;
    assert_eq!(lines(&go_back(&mut world, &at(then)).await), ["prod/db: undo its deletion"]);
    assert_eq!(state_of(&world, DB), bad());
}

#[tokio::test(start_paused = true)]
async fn a_preview_says_when_a_reverted_value_may_have_been_current() {
    let mut world = protected_by(Aws, "[[protect]]\non_value_change = 'revert'").await;
    world.cloud.inject(FaultRule::failing(Call::Encrypt, FaultKind::Transient));
    world.cloud.put_value(DB, "bad");
    world.pass("1m").await;
    let then = world.engine.now();
    world.pass("5m").await;
    let shown = lines(&preview(&world.engine, &at(then)).await.unwrap());
    assert!(shown[0].contains("unchanged since then, but a change was made"), "{shown:?}");
}
