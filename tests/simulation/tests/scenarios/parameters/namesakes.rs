//! Someone else's parameter has the same name and ARN, and may have the same version number.

use test_case::test_matrix;
use undrift_core::{FaultKind, RestoreSource, SettingKey, State};
use undrift_sim::{Call, Effect, FaultRule, StoredSecret, World};
use undrift_simulation::id;
use undrift_simulation::scenario::{PROTECT, Scenario, operator};

use super::{REVERT, URL, outcomes, pass_a_day, protected, stored};

fn create_theirs(world: &World, value: &str, versions: u64) -> StoredSecret {
    world.cloud.create(URL, Some(value), PROTECT);
    (1..versions).for_each(|_| world.cloud.put_value(URL, value));
    stored(world)
}

async fn assert_left_alone(world: &mut World, theirs: &StoredSecret) {
    pass_a_day(world).await;
    assert_eq!((world.state(URL).await, &stored(world)), (State::Drifted, theirs));
    assert!(world.cause(URL).await.contains("another secret took its name"));
    assert_eq!(outcomes(world), ["drifted"]);
}

/// undrift's last read showed version 2.
#[test_matrix([1, 2, 3, 5], [true, false])]
#[tokio::test(start_paused = true)]
async fn one_that_is_made_between_two_checks(versions: u64, event: bool) {
    let mut world = protected(REVERT, true).await;
    world.cloud.force_delete(URL);
    let theirs = create_theirs(&world, "theirs", versions);
    if event {
        world.event(URL, None);
    }
    assert_left_alone(&mut world, &theirs).await;
}

#[test_matrix([1, 2, 3], ["theirs", "right"])]
#[tokio::test(start_paused = true)]
async fn one_that_is_made_once_the_name_was_seen_gone(versions: u64, value: &str) {
    let mut world = protected(REVERT, true).await;
    world.purge(URL);
    world.pass("1m").await;
    let theirs = create_theirs(&world, value, versions);
    assert_left_alone(&mut world, &theirs).await;
}

/// undrift cannot tell whether its own create took effect.
#[test_matrix([true, false], ["theirs", "right"])]
#[tokio::test(start_paused = true)]
async fn one_that_is_made_while_undrifts_intent_is_open(crashes: bool, value: &str) {
    let mut world = protected(REVERT, true).await;
    world.cloud.inject(if crashes {
        FaultRule::new(Call::Create, Effect::CrashBefore)
    } else {
        FaultRule::failing(Call::Create, FaultKind::Transient)
    });
    world.purge(URL);
    world.pass("125s").await;
    world.cloud.heal();
    let theirs = create_theirs(&world, value, 1);
    assert_left_alone(&mut world, &theirs).await;
}

#[test_matrix([true, false])]
#[tokio::test(start_paused = true)]
async fn restore_overwrites_one_that_has_been_reported(tags_move_date: bool) {
    let mut world = protected(REVERT, tags_move_date).await;
    let mut before = stored(&world);
    // Putting this back would cause a deletion.
    before.settings.remove(&SettingKey::Expiration);
    world.cloud.force_delete(URL);
    create_theirs(&world, "theirs", 2);
    world.pass("5m").await;
    world.engine.restore(&id(URL), RestoreSource::Baseline, &operator()).await.unwrap();
    world.pass("5m").await;
    let after = stored(&world);
    assert_eq!((after.value(), &after.settings), (Some("right"), &before.settings));
    assert_eq!((world.state(URL).await, after.versions.len()), (State::Healthy, 3));
}

#[tokio::test(start_paused = true)]
async fn where_values_are_followed_a_selected_one_becomes_the_baseline_with_a_notice() {
    let mut world = protected("", false).await;
    world.cloud.force_delete(URL);
    create_theirs(&world, "theirs", 3);
    world.pass("10m").await;
    assert_eq!(
        (world.state(URL).await, world.writes(), outcomes(&world)),
        (State::Healthy, 0, vec!["replaced"])
    );
}

#[tokio::test(start_paused = true)]
async fn while_values_cannot_be_compared_a_higher_number_proves_nothing() {
    let mut world = protected(REVERT, false).await;
    world.cloud.inject(FaultRule::failing(Call::Decrypt, FaultKind::Denied));
    world.cloud.force_delete(URL);
    let theirs = create_theirs(&world, "theirs", 3);
    world.pass("5m").await;
    world.cloud.heal();
    assert_left_alone(&mut world, &theirs).await;
}

#[tokio::test(start_paused = true)]
async fn one_with_a_higher_number_that_is_made_while_the_name_is_retired() {
    let mut world = protected(REVERT, true).await;
    world.engine.retire(&id(URL), &operator(), None).await.unwrap();
    world.cloud.force_delete(URL);
    let theirs = create_theirs(&world, "theirs", 3);
    world.pass("10m").await;
    world.engine.reinstate(&id(URL), &operator()).await.unwrap();
    world.pass("10m").await;
    assert_eq!(stored(&world), theirs);
    assert!(world.cause(URL).await.contains("another secret took its name"));
}
