use std::sync::Arc;
use std::time::Duration;

use super::*;
use crate::base::home::Home;
use crate::base::limits;
use crate::base::supervision::Supervisor;

struct Fixture {
    history: History,
    home: Home,
    _folder: tempfile::TempDir,
}

async fn start() -> Fixture {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::at(folder.path(), None);
    let history = History::start(&Supervisor::root().await.unwrap(), &home);
    history.flush().await;
    Fixture {
        history,
        home,
        _folder: folder,
    }
}

fn call(id: &str, outcome: Outcome) -> CallRecord {
    CallRecord {
        at: now_ms(),
        tool_id: id.into(),
        is_known: true,
        outcome,
        duration: Duration::from_millis(4),
        result_chars: 0,
        origin: Arc::default(),
        details: None,
    }
}

fn pin(digest: &str) -> Pin {
    Pin {
        server: "a".into(),
        tool: "t".into(),
        digest: crate::base::DefinitionDigest::stored(digest.into()),
        definition: "{}".into(),
    }
}

#[tokio::test]
async fn a_cancelled_call_counts_as_no_error() {
    let Fixture { history, .. } = &start().await;
    for outcome in [Outcome::Ok, Outcome::Cancelled, Outcome::Timeout] {
        history.record(Event::Call(call("a::t", outcome)));
    }
    let tools = history.usage(UsageFilter::default()).await.unwrap().tools;
    assert_eq!((tools[0].calls, tools[0].errors), (3, 1));
}

#[tokio::test]
async fn an_unknown_id_is_logged_without_totals() {
    let Fixture { history, home, .. } = &start().await;
    history.record(Event::Call(CallRecord {
        is_known: false,
        ..call("x::y", Outcome::Invalid)
    }));
    assert!(
        history
            .usage(UsageFilter::default())
            .await
            .unwrap()
            .tools
            .is_empty()
    );
    let logged = run_user_query(&home.database(), "SELECT tool_id, outcome FROM calls").unwrap();
    assert_eq!(logged.rows, [["x::y", "invalid"]]);
}

#[tokio::test]
async fn the_steps_of_a_chart_add_up_to_its_total() {
    let Fixture { history, .. } = &start().await;
    let minute = 60_000;
    for age in (-10..31 * 24 * 60).step_by(10) {
        history.record(Event::Call(CallRecord {
            at: now_ms() - age * minute,
            ..call("a::t", Outcome::Ok)
        }));
    }
    for minutes in [0, 1, 45, 49, 24 * 60, 7 * 24 * 60, 30 * 24 * 60] {
        let filter = UsageFilter {
            since: Some(now_ms() - minutes * minute),
            ..UsageFilter::default()
        };
        let rows = history.usage(filter).await.unwrap();
        let charted: i64 = rows.timeline.iter().map(|step| step.calls).sum();
        assert_eq!(charted, rows.tools[0].calls, "over {minutes} minutes");
    }
}

#[tokio::test]
async fn pruning_keeps_the_totals() {
    let Fixture { history, .. } = &start().await;
    history.record(Event::Call(CallRecord {
        at: 0,
        ..call("a::old", Outcome::Ok)
    }));
    history.record(Event::Call(call("a::new", Outcome::Ok)));
    history.prune(1, now_ms()).await;
    assert_eq!(history.recent_calls(10).await.unwrap().len(), 1);
    assert_eq!(history.most_used().await.unwrap(), ["a::new", "a::old"]);
}

#[tokio::test]
async fn only_an_approval_replaces_a_pin() {
    let Fixture { history, .. } = &start().await;
    history.pin_first_seen(vec![pin("first")]);
    history.pin_first_seen(vec![pin("second")]);
    assert_eq!(
        history.pin_digests().await.unwrap()["a"]["t"]
            .digest
            .to_string(),
        "first"
    );
    history.replace_pins(vec![pin("approved")]).await.unwrap();
    assert_eq!(
        history.pin_digests().await.unwrap()["a"]["t"]
            .digest
            .to_string(),
        "approved"
    );
}

#[tokio::test]
async fn a_pin_survives_a_locked_database_while_events_overflow() {
    let Fixture { history, home, .. } = &start().await;
    let other = rusqlite::Connection::open(home.database()).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    for _ in 0..=limits::UNWRITTEN_EVENTS {
        history.record(Event::SchemaView {
            at: 0,
            tool_id: "a::t".into(),
        });
    }
    history.pin_first_seen(vec![pin("first")]);
    history.flush().await;
    assert!(history.problem().unwrap().to_string().contains("locked"));

    drop(other);
    assert_eq!(
        history.pin_digests().await.unwrap()["a"]["t"]
            .digest
            .to_string(),
        "first"
    );
    let tools = history.usage(UsageFilter::default()).await.unwrap().tools;
    assert_eq!(tools[0].schema_views, limits::UNWRITTEN_EVENTS as i64);
    assert_eq!(history.problem(), None);
}

#[tokio::test]
async fn a_panic_in_a_query_ends_as_an_error_and_a_restart() {
    let Fixture { history, .. } = &start().await;
    let outcome = history.query::<()>(|_| panic!("on purpose")).await;
    assert!(matches!(outcome, Err(HistoryError::Restarting)));
    history.record(Event::Call(call("a::t", Outcome::Ok)));
    // This one may still reach the actor that is failing.
    history.flush().await;
    assert_eq!(history.most_used().await.unwrap(), ["a::t"]);
}
