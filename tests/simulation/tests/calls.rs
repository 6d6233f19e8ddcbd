//! How many calls the common paths take. `tests/bench` counts the same through the real adapters.

use test_case::test_matrix;
use undrift_core::NameFilter;
use undrift_sim::Provider::{self, Aws, Azure};
use undrift_sim::{Call, TraceEvent, World};
use undrift_simulation::going_back::{at, preview, request};
use undrift_simulation::id;
use undrift_simulation::scenario::{DB, PROTECT, Scenario, protected, time};

/// The calls of one sweep that finds so many secrets unchanged.
async fn quiet_sweep(provider: Provider, count: usize) -> Vec<Call> {
    let mut world = World::new(provider, 1);
    for number in 0..count {
        world.cloud.create(&format!("prod/s{number:05}"), Some("first"), PROTECT);
    }
    world.pass("9m").await;
    world.cloud.take_trace();
    assert_eq!(world.engine.sweep(World::SWEEP_PERIOD, None).await.unwrap().listed, count);
    let call = |(_, happening)| {
        if let TraceEvent::Call { call, .. } = happening { Some(call) } else { None }
    };
    world.cloud.take_trace().into_iter().filter_map(call).collect()
}

#[test_matrix([Aws, Azure])]
#[tokio::test(start_paused = true)]
async fn a_quiet_sweep_takes_its_pages_and_six_calls_more(provider: Provider) {
    for count in [1000, 10_000] {
        let calls = quiet_sweep(provider, count).await;
        let pages = |wanted| calls.iter().filter(|call| **call == wanted).count();
        assert_eq!((pages(Call::List), pages(Call::LedgerScan)), (count / 100, count / 200 + 1));
        assert!(calls.len() <= pages(Call::List) + pages(Call::LedgerScan) + 6, "{calls:?}");
    }
}

/// With intake's send and the poller's receive, that is six from the event.
#[tokio::test(start_paused = true)]
async fn the_restore_is_the_fourth_call_in_sequence_from_its_job() {
    let mut world = protected(Aws).await;
    let began = world.engine.now();
    world.delete(DB);
    world.pass("1s").await;
    // On the simulated clock a call takes 10 ms, and is served half way.
    assert_eq!(world.cloud.calls(Call::Recover), [began + time("35ms")]);
}

#[tokio::test(start_paused = true)]
async fn a_daily_check_takes_ten_calls_at_most() {
    let mut world = protected(Aws).await;
    world.next_sweep = None;
    world.pass("1d").await;
    world.cloud.take_trace();
    world.event(DB, None);
    world.pass("1s").await;
    assert_eq!(world.count(Call::Decrypt), 1);
    let calls = world.cloud.take_trace();
    assert!(calls.len() <= 10, "{calls:?}");
}

/// The workers keep to the write quota only if a batch of these ends in a fraction of a second.
#[tokio::test(start_paused = true)]
async fn going_back_over_a_value_reuses_its_snapshot_and_overlaps_its_calls() {
    let mut world = protected(Aws).await;
    let before = world.engine.now();
    world.pass("1s").await;
    world.cloud.put_value(DB, "bad");
    world.event(DB, None);
    world.pass("1s").await;
    request(&world.engine, &preview(&world.engine, &at(before)).await.unwrap()).await.unwrap();
    world.cloud.take_trace();
    let began = world.engine.now();
    world.pass("1s").await;

    assert_eq!(world.value(DB).unwrap(), "first");
    let counts = [Call::Encrypt, Call::Decrypt, Call::EscrowList].map(|it| world.count(it));
    assert_eq!(counts, [1, 3, 3]);
    // On the simulated clock a call takes 10 ms.
    let last = *world.cloud.calls(Call::LedgerPut).last().unwrap();
    assert_eq!(last.duration_since(began), time("215ms"));
}

#[tokio::test(start_paused = true)]
async fn the_records_of_many_names_are_found_by_a_scan() {
    let mut world = World::new(Aws, 1);
    let names: Vec<_> = (0..700).map(|number| id(&format!("prod/s{number:05}"))).collect();
    for name in &names {
        world.cloud.create(name.as_str(), Some("first"), PROTECT);
    }
    world.pass("9m").await;
    for (count, calls) in [(2, [2, 0]), (600, [0, 4])] {
        world.cloud.take_trace();
        let found = world.engine.select(&NameFilter::new(&names[..count], &[])).await.unwrap();
        assert!(found.iter().map(|it| &it.name).eq(&names[..count]));
        assert_eq!([Call::LedgerGet, Call::LedgerScan].map(|it| world.count(it)), calls);
    }
}
