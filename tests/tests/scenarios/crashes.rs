//! The process dies before or after each call in turn, and the end is the same.

use undrift_core::{FaultKind, State};
use undrift_sim::{Call, Trouble, World};
use undrift_tests::scene::{DB, Scene, protected};

/// Runs a story once for each crash point within its first `window`, and returns how many there were.
async fn at_every_point(
    window: &str,
    begin: impl Fn(&World),
    expect: impl AsyncFn(&World, usize),
) -> usize {
    for point in 0.. {
        let mut world = protected().await;
        begin(&world);
        world.cloud.crash_at(point);
        world.pass(window).await;
        if world.cloud.crash_is_pending() {
            return point;
        }
        world.pass("1h").await;
        expect(&world, point).await;
    }
    unreachable!()
}

async fn restored_once(world: &World, point: usize) {
    assert_eq!(
        (world.state(DB).await, world.count(Call::Recover)),
        (State::Healthy, 1),
        "point {point}"
    );
    let mut notices = world.cloud.notices();
    notices.dedup_by(|a, b| a.id == b.id);
    assert!(notices.len() == 1 && notices[0].kind == "restored", "point {point}: {notices:?}");
}

#[tokio::test(start_paused = true)]
async fn a_restore_from_an_event() {
    assert!(at_every_point("1s", |world| world.delete(DB), restored_once).await >= 20);
}

#[tokio::test(start_paused = true)]
async fn a_restore_from_a_sweep() {
    let begin = |world: &World| world.cloud.schedule_deletion(DB);
    assert!(at_every_point("5m", begin, restored_once).await >= 35);
}

#[tokio::test(start_paused = true)]
async fn a_parking() {
    let begin = |world: &World| {
        world.cloud.inject(Trouble::failing(Call::Recover, FaultKind::Denied));
        world.delete(DB);
    };
    let expect = async |world: &World, point| {
        assert_eq!(world.state(DB).await, State::Parked, "point {point}");
        // A denial that was heard and not saved is the one call that a crash can add.
        assert!(world.count(Call::Recover) <= 4, "point {point}");
        let (mut notices, mut letters) = (world.cloud.notices(), world.cloud.dead_letters());
        notices.dedup_by(|a, b| a.id == b.id);
        letters.dedup();
        assert_eq!((notices.len(), letters.len()), (1, 1), "point {point}");
    };
    assert!(at_every_point("12m", begin, expect).await >= 50);
}
