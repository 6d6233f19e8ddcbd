//! The owner limits what undrift writes: to nothing, or to a rate.

use test_case::test_matrix;
use undrift_core::{EscrowState, RestoreSource, SettingKey, State};
use undrift_sim::Provider::{self, Aws, Azure};
use undrift_sim::{Call, World};
use undrift_simulation::id;
use undrift_simulation::scenario::{
    DB, PROTECT, Scenario, operator, protected_with_settings, time,
};

const REPORT_ONLY: &str = "report_only = true
[[protect]]
on_value_change = 'revert'
on_config_change = 'revert'
[[require]]
name = 'prod/missing'
create = { random = 16 }";

#[test_matrix([Aws, Azure])]
#[tokio::test(start_paused = true)]
async fn report_only_writes_nothing_unasked_and_still_keeps_escrow(provider: Provider) {
    let mut world = protected_with_settings(provider, REPORT_ONLY).await;
    assert_eq!(world.status(DB).await.escrow, EscrowState::Current);
    world.cloud.set(DB, SettingKey::Tag("team".into()), Some("other"));
    world.pass("10m").await;
    world.delete(DB);
    world.pass("10m").await;
    world.purge(DB);
    world.pass("1d").await;
    assert_eq!((world.writes(), world.notice_kinds()), (0, vec!["drifted"; 4]));

    world.engine.restore(&id(DB), RestoreSource::Baseline, &operator()).await.unwrap();
    world.pass("1m").await;
    assert_eq!(world.value(DB).as_deref(), Some("second"));
}

#[tokio::test(start_paused = true)]
async fn what_is_only_watched_is_not_given_back_a_setting_after_it_was_down() {
    let mut world = protected_with_settings(Azure, "report_only = true").await;
    world.cloud.slow_transitions(time("20s"));
    world.cloud.set(DB, SettingKey::ContentType, None);
    world.delete(DB);
    world.pass("10s").await;
    world.cloud.restore_by_hand(DB);
    world.pass("10m").await;
    assert_eq!((world.writes(), world.state(DB).await), (0, State::Healthy));
}

#[tokio::test(start_paused = true)]
async fn ending_report_only_repairs_what_was_reported() {
    let mut world = protected_with_settings(Aws, "report_only = true").await;
    world.delete(DB);
    world.pass("1d").await;
    world.configure("").await;
    world.pass("6m").await;
    assert_eq!((world.is_live(DB), world.notice_kinds()), (true, vec!["drifted", "restored"]));
    let history = world.engine.history(&id(DB)).await.unwrap();
    let took = history.iter().find_map(|entry| entry.event.repair()).unwrap().took;
    assert!((time("23h")..time("25h")).contains(&took), "it was down for a day, not {took:#}");
}

/// At 1 a second most of a batch's turns are too far off, and its jobs come back.
#[test_matrix([1, 10])]
#[tokio::test(start_paused = true)]
async fn writes_keep_to_the_ceiling_and_use_it(ceiling: usize) {
    let mut world = World::new(Aws, 1);
    world.configure(&format!("max_writes_per_second = {ceiling}")).await;
    let names: Vec<_> = (0..200).map(|number| format!("prod/s{number}")).collect();
    for name in &names {
        world.cloud.create(name, Some("first"), PROTECT);
    }
    world.pass("1m").await;
    for name in &names {
        world.delete(name);
    }
    world.pass(&format!("{}s", 250 / ceiling)).await;

    let writes = world.cloud.calls(Call::Recover);
    assert_eq!((writes.len(), world.cloud.dead_letters()), (200, vec![]));
    for run in writes.windows(10 * ceiling + 1) {
        assert!(run[10 * ceiling].duration_since(run[0]) > time("9.3s"), "{run:?}");
    }
}
