//! Decides what to start and what to stop. It does no I/O.
//!
//! A server runs only for a reason: a call, a window's state, a missing listing, `eager`, or a
//! declared need to speak unasked. A call starts its server by itself.

use std::time::Duration;

use tokio::time::Instant;

use crate::base::limits;
use crate::downstream::{CloseReason, Usage};

/// The time that calls in flight get when their server is removed.
const REMOVAL_GRACE: Duration = Duration::from_secs(5);
/// How soon an instance that is in use is looked at again, at the earliest.
const SHORTEST_WAIT: Duration = Duration::from_millis(100);

/// A kind of window that does not close when it is done, so that its instances need a bound.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Quota {
    HttpSessions,
    Commands,
}

impl Quota {
    fn limit(self) -> usize {
        match self {
            Self::HttpSessions => limits::INSTANCES_OF_HTTP_SESSIONS,
            Self::Commands => limits::INSTANCES_OF_COMMANDS,
        }
    }
}

/// What the config in force says of an instance's server.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Entry {
    Unchanged,
    /// It is started differently now. Calls in flight get this long.
    Edited(Duration),
    Removed,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Run {
    Stopped,
    /// It has failed, and may be tried again from this time on.
    Failed(Instant),
    /// It has failed too often in a row.
    Broken(Instant),
    NeedsSignIn,
    Starting,
    Ready,
}

/// All that the plan knows of one instance.
#[derive(Clone, Copy)]
pub(super) struct Facts {
    pub entry: Entry,
    pub run: Run,
    pub usage: Usage,
    pub has_sessions: bool,
    pub is_shared: bool,
    pub quota: Option<Quota>,
    /// Whether it is eager, or speaks unasked, for a session that is open.
    pub must_run: bool,
    pub wants_listing: bool,
    /// How long it stays when nothing uses it.
    pub linger: Duration,
    /// Until when its resolved package can spare a new window the launcher.
    pub resolution_fresh_until: Option<Instant>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Start,
    /// Stops it until it is needed again.
    Stop(CloseReason),
    /// Stops it for good, after calls in flight have had this long.
    Retire(Duration, CloseReason),
    /// Does nothing, and plans again at this time.
    Wait(Instant),
}

/// Returns the step for each instance that has one, with its position.
pub(super) fn plan(
    instances: &[Facts],
    budget_bytes: Option<u64>,
    now: Instant,
) -> Vec<(usize, Step)> {
    let mut steps = Vec::from_iter(instances.iter().map(|facts| step_for(facts, now)));
    for quota in [Quota::HttpSessions, Quota::Commands] {
        let stays = |at: &usize| {
            let facts = &instances[*at];
            facts.quota == Some(quota)
                && matches!(facts.run, Run::Starting | Run::Ready)
                && matches!(steps[*at], None | Some(Step::Wait(_)))
        };
        let mut running = Vec::from_iter((0..instances.len()).filter(stays));
        let excess = running.len().saturating_sub(quota.limit());
        running.retain(|at| instances[*at].run == Run::Ready && instances[*at].usage.calls == 0);
        running.sort_by_key(|at| instances[*at].usage.last_used);
        for at in running.into_iter().take(excess) {
            steps[at] = Some(Step::Stop(CloseReason::Displaced));
        }
    }
    if let Some(budget) = budget_bytes {
        keep_within(budget, instances, &mut steps);
    }
    let steps = steps.into_iter().enumerate();
    steps.filter_map(|(at, step)| Some((at, step?))).collect()
}

/// Stops the longest unused until the rest fit: first those with no window's state, and never one
/// that is in a call or must run.
fn keep_within(budget: u64, instances: &[Facts], steps: &mut [Option<Step>]) {
    let stays = |at: &usize| {
        instances[*at].run == Run::Ready && matches!(steps[*at], None | Some(Step::Wait(_)))
    };
    let mut running = Vec::from_iter((0..instances.len()).filter(stays));
    let mut total: u64 = running
        .iter()
        .map(|at| instances[*at].usage.memory_bytes)
        .sum();
    running.retain(|at| {
        let Facts {
            usage, must_run, ..
        } = instances[*at];
        usage.calls == 0 && usage.memory_bytes > 0 && !must_run
    });
    running.sort_by_key(|at| {
        (
            instances[*at].usage.holds > 0,
            instances[*at].usage.last_used,
        )
    });
    for at in running {
        if total > budget {
            total -= instances[at].usage.memory_bytes;
            steps[at] = Some(Step::Stop(CloseReason::OverBudget));
        }
    }
}

fn step_for(facts: &Facts, now: Instant) -> Option<Step> {
    match facts.entry {
        Entry::Removed => return Some(Step::Retire(REMOVAL_GRACE, CloseReason::Edited)),
        Entry::Edited(grace) => return Some(Step::Retire(grace, CloseReason::Edited)),
        Entry::Unchanged => {}
    }
    let may_serve_others = facts.is_shared && facts.run == Run::Ready;
    if !facts.has_sessions && !may_serve_others {
        return Some(match facts.resolution_fresh_until {
            Some(until) if facts.is_shared && facts.run == Run::Stopped => Step::Wait(until),
            _ => Step::Retire(Duration::ZERO, CloseReason::Closed),
        });
    }
    match facts.run {
        Run::Stopped if facts.must_run || facts.wants_listing => Some(Step::Start),
        Run::Failed(until) | Run::Broken(until) if facts.must_run && until > now => {
            Some(Step::Wait(until))
        }
        Run::Failed(_) | Run::Broken(_) if facts.must_run => Some(Step::Start),
        Run::Failed(until) if facts.wants_listing && until <= now => Some(Step::Start),
        Run::Ready if !facts.must_run => {
            let Usage {
                calls,
                holds,
                last_used,
                ..
            } = facts.usage;
            Some(if calls + holds > 0 {
                Step::Wait(now + facts.linger.max(SHORTEST_WAIT))
            } else if last_used + facts.linger > now {
                Step::Wait(last_used + facts.linger)
            } else {
                Step::Stop(CloseReason::Idle)
            })
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const LINGER: Duration = Duration::from_secs(60);

    /// A window's own server that is ready, and was last used at `then`.
    fn ready(then: Instant) -> Facts {
        Facts {
            entry: Entry::Unchanged,
            run: Run::Ready,
            usage: Usage {
                calls: 0,
                holds: 0,
                last_used: then,
                memory_bytes: 10,
            },
            has_sessions: true,
            is_shared: false,
            quota: None,
            must_run: false,
            wants_listing: false,
            linger: LINGER,
            resolution_fresh_until: None,
        }
    }

    #[test]
    fn a_server_runs_only_for_a_reason() {
        let long_ago = Instant::now();
        let now = long_ago + 10 * LINGER;
        let (past, soon) = (now - SECOND, now + SECOND);
        let unused = ready(long_ago);
        let in_state = |run| Facts { run, ..unused };
        let eager = |run| Facts {
            must_run: true,
            ..in_state(run)
        };
        let unlisted = |run| Facts {
            wants_listing: true,
            ..in_state(run)
        };
        let used = |calls, holds| Facts {
            usage: Usage {
                calls,
                holds,
                ..unused.usage
            },
            ..unused
        };
        let alone = |facts| Facts {
            has_sessions: false,
            ..facts
        };
        let shared = |facts| Facts {
            is_shared: true,
            ..facts
        };
        let with_entry = |entry| Facts {
            entry,
            ..used(1, 1)
        };
        let closed = || Some(Step::Retire(Duration::ZERO, CloseReason::Closed));

        for (case, facts, expected) in [
            ("no reason", in_state(Run::Stopped), None),
            ("crashed, with no reason", in_state(Run::Failed(past)), None),
            (
                "crashed, with a window's state",
                Facts {
                    run: Run::Failed(past),
                    ..used(0, 1)
                },
                None,
            ),
            ("unlisted", unlisted(Run::Stopped), Some(Step::Start)),
            (
                "unlisted, after a failure",
                unlisted(Run::Failed(past)),
                Some(Step::Start),
            ),
            ("unlisted, in a backoff", unlisted(Run::Failed(soon)), None),
            (
                "unlisted, with an open circuit",
                unlisted(Run::Broken(past)),
                None,
            ),
            ("eager", eager(Run::Stopped), Some(Step::Start)),
            (
                "eager, in a backoff",
                eager(Run::Failed(soon)),
                Some(Step::Wait(soon)),
            ),
            (
                "eager, with an open circuit",
                eager(Run::Broken(past)),
                Some(Step::Start),
            ),
            ("eager, and signed out", eager(Run::NeedsSignIn), None),
            ("eager, and unused", eager(Run::Ready), None),
            ("unused", unused, Some(Step::Stop(CloseReason::Idle))),
            ("used lately", ready(past), Some(Step::Wait(past + LINGER))),
            ("in a call", used(1, 0), Some(Step::Wait(now + LINGER))),
            (
                "with a window's state",
                used(0, 1),
                Some(Step::Wait(now + LINGER)),
            ),
            ("its window has closed", alone(used(1, 1)), closed()),
            (
                "shared, after its windows",
                shared(alone(ready(past))),
                Some(Step::Wait(past + LINGER)),
            ),
            (
                "shared, and crashed after its windows",
                shared(alone(in_state(Run::Failed(past)))),
                closed(),
            ),
            (
                "shared, and resolved lately",
                Facts {
                    resolution_fresh_until: Some(soon),
                    ..shared(alone(in_state(Run::Stopped)))
                },
                Some(Step::Wait(soon)),
            ),
            (
                "its own, and resolved lately",
                Facts {
                    resolution_fresh_until: Some(soon),
                    ..alone(in_state(Run::Stopped))
                },
                closed(),
            ),
            (
                "edited",
                with_entry(Entry::Edited(LINGER)),
                Some(Step::Retire(LINGER, CloseReason::Edited)),
            ),
            (
                "removed",
                with_entry(Entry::Removed),
                Some(Step::Retire(REMOVAL_GRACE, CloseReason::Edited)),
            ),
        ] {
            assert_eq!(
                plan(&[facts], None, now).pop().map(|(_, step)| step),
                expected,
                "{case}"
            );
        }
    }

    #[test]
    fn past_a_quota_the_longest_unused_of_its_kind_stops() {
        let start = Instant::now();
        let held = |quota, calls, age: u32| Facts {
            quota,
            usage: Usage {
                calls,
                holds: 1,
                last_used: start + SECOND * age,
                memory_bytes: 10,
            },
            ..ready(start)
        };
        let http = Some(Quota::HttpSessions);
        let mut instances = vec![
            held(None, 0, 0),
            held(Some(Quota::Commands), 0, 0),
            held(http, 1, 0),
        ];
        instances.extend([held(http, 0, 2), held(http, 0, 1)]);
        instances.extend(vec![
            held(http, 0, 3);
            limits::INSTANCES_OF_HTTP_SESSIONS - 2
        ]);

        let mut steps = plan(&instances, None, start + LINGER);
        steps.retain(|(_, step)| !matches!(step, Step::Wait(_)));
        assert_eq!(steps, [(4, Step::Stop(CloseReason::Displaced))]);
    }

    #[test]
    fn past_the_budget_servers_without_state_stop_first_and_none_in_a_call() {
        let start = Instant::now();
        let used = |calls, holds, at: u32| {
            let facts = ready(start + SECOND * at);
            Facts {
                usage: Usage {
                    calls,
                    holds,
                    ..facts.usage
                },
                ..facts
            }
        };
        let instances = [used(1, 0, 0), used(0, 1, 2), used(0, 1, 1), used(0, 0, 3)];
        for (budget, expected) in [(40, &[][..]), (30, &[3]), (20, &[2, 3]), (1, &[1, 2, 3])] {
            let mut steps = plan(&instances, Some(budget), start + SECOND * 4);
            steps.retain(|(_, step)| *step == Step::Stop(CloseReason::OverBudget));
            assert_eq!(Vec::from_iter(steps.iter().map(|it| it.0)), expected);
        }
    }
}
