//! Decides whether a server is started for a session that has not called it. It does no I/O.

use super::handle::SessionKind;
use super::slot::Purpose;
use crate::pool::Need;

/// How a server is listed for a purpose.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Listed {
    Freshly,
    LongAgo,
    Never,
}

/// All that decides whether a server is started for a session that has not called it.
#[derive(Clone, Copy)]
pub(super) struct Facts {
    pub kind: SessionKind,
    pub purpose: Purpose,
    pub listed: Listed,
    pub is_eager: bool,
    pub is_shared: bool,
    pub has_channel: bool,
    /// Whether the window's shim has a process of it from an earlier daemon.
    pub is_kept: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Decision {
    Nothing,
    Ask(Need),
    /// Some servers end whoever holds their port, so nothing that can wait starts a second copy.
    AskUnlessRunning(Need),
}

pub(super) fn decide(facts: Facts) -> Decision {
    let is_window = facts.kind == SessionKind::Window;
    let listing = if is_window {
        Need::Listing
    } else {
        Need::ListingOnly
    };
    match (facts.listed, facts.purpose) {
        _ if facts.has_channel => Decision::Ask(Need::Channel),
        _ if facts.is_eager && (is_window || facts.is_shared) => Decision::Ask(Need::Eager),
        _ if facts.is_kept => Decision::Ask(Need::Takeover),
        (Listed::Freshly, _) | (_, Purpose::Eager | Purpose::Call) => Decision::Nothing,
        (Listed::Never, Purpose::Listings | Purpose::Request) => Decision::Ask(listing),
        (Listed::Never | Listed::LongAgo, _) => Decision::AskUnlessRunning(Need::ListingOnly),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_window_without_its_listing_starts_a_copy_beside_a_live_one() {
        use Decision::{Ask, AskUnlessRunning, Nothing};
        use Listed::{Freshly, LongAgo, Never};
        use SessionKind::{Commands, Http, Window};

        let facts = |kind, purpose, listed| Facts {
            kind,
            purpose,
            listed,
            is_eager: false,
            is_shared: false,
            has_channel: false,
            is_kept: false,
        };
        let listed = |kind| facts(kind, Purpose::Listings, Freshly);
        let eager = |facts| Facts {
            is_eager: true,
            ..facts
        };
        let cases = [
            (listed(Window), Nothing),
            (facts(Window, Purpose::Listings, Never), Ask(Need::Listing)),
            (
                facts(Window, Purpose::Listings, LongAgo),
                AskUnlessRunning(Need::ListingOnly),
            ),
            (
                facts(Commands, Purpose::Request, Never),
                Ask(Need::ListingOnly),
            ),
            (
                facts(Commands, Purpose::Overview, Never),
                AskUnlessRunning(Need::ListingOnly),
            ),
            (eager(listed(Window)), Ask(Need::Eager)),
            (eager(listed(Http)), Nothing),
            (
                Facts {
                    is_shared: true,
                    ..eager(listed(Commands))
                },
                Ask(Need::Eager),
            ),
            (
                Facts {
                    has_channel: true,
                    ..listed(Window)
                },
                Ask(Need::Channel),
            ),
            (
                Facts {
                    is_kept: true,
                    ..listed(Window)
                },
                Ask(Need::Takeover),
            ),
        ];
        for (number, (facts, expected)) in cases.into_iter().enumerate() {
            assert_eq!(decide(facts), expected, "case {number}");
        }
    }
}
