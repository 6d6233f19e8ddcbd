//! The second copy: what is added to it and when, and what its failure does.

use test_case::test_matrix;
use undrift_core::{FaultKind, SettingKey, State};
use undrift_engine::Delivery;
use undrift_engine::ports::Metric;
use undrift_sim::Provider::{self, Aws, Azure};
use undrift_sim::{Call, Effect, FaultRule, LedgerBackup, SecondCopyObject, World};
use undrift_simulation::id;
use undrift_simulation::scenario::{DB, PROTECT, Scenario, operator, protected_by, time};

async fn copied(provider: Provider, config: &str) -> World {
    let mut world = protected_by(provider, config).await;
    world.has_second_copy = true;
    world.restart();
    world.pass("5m").await;
    world
}

fn objects(world: &World, name: &str) -> Vec<SecondCopyObject> {
    world.cloud.second_copy(&id(name)).into_iter().map(|(_, object)| object).collect()
}

fn current(world: &World, name: &str) -> SecondCopyObject {
    let version = world.cloud.secret(name).unwrap().version().cloned();
    SecondCopyObject::Snapshot { version, has_value: true }
}

#[test_matrix([Aws, Azure])]
#[tokio::test(start_paused = true)]
async fn what_is_protected_is_copied_once_and_so_is_each_change_and_retirement(provider: Provider) {
    let mut world = copied(provider, "").await;
    let first = current(&world, DB);
    world.pass("2d").await;
    assert_eq!(objects(&world, DB), std::slice::from_ref(&first));

    world.cloud.put_value(DB, "second");
    world.pass("6m").await;
    world.engine.retire(&id(DB), &operator(), None).await.unwrap();
    world.pass("1s").await;
    world.engine.reinstate(&id(DB), &operator()).await.unwrap();
    world.pass("1s").await;
    let second = current(&world, DB);
    assert_eq!(objects(&world, DB), [first, second.clone(), SecondCopyObject::Retirement, second]);
}

#[tokio::test(start_paused = true)]
async fn a_value_that_is_only_reported_is_copied_because_applications_use_it() {
    let mut world = copied(Aws, "[[protect]]\non_value_change = 'report'").await;
    world.cloud.put_value(DB, "second");
    world.pass("6m").await;
    assert_eq!(world.state(DB).await, State::Drifted);
    assert_eq!(objects(&world, DB).pop(), Some(current(&world, DB)));
}

#[tokio::test(start_paused = true)]
async fn a_copy_is_renewed_half_way_through_its_lock() {
    let mut world = copied(Aws, "").await;
    world.pass("31d").await;
    let times: Vec<_> = world.cloud.second_copy(&id(DB)).into_iter().map(|it| it.0).collect();
    let days = times.windows(2).map(|it| it[1].duration_since(it[0]).as_hours() / 24);
    assert_eq!(days.collect::<Vec<_>>(), [15, 15]);
    assert!(world.cloud.metric(Metric::SecondCopyBehind)[1..].iter().all(|it| *it == 0));
}

#[test_matrix([Effect::Slow(time("1h")), Effect::Fail(undrift_core::Fault::new(FaultKind::Denied, "no"))])]
#[tokio::test(start_paused = true)]
async fn a_failing_second_copy_delays_no_repair_is_announced_once_and_catches_up(effect: Effect) {
    let mut world = copied(Aws, "").await;
    let time_to_restore = async |world: &mut World| {
        let began = world.engine.now();
        world.delete(DB);
        world.pass("1m").await;
        world.cloud.calls(Call::Recover).pop().unwrap().duration_since(began)
    };
    let usual = time_to_restore(&mut world).await;
    world.cloud.inject(FaultRule::new(Call::AddSecondCopy, effect));
    let names: Vec<_> = (0..200).map(|number| format!("prod/s{number}")).collect();
    for name in &names {
        world.cloud.create(name, Some("first"), PROTECT);
    }
    world.cloud.set(DB, SettingKey::Description, Some("new"));
    world.pass("6m").await;
    assert_eq!(time_to_restore(&mut world).await, usual);

    world.cloud.take_trace();
    world.pass("1h").await;
    // One job for each sweep, and the daily checks of that hour.
    assert!(world.count(Call::Observe) < 12 + 30, "{}", world.count(Call::Observe));
    assert_eq!(world.notice_kinds(), ["second_copy"]);
    assert!(world.cloud.metric(Metric::SecondCopyBehind).iter().all(|it| *it == 201));
    let overview = world.engine.overview(None).await.unwrap();
    assert!(overview.is_ok() && overview.second_copy.unwrap().cause.is_some());

    world.cloud.heal();
    world.pass("11m").await;
    assert!(names.iter().all(|name| objects(&world, name) == [current(&world, name)]));
    let summary = world.engine.overview(None).await.unwrap().second_copy.unwrap();
    assert_eq!((summary.current, summary.behind, summary.cause), (201, 0, None));
}

#[tokio::test(start_paused = true)]
async fn one_copy_that_always_fails_does_not_keep_the_others_behind() {
    let mut world = copied(Aws, "").await;
    world.cloud.inject(FaultRule::failing(Call::AddSecondCopy, FaultKind::Permanent).on("a"));
    world.cloud.inject(FaultRule::failing(Call::AddSecondCopy, FaultKind::Denied).times(5));
    for name in ["a", "b", "c", "d", "e", "f"] {
        world.cloud.create(name, Some("first"), PROTECT);
    }
    world.pass("25m").await;
    assert_eq!(world.engine.overview(None).await.unwrap().second_copy.unwrap().behind, 1);
}

#[tokio::test(start_paused = true)]
async fn a_retirement_during_a_slow_copy_still_ends_up_newest() {
    let mut world = copied(Aws, "").await;
    world.cloud.inject(FaultRule::new(Call::AddSecondCopy, Effect::Slow(time("5s"))).times(1));
    world.cloud.put_value(DB, "second");
    world.event(DB, None);
    let other = world.cloud.engine(world.scope.clone(), world.host.clone());
    let (cloud, other) =
        (world.cloud.clone(), other.with_second_copy(Some(&(world.cloud.clone() as _))));
    let retire = async {
        tokio::time::sleep(time("1s").unsigned_abs()).await;
        other.retire(&id(DB), &operator(), None).await.unwrap();
        let (id, body, count) = cloud.receive(1).remove(0);
        let delivery = undrift_engine::Delivery { id: &id, body: &body, count };
        cloud.settle(&id, other.handle_batch(&[delivery], other.now() + time("1m")).await[0]);
    };
    tokio::join!(world.pass("10s"), retire);
    assert_eq!(objects(&world, DB)[1..], [current(&world, DB), SecondCopyObject::Retirement]);
}

#[tokio::test(start_paused = true)]
async fn turning_it_off_is_announced_once_even_if_the_first_try_fails() {
    let mut world = copied(Aws, "").await;
    world.cloud.inject(FaultRule::failing(Call::Notify, FaultKind::Permanent).times(1));
    world.has_second_copy = false;
    world.restart();
    world.pass("1h").await;
    let [notice] = world.cloud.notices().try_into().unwrap();
    assert_eq!(notice.title, "The second copy is turned off");
    assert!(notice.body[0].contains("s3://copies"), "{notice}");
}

#[test_matrix(["follow", "report"], [false, true])]
#[tokio::test(start_paused = true)]
async fn an_empty_secret_in_a_lost_ones_place_does_not_replace_its_copy(
    rule: &str,
    is_ledger_lost: bool,
) {
    let mut world = copied(Aws, &format!("[[protect]]\non_value_change = '{rule}'")).await;
    let true_copy = current(&world, DB);
    world.cloud.purge_at_once(DB);
    world.cloud.create(DB, None, PROTECT);
    if is_ledger_lost {
        world.cloud.put_back_ledger(LedgerBackup::default());
    }
    world.pass("1h").await;
    assert_eq!(objects(&world, DB).pop(), Some(true_copy));

    world.cloud.put_value(DB, "second");
    world.engine.accept(&id(DB), &operator()).await.unwrap();
    world.pass("6m").await;
    assert_eq!(objects(&world, DB).pop(), Some(current(&world, DB)));
}

#[tokio::test(start_paused = true)]
async fn a_copy_whose_lock_has_run_out_during_a_hold_is_behind_until_resume() {
    let mut world = copied(Aws, "").await;
    world.next_sweep = None;
    world.pass("31d").await;
    world.next_sweep = Some(world.engine.now());
    for expected in [1, 0] {
        world.pass("6m").await;
        let summary = world.engine.overview(None).await.unwrap().second_copy.unwrap();
        assert_eq!(summary.behind, expected);
        world.engine.resume(None, &operator()).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_has_stalled_does_not_copy_a_retirement_that_has_ended() {
    let mut world = copied(Aws, "").await;
    world.engine.retire(&id(DB), &operator(), None).await.unwrap();
    world.cloud.inject(FaultRule::new(Call::EscrowWrite, Effect::Stall(time("4m"))).times(1));
    let (message, body, count) = world.cloud.receive(1).remove(0);
    let batch = [Delivery { id: &message, body: &body, count }];
    let second_copy = Some(world.cloud.clone() as _);
    let engine = world.cloud.engine(world.scope.clone(), world.host.clone());
    let engine = engine.with_second_copy(second_copy.as_ref());
    let stalled = engine.handle_batch(&batch, engine.now() + time("1h"));
    let meanwhile = async {
        world.pass("2m").await;
        world.engine.reinstate(&id(DB), &operator()).await.unwrap();
        world.pass("1s").await;
    };
    tokio::join!(stalled, meanwhile);
    assert!(!objects(&world, DB).contains(&SecondCopyObject::Retirement));
}
