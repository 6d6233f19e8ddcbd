//! `[[require]]`: a secret that must exist.

use test_case::test_matrix;
use undrift_core::{FaultKind, ParkReason, State};
use undrift_sim::Manner::{self, Aws, Azure};
use undrift_sim::{Call, Trouble, World};
use undrift_simulation::scene::{DB, Scene};

const CREATE: &str = "create = { random = 40 }";

async fn requiring(manner: Manner, more: &str) -> World {
    let world = World::new(manner, 1);
    world.configure(&format!("[[require]]\nname = \"{DB}\"\n{more}")).await;
    world
}

#[test_matrix([Aws, Azure])]
#[tokio::test(start_paused = true)]
async fn one_that_is_missing_is_created_once_and_then_protected(manner: Manner) {
    let mut world = requiring(manner, CREATE).await;
    world.pass("1h").await;
    let value = world.value(DB).unwrap();
    assert_eq!((value.len(), world.writes(), world.notice_kinds()), (40, 1, vec!["created"]));

    world.purge(DB);
    world.pass("1h").await;
    assert_eq!((world.value(DB), world.state(DB).await), (Some(value), State::Healthy));
}

#[test_matrix([Aws, Azure])]
#[tokio::test(start_paused = true)]
async fn without_create_it_is_reported(manner: Manner) {
    let mut world = requiring(manner, "").await;
    world.pass("1d").await;
    assert_eq!(
        (world.state(DB).await, world.writes(), world.notice_kinds()),
        (State::Drifted, 0, vec!["drifted"])
    );

    world.cloud.create(DB, Some("theirs"), &[]);
    world.pass("5m").await;
    assert_eq!(world.state(DB).await, State::Healthy);
}

#[test_matrix([Aws, Azure])]
#[tokio::test(start_paused = true)]
async fn a_live_one_is_adopted_and_a_recoverable_one_restored_even_at_first_sight(manner: Manner) {
    for deleted in [false, true] {
        let mut world = requiring(manner, CREATE).await;
        world.cloud.create(DB, Some("theirs"), &[]);
        if deleted {
            world.cloud.schedule_deletion(DB);
        }
        world.pass("1h").await;
        assert_eq!(
            (world.value(DB).unwrap().as_str(), world.state(DB).await),
            ("theirs", State::Healthy)
        );
        assert_eq!(world.writes(), usize::from(deleted));
    }
}

#[test_matrix([Aws, Azure])]
#[tokio::test(start_paused = true)]
async fn one_that_cannot_be_read_is_never_created(manner: Manner) {
    for kind in [FaultKind::Denied, FaultKind::Transient] {
        let mut world = requiring(manner, CREATE).await;
        world.cloud.inject(Trouble::failing(Call::Observe, kind));
        world.pass("1d").await;
        assert_eq!((world.state(DB).await, world.writes()), (State::Parked, 0));
    }
}

#[test_matrix([Aws, Azure])]
#[tokio::test(start_paused = true)]
async fn no_value_is_invented_for_one_that_had_a_value(manner: Manner) {
    let mut world = requiring(manner, &format!("{CREATE}\n[[protect]]\nescrow = false")).await;
    world.cloud.create(DB, Some("theirs"), &[]);
    world.pass("1m").await;
    world.purge(DB);
    world.pass("1d").await;
    assert_eq!(
        (world.status(DB).await.park_reason, world.is_live(DB)),
        (Some(ParkReason::Lost), false)
    );
}
