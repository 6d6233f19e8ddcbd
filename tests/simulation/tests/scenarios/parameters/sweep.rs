//! What the sweep of many parameters costs, and that Secrets Manager does not pay for it.

use test_case::test_case;
use undrift_core::{FaultKind, State};
use undrift_sim::{Call, Effect, FaultRule, ParameterBehaviour, ParameterStore, World};
use undrift_simulation::scenario::{DB, PROTECT, Scenario, time};

use super::selection::take_calls;
use super::{URL, deployment, protected};

fn create_many(world: &World, count: usize, tags: &[(&str, &str)]) {
    for number in 0..count {
        world.cloud.create(&format!("ssm:/app/p{number:04}"), Some("value"), tags);
    }
}

/// The listing has 20 pages. Each of the three values of the tag `undrift` takes a search.
#[test_case("[[protect]]\nnames = ['ssm:/app/*']", &[], 20 + 3; "by a rule")]
#[test_case("", PROTECT, 20 + 20 + 2; "by their tags")]
#[tokio::test(start_paused = true)]
async fn a_quiet_sweep_of_1000_takes_only_its_pages(
    config: &str,
    tags: &[(&str, &str)],
    calls: usize,
) {
    let mut world = deployment(config, false).await;
    world.cloud.set_parameter_behaviour(ParameterBehaviour::default());
    create_many(&world, 1000, tags);
    world.pass("29m").await;
    let all = world.engine.overview(None).await.unwrap().secrets;
    assert_eq!(all.iter().filter(|it| it.state == State::Healthy).count(), 1000);
    take_calls(&world);
    assert!(world.engine.sweep(World::SWEEP_PERIOD, None).await.unwrap().finished);
    assert_eq!(take_calls(&world), vec![ParameterStore::LISTING; calls]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_listing_delays_neither_the_other_stores_sweep_nor_its_repairs() {
    let mut world = protected("", false).await;
    world.cloud.create(DB, Some("first"), PROTECT);
    world.pass("5m").await;
    let slow = FaultRule::new(Call::List, Effect::Slow(time("1m")));
    world.cloud.inject(slow.on(ParameterStore::LISTING));
    world.cloud.schedule_deletion(DB);
    world.next_sweep = None;

    let (began, sweeper) =
        (world.engine.now(), world.cloud.engine(world.scope.clone(), world.host.clone()));
    let sweep = sweeper.sweep(World::SWEEP_PERIOD, Some(began + time("3m")));
    let repairs = async {
        for _ in 0..3 {
            world.pass("1s").await;
        }
        world.is_live(DB)
    };
    let (report, was_restored) = tokio::join!(sweep, repairs);
    assert_eq!((report.unwrap().finished, was_restored), (false, true));
}

#[tokio::test(start_paused = true)]
async fn a_store_that_cannot_be_listed_affects_only_its_own_secrets() {
    let mut world = protected("", false).await;
    world.cloud.create(DB, Some("first"), PROTECT);
    let failing = FaultRule::failing(Call::List, FaultKind::Transient);
    world.cloud.inject(failing.on(ParameterStore::LISTING));
    world.pass("30m").await;
    assert_eq!([world.state(DB).await, world.state(URL).await], [State::Healthy, State::Unknown]);
    assert!(!world.engine.overview(None).await.unwrap().sweeping);
    assert_eq!(world.cloud.notices().pop().unwrap().title, "undrift cannot list ssm:*");
}

#[tokio::test(start_paused = true)]
async fn many_come_back_although_applications_use_most_of_the_quota() {
    let mut world = deployment("[[protect]]", true).await;
    create_many(&world, 40, &[]);
    world.pass("9m").await;
    world.cloud.crowd_quotas(true);
    for name in world.engine.names().await.unwrap() {
        world.purge(name.as_str());
    }
    world.pass("45m").await;
    assert!(world.count(Call::Create) > 40, "nothing was throttled");
    for status in world.engine.overview(None).await.unwrap().secrets {
        let versions = world.cloud.secret(status.name.as_str()).map(|it| it.versions.len());
        assert_eq!((status.state, versions), (State::Healthy, Some(1)), "{status:?}");
    }
}

/// Three sweep periods are 15 minutes. The second call of each run fails, or uses up its time.
#[test_case(true, State::Healthy; "for its quota")]
#[test_case(false, State::Unknown; "because of failures")]
#[tokio::test(start_paused = true)]
async fn a_check_stays_valid_for_longer_only_if_the_sweep_is_slow(is_slow: bool, state: State) {
    let mut world = protected("", false).await;
    world.next_sweep = None;
    let effect = FaultRule::new(Call::List, Effect::Slow(time("4m")));
    let failure = FaultRule::failing(Call::List, FaultKind::Transient);
    let rule = if is_slow { effect } else { failure };
    world.cloud.inject(rule.on(ParameterStore::LISTING).after(1).times(1));
    for finished in [false, true] {
        let deadline = Some(world.engine.now() + time("3m"));
        let report = world.engine.sweep(World::SWEEP_PERIOD, deadline).await.unwrap();
        assert_eq!(report.finished, finished);
        world.pass("10m").await;
    }
    assert_eq!(world.state(URL).await, state);
}
