//! A change to a live parameter is followed, reported or reverted. Every put adds a version.

use test_case::{test_case, test_matrix};
use undrift_core::{FaultKind, SettingKey, State};
use undrift_sim::{Call, FaultRule, World};
use undrift_simulation::going_back::{at, go_back, lines, preview};
use undrift_simulation::scenario::{BOTH_STORES, Scenario};

use super::{
    REVERT, URL, change_setting, change_value, number, outcomes, pass_a_day, protected, stored,
    tag, with_each_reply_lost,
};
use crate::crashes::at_every_point;

#[test_case("follow", State::Healthy, "new", 3)]
#[test_case("report", State::Drifted, "new", 3)]
#[test_case("revert", State::Healthy, "right", 4)]
#[tokio::test(start_paused = true)]
async fn the_sweep_finds_a_new_value(action: &str, state: State, value: &str, version: u64) {
    let mut world = protected(&format!("[[protect]]\non_value_change = '{action}'"), true).await;
    world.cloud.put_value(URL, "new");
    pass_a_day(&mut world).await;
    assert_eq!((world.state(URL).await, number(&world)), (state, version));
    assert_eq!(world.value(URL).unwrap(), value);
}

#[test_matrix([true, false])]
#[tokio::test(start_paused = true)]
async fn a_crash_or_a_lost_reply_anywhere_in_a_revert_adds_one_version(tags_move_date: bool) {
    let given = async || protected(REVERT, tags_move_date).await;
    let before = stored(&given().await);
    let begin = |world: &World| {
        world.cloud.set(URL, SettingKey::Description, None);
        world.cloud.set(URL, tag("team"), Some("nobody"));
        change_value(world, "wrong");
    };
    let expect = async |world: &World, point| {
        let after = stored(world);
        assert_eq!((after.value(), &after.settings), (Some("right"), &before.settings), "{point}");
        assert_eq!(
            (world.state(URL).await, number(world), outcomes(world)),
            (State::Healthy, 5, vec!["reverted"]),
            "{point}"
        );
    };
    assert!(at_every_point(given, "30s", begin, expect).await >= 60);
    assert!(with_each_reply_lost(given, begin, expect).await >= 30);
}

#[test_matrix([SettingKey::Description, tag("team")])]
#[tokio::test(start_paused = true)]
async fn a_setting_that_changes_the_version_is_not_a_new_value(key: SettingKey) {
    let mut world = protected("[[protect]]\non_value_change = 'revert'", true).await;
    change_setting(&world, key.clone(), Some("changed"));
    world.pass("10m").await;
    assert_eq!(
        (world.state(URL).await, world.writes(), outcomes(&world)),
        (State::Healthy, 0, vec![])
    );

    change_value(&world, "wrong");
    world.pass("1m").await;
    let after = stored(&world);
    assert_eq!((after.value(), after.settings[&key].as_str()), (Some("right"), "changed"));
}

#[tokio::test(start_paused = true)]
async fn reverting_a_setting_keeps_a_value_that_is_followed() {
    let mut world = protected("[[protect]]\non_config_change = 'revert'", false).await;
    let before = stored(&world);
    world.cloud.put_value(URL, "new");
    change_setting(&world, SettingKey::Key, Some("key/other"));
    world.pass("10m").await;
    let after = stored(&world);
    assert_eq!((after.value(), &after.settings), (Some("new"), &before.settings));
    assert_eq!((world.state(URL).await, number(&world)), (State::Healthy, 5));
}

#[tokio::test(start_paused = true)]
async fn an_expiration_policy_that_is_removed_is_never_put_back() {
    let mut world = protected(REVERT, false).await;
    change_setting(&world, SettingKey::Expiration, None);
    world.pass("10m").await;
    assert_eq!((world.state(URL).await, world.writes()), (State::Healthy, 0));
}

#[test_case(false, State::Healthy, "right")]
#[test_case(true, State::Parked, "wrong")]
#[tokio::test(start_paused = true)]
async fn the_store_keeps_100_versions(label_on_oldest: bool, state: State, value: &str) {
    let mut world = protected(REVERT, false).await;
    (0..150).for_each(|_| world.cloud.put_value(URL, "wrong"));
    world.cloud.edit(URL, |it| it.labelled.extend(label_on_oldest.then_some(53)));
    world.pass("10m").await;
    assert_eq!((world.state(URL).await, world.value(URL).unwrap().as_str()), (state, value));
}

#[test_matrix([true, false], [true, false])]
#[tokio::test(start_paused = true)]
async fn going_back_puts_back_a_value_that_no_check_saw(deleted: bool, tags_move_date: bool) {
    let mut world = protected("", tags_move_date).await;
    world.cloud.put_value(URL, "wanted");
    world.pass("10s").await;
    let then = world.engine.now();
    world.pass("10s").await;
    change_value(&world, "wrong");
    world.pass("1m").await;
    change_setting(&world, tag("team"), Some("nobody"));
    world.pass("1m").await;
    if deleted {
        world.purge(URL);
    }
    let preview = go_back(&mut world, &at(then)).await;
    assert!(lines(&preview)[0].contains("put back: value, tag team"), "{:?}", lines(&preview));
    let after = stored(&world);
    assert_eq!(
        (after.value(), after.settings[&tag("team")].as_str()),
        (Some("wanted"), "payments")
    );
    assert_eq!(
        (world.state(URL).await, number(&world)),
        (State::Healthy, if deleted { 1 } else { 5 })
    );
}

/// Only a put changes a description, and a put needs the value.
#[tokio::test(start_paused = true)]
async fn with_escrow_off_no_value_is_read_and_what_needs_one_is_reported() {
    let mut world = protected(&format!("{REVERT}\nescrow = false"), false).await;
    change_setting(&world, tag("team"), Some("nobody"));
    world.pass("1m").await;
    assert_eq!(stored(&world).settings[&tag("team")], "payments");
    change_setting(&world, SettingKey::Description, Some("changed"));
    change_value(&world, "new");
    pass_a_day(&mut world).await;
    assert_eq!((world.state(URL).await, number(&world)), (State::Drifted, 4));
    world.purge(URL);
    world.pass("10m").await;
    assert_eq!(world.state(URL).await, State::Parked);
    assert_eq!((world.count(Call::ReadValue), world.count(Call::ListVersions)), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_new_time_on_a_version_that_has_no_snapshot_does_not_make_it_another_parameter() {
    let mut world = protected(REVERT, true).await;
    world.cloud.inject(FaultRule::failing(Call::PutValue, FaultKind::Transient).times(1));
    change_value(&world, "wrong");
    world.pass("1s").await;
    change_setting(&world, tag("team"), Some("nobody"));
    world.pass("10m").await;
    assert_eq!((world.value(URL).unwrap().as_str(), outcomes(&world)), ("right", vec!["reverted"]));
}

#[tokio::test(start_paused = true)]
async fn a_reported_value_is_not_reported_again_for_a_new_description() {
    let mut world = protected("[[protect]]\non_value_change = 'report'", false).await;
    change_value(&world, "new");
    world.pass("1m").await;
    change_setting(&world, SettingKey::Description, Some("changed"));
    world.pass("10m").await;
    assert_eq!(outcomes(&world), ["drifted"]);
}

#[tokio::test(start_paused = true)]
async fn going_back_to_the_value_that_it_has_again_adds_no_version() {
    let mut world = protected("", false).await;
    let then = world.engine.now();
    for value in ["other", "right"] {
        world.pass("1m").await;
        change_value(&world, value);
    }
    world.pass("1m").await;
    go_back(&mut world, &at(then)).await;
    assert_eq!((world.state(URL).await, world.writes()), (State::Healthy, 0));
}

#[tokio::test(start_paused = true)]
async fn a_value_that_may_no_longer_be_read_is_not_put_back() {
    let mut world = protected("", false).await;
    let then = world.engine.now();
    world.pass("1m").await;
    world.configure(&format!("{BOTH_STORES}\n[[protect]]\nescrow = false")).await;
    change_value(&world, "wrong");
    world.pass("10m").await;
    let preview = go_back(&mut world, &at(then)).await;
    assert!(lines(&preview)[0].contains("may not read its value"), "{:?}", lines(&preview));
    assert_eq!(world.writes(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_preview_selects_by_tags_that_no_job_has_seen_yet() {
    let mut world = protected("[[protect]]\ntags = { pci = 'true' }\nescrow = false", false).await;
    let then = world.engine.now();
    world.pass("1m").await;
    world.cloud.put_value(URL, "wrong");
    world.cloud.set(URL, tag("pci"), Some("true"));
    let shown = lines(&preview(&world.engine, &at(then)).await.unwrap());
    assert!(shown[0].contains("may not read its value"), "{shown:?}");
}

#[tokio::test(start_paused = true)]
async fn a_revert_can_be_undone_even_after_a_deletion() {
    let mut world = protected(REVERT, false).await;
    world.cloud.put_value(URL, "intended");
    world.pass("1m").await;
    let then = world.engine.now();
    world.pass("10m").await;
    world.purge(URL);
    world.pass("10m").await;
    assert_eq!(world.value(URL).unwrap(), "right");
    go_back(&mut world, &at(then)).await;
    assert_eq!(world.value(URL).unwrap(), "intended");
}

#[tokio::test(start_paused = true)]
async fn a_revert_follows_once_escrow_works_and_shows_that_no_snapshot_was_needed() {
    let mut world = protected("[[protect]]\non_config_change = 'revert'", false).await;
    world.cloud.inject(FaultRule::failing(Call::Decrypt, FaultKind::Denied));
    change_setting(&world, SettingKey::Description, Some("changed"));
    world.pass("20m").await;
    assert_eq!(world.state(URL).await, State::Parked);
    world.cloud.heal();
    world.pass("25m").await;
    assert_eq!(world.state(URL).await, State::Healthy);
    assert_eq!(stored(&world).settings[&SettingKey::Description], "the database");
}

#[tokio::test(start_paused = true)]
async fn going_back_to_when_it_was_half_recreated_still_gives_it_its_policy() {
    let mut world = protected("", false).await;
    let before = stored(&world).settings;
    world.cloud.inject(FaultRule::failing(Call::PutSetting, FaultKind::Blocked).times(1));
    world.purge(URL);
    world.pass("3m").await;
    assert!(!stored(&world).settings.contains_key(&SettingKey::Policy));
    let now = at(world.engine.now());
    let shown = lines(&go_back(&mut world, &now).await);
    assert!(shown[0].contains("put back: resource policy"), "{shown:?}");
    world.pass("10m").await;
    assert_eq!((world.state(URL).await, stored(&world).settings), (State::Healthy, before));
}
