//! What only the adapters and the command ask of a notice or a status.

#[allow(clippy::wildcard_imports, reason = "the bench is all vocabulary")]
use crate::*;

/// A secret whose recovery took 3 seconds, and whose deletion an event may have told of.
fn recovered(deleted_before: Option<&str>) -> Bench {
    let mut bench = Bench::new("");
    if let Some(length) = deleted_before {
        let ann = bench.actor("ann");
        bench.pass(length);
        bench.hear(ann);
    }
    bench.see(&secret().deleted());
    bench.pass("3s");
    bench.conclude(&Ok(None), &secret().live());
    bench
}

#[test]
fn an_outage_runs_from_the_deletion_if_an_event_gave_its_time() {
    for (deleted_before, outage) in [(None, "3s"), (Some("20s"), "23s")] {
        let bench = recovered(deleted_before);
        assert_eq!(bench.last_event().repair().unwrap().outage(bench.now), time(outage));
    }
}

#[test]
fn a_notice_for_a_person_says_where_and_when_under_its_title() {
    let record = recovered(None).record;
    let text = record.notice(record.history.last().unwrap()).text("the vault pay");
    assert_eq!(
        text.lines().map(str::trim).take(2).collect::<Vec<_>>(),
        ["db was deleted and has been restored", "In the vault pay, at 2026-01-05T03:00:03Z."]
    );
}
