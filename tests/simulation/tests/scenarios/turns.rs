//! Bulk work is spaced in the queue, so that a new deletion does not wait behind it.

use undrift_core::{GoBackOptions, NameFilter, Operator, Point, State};
use undrift_sim::{Call, Provider, World};
use undrift_simulation::going_back::{at, preview, request};
use undrift_simulation::scenario::{DB, PROTECT, Scenario, operator, protected_by, time};

fn name(number: usize) -> String {
    format!("bulk/s{number:05}")
}

async fn with_many(config: &str, count: usize) -> World {
    let world = protected_by(Provider::Aws, config).await;
    (0..count).for_each(|number| world.cloud.create(&name(number), Some("first"), PROTECT));
    world
}

async fn assert_a_deletion_is_undone_at_once(world: &mut World) {
    let began = world.engine.now();
    world.delete(DB);
    world.pass("10s").await;
    let restores = world.cloud.calls(Call::Recover);
    assert!(restores.len() == 1 && restores[0] < began + time("3s"), "{began} {restores:?}");
}

async fn healthy(world: &World) -> usize {
    let all = world.engine.overview(None).await.unwrap().secrets;
    all.iter().filter(|it| it.state == State::Healthy).count()
}

#[tokio::test(start_paused = true)]
async fn first_checks_go_at_the_configured_rate_and_none_is_queued_twice() {
    let mut world = with_many("max_checks_per_second = 2", 1500).await;
    world.pass("5m").await;
    assert_a_deletion_is_undone_at_once(&mut world).await;
    // The sweep at five minutes found them, so 750 seconds end at 17.5.
    world.pass("10m").await;
    assert!((1300..1400).contains(&healthy(&world).await));
    world.pass("90s").await;
    assert_eq!(healthy(&world).await, 1501);
}

#[tokio::test(start_paused = true)]
async fn a_bulk_restore_keeps_to_the_write_rate_across_a_sweep() {
    let mut world = with_many("max_writes_per_second = 1", 400).await;
    world.pass("5m").await;
    let point = Point::Time(world.engine.now());
    world.pass("1s").await;
    (0..400).for_each(|number| world.cloud.put_value(&name(number), "bad"));
    world.pass("8m").await;

    let selected = world.engine.select(&NameFilter::new(&[], &["bulk/*".into()])).await.unwrap();
    let options = GoBackOptions { point, include_rotated: false, key: None };
    let preview = world.engine.preview_going_back(selected, &options).await.unwrap();
    for (name, plan) in preview.plans {
        world.engine.go_back(&name, &plan.unwrap(), &Operator::from(&operator())).await.unwrap();
    }
    // A sweep has run by now, and must not have queued those that wait.
    world.pass("1m").await;
    assert_a_deletion_is_undone_at_once(&mut world).await;
    world.pass("6m").await;
    assert_eq!((world.count(Call::PutValue), healthy(&world).await), (400, 401));
    assert_eq!(world.value(&name(399)).unwrap(), "first");
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_is_behind_with_a_restore_makes_eight_writes_at_once_and_no_more() {
    let mut world = with_many("max_writes_per_second = 1", 10).await;
    world.pass("6m").await;
    let before = world.engine.now();
    world.pass("1s").await;
    (0..10).for_each(|number| world.cloud.put_value(&name(number), "bad"));
    world.pass("6m").await;
    request(&world.engine, &preview(&world.engine, &at(before)).await.unwrap()).await.unwrap();
    world.cloud.redeliver_early();
    world.pass("1m").await;

    let writes = world.cloud.calls(Call::PutValue);
    let seconds = writes.iter().map(|it| (it.duration_since(writes[0]) + time("100ms")).as_secs());
    assert_eq!(seconds.collect::<Vec<_>>(), [0, 0, 0, 0, 0, 0, 0, 0, 1, 2]);
}
