//! When a write is made again, when it counts as seen, and what holds it.

#[allow(clippy::wildcard_imports, reason = "the bench is all vocabulary")]
use crate::*;
use undrift_core::{Delay, Revival};

const REVERT: &str = "[[protect]]\non_value_change = 'revert'\non_config_change = 'revert'";

/// A secret that has been gone for its grace, with its re-creation in hand.
fn recreating() -> Bench {
    let mut bench = Bench::new("recreate_after = '0s'");
    assert!(bench.plan(&Observation::Gone).guarded);
    bench.see(&Observation::Gone);
    bench
}

#[test]
fn an_accepted_write_that_never_shows_is_made_again_after_thirty_seconds_and_costs_an_attempt() {
    let (mut bench, deleted) = (Bench::new("[retry]\nattempts = 3"), secret().deleted());
    bench.see(&deleted);
    for attempts in 0..3 {
        assert_is(&bench.conclude(&Ok(None), &deleted), "Fail(Fault{kind:Waiting");
        assert_eq!(bench.status().attempts, attempts);
        bench.pass("30s");
        assert_is(
            &bench.see(&deleted),
            if attempts < 2 { "Work" } else { "Park(Cause{reason:Exhausted" },
        );
    }
}

#[test]
fn a_failed_write_is_not_held_against_a_different_one() {
    let mut bench = Bench::new("recreate_after = '0s'");
    bench.see(&secret().deleted());
    assert_is(
        &bench.conclude(&Err(failing(FaultKind::Permanent)), &Observation::Gone),
        "Work(Write(Recreate",
    );
    assert_is(
        &bench.conclude(&Err(failing(FaultKind::Permanent)), &secret().valued("v2").live()),
        "Work(Seal",
    );
}

#[test]
fn a_conflict_is_final_after_exactly_a_minute() {
    let mut bench = Bench::new("");
    bench.fail(&secret().deleted(), FaultKind::Conflict);
    bench.pass("1m");
    bench.fail(&secret().deleted(), FaultKind::Conflict);
    assert!(bench.status().park_reason.is_some());
}

#[test]
fn a_recovery_is_seen_only_on_its_own_identity_where_the_store_states_one() {
    for (lineage, seen) in [(Lineage::Stated, false), (Lineage::Versions { made: START }, true)] {
        let mut bench = Bench::new("");
        bench.see(&secret().deleted());
        bench.conclude(
            &Ok(None),
            &Secret { lineage, tags: [].into(), ..secret().namesake() }.live(),
        );
        assert_eq!(bench.record.history.iter().any(|it| it.event.repair().is_some()), seen);
    }
}

#[test]
fn a_revert_is_seen_only_whole_and_on_its_own_identity() {
    let tampered = secret().valued("v2").set(team(), "theirs");
    for after in [secret().valued("v2"), secret().set(team(), "theirs")] {
        let mut bench = Bench::new(REVERT);
        bench.see(&tampered.clone().live());
        assert_is(&bench.conclude(&Ok(None), &after.live()), "Fail(Fault{kind:Waiting");
    }
    let mut bench = Bench::new(REVERT);
    bench.see(&tampered.clone().live());
    bench.conclude(&Ok(None), &secret().namesake().live());
    assert!(bench.record.history.iter().all(|it| it.event.repair().is_none()));

    let mut bench = Bench::new(REVERT);
    bench.see(&tampered.live());
    assert_is(
        &bench.conclude(&Ok(None), &secret().set(Aspect::Description, "more").live()),
        "Work(Write(Reapply",
    );
}

#[test]
fn the_later_writes_of_one_repair_pass_both_guards() {
    let (mut recreated, mut recovered) = (recreating(), Bench::new(""));
    recovered.see(&secret().deleted());
    for (bench, back) in [(&mut recreated, secret().namesake()), (&mut recovered, secret())] {
        bench.record.repairs = vec![START; 3];
        bench.policy.mass_guard_tripped = true;
        assert_is(
            &bench.conclude(&Ok(None), &back.unset(&Aspect::Policy).live()),
            "Work(Write(Reapply",
        );
    }
}

#[test]
fn a_recreation_is_known_as_undrifts_own_even_once_it_is_parked() {
    let mut bench = recreating();
    bench.conclude(&Err(failing(FaultKind::Permanent)), &Observation::Gone);
    assert_eq!(bench.see(&secret().namesake().live()), Step::Healthy);
    assert!(matches!(
        bench.last_event().repair().unwrap().revival,
        Some(Revival::Recreated { .. })
    ));
}

#[test]
fn a_redrive_keeps_what_the_round_had_done() {
    let mut bench = recreating();
    bench.conclude(&Err(failing(FaultKind::Permanent)), &Observation::Gone);
    bench.admit(&bench.record.redrive_job().unwrap());
    bench.see(&secret().namesake().live());
    assert_is(bench.last_event(), "Recreated");
}

#[test]
fn the_mass_guard_counts_reverts_and_not_what_a_deletion_stripped() {
    let mut bench = Bench::new(REVERT);
    assert!(
        bench.plan(&secret().valued("v2").live()).guarded
            && bench.plan(&secret().set(team(), "theirs").live()).guarded
    );
    bench.fail(&secret().deleted(), FaultKind::Denied);
    bench.pass("4m");
    let plan = bench.plan(&secret().unset(&Aspect::Policy).live());
    assert!(matches!(plan.step, Step::Work(_)) && !plan.guarded);
}

#[test]
fn what_the_mass_guard_holds_is_looked_at_daily_by_one_job() {
    let (mut bench, changed) = (Bench::new(REVERT), secret().valued("v2").live());
    bench.pause("1h");
    bench.see(&changed);
    bench.record.release("ann".into(), START);
    bench.policy.mass_guard_tripped = true;
    for (later, next) in [("0s", "1d"), ("23h", "1d"), ("1h", "2d")] {
        bench.pass(later);
        bench.record.baseline.as_mut().unwrap().escrow.as_mut().unwrap().verified = bench.now;
        bench.see(&changed);
        assert_eq!(
            bench.record.next().map(|it| (it.why, it.at)),
            Some((Delay::MassGuard, START + time(next)))
        );
    }
    assert!(Delay::MassGuard.is_hold() && Delay::Pause.is_hold() && !Delay::Backoff.is_hold());
}

#[test]
fn a_change_is_escrowed_before_a_revert_but_not_in_the_middle_of_a_repair() {
    let config = "[[protect]]\non_config_change = 'revert'";
    let both = secret().valued("v2").set(team(), "theirs").live();
    assert_is(&Bench::new(config).plan(&both).step, "Work(Seal");

    // Undrift has recovered it.
    let mut bench = Bench::new(config);
    bench.see(&secret().deleted());
    assert_is(&bench.conclude(&Ok(None), &both), "Work(Write(Reapply");
    // Someone else has, and a setting was lost with the deletion.
    let mut bench = Bench::new("");
    bench.pause("1s");
    bench.see(&secret().deleted());
    bench.pass("1s");
    assert_is(
        &bench.plan(&secret().valued("v2").unset(&Aspect::Policy).live()).step,
        "Work(Write(Reapply",
    );
    // The revert is parked before it has written.
    let mut bench = Bench::new(config);
    bench.record.repairs = vec![START; 3];
    assert_is(&bench.see(&secret().set(team(), "theirs").live()), "Park");
    assert_eq!(bench.plan(&both).step, Step::Stay);
}

#[test]
fn a_step_that_writes_nothing_is_not_counted_by_the_mass_guard() {
    let (mut bench, changed) = (Bench::new(REVERT), secret().valued("v2").live());
    bench.record.repairs = vec![START; 3];
    bench.see(&changed);
    bench.pass("1h");
    let plan = bench.plan(&changed);
    assert_eq!((plan.step, plan.guarded), (Step::Stay, false));

    let mut bench = Bench::new("recreate_after = '0s'");
    bench.policy.quirks = VAULT;
    bench.see(&Observation::Gone);
    let (work, denied, turn) =
        (bench.work.take().unwrap(), Err(failing(FaultKind::Denied)), bench.turn());
    assert!(
        !bench
            .record
            .conclude(&bench.policy, &work, &denied, &Observation::Gone, turn)
            .unwrap()
            .guarded
    );
}

/// It has been re-created and deleted and recovered, and putting its policy back has been refused.
fn half_mended() -> (Bench, Secret) {
    let (mut bench, bare) = (recreating(), secret().namesake().unset(&Aspect::Policy));
    bench.conclude(&Ok(None), &bare.clone().deleted());
    bench.conclude(&Ok(None), &bare.clone().live());
    bench.conclude(&Err(failing(FaultKind::Permanent)), &bare.clone().live());
    (bench, bare)
}

#[test]
fn a_fresh_round_keeps_what_was_mended_and_forgets_how_many_writes_that_took() {
    let ((mut redriven, _), (mut deleted, bare)) = (half_mended(), half_mended());
    let before = redriven.record.incident().unwrap().clone();
    redriven.admit(&redriven.record.redrive_job().unwrap());
    let after = redriven.record.incident().unwrap();
    assert_eq!(
        (before.mended.writes, after.concern, after.down_since),
        (2, before.concern, Some(START))
    );

    deleted.see(&bare.deleted());
    for bench in [redriven, deleted] {
        let mended = &bench.record.incident().unwrap().mended;
        assert_eq!((mended.writes, &mended.revival), (1, &before.mended.revival));
    }
}
