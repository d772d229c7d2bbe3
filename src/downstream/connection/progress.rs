//! Decides whether a request asks its server for progress.
//!
//! Progress keeps a long call from timing out, so the router asks for it on its own account too.
//! A few servers refuse any request that has a `_meta`, and those are not asked again.

use std::sync::LazyLock;

use parking_lot::Mutex;
use regex::Regex;
use rmcp::model::ErrorCode;

use crate::wire::RpcError;

/// Who wants a call's progress.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProgressFor {
    /// The request goes as the client wrote it, with no token.
    Nobody,
    /// The client sent no token, and the router adds one for its timeout.
    Router,
    Client,
}

/// What one server has shown about progress tokens.
#[derive(Clone, Copy, Default, PartialEq)]
enum Attitude {
    #[default]
    Unknown,
    Accepts,
    Refuses,
}

#[derive(Default)]
pub struct TokenSupport(Mutex<Attitude>);

impl TokenSupport {
    pub fn should_send(&self, wanted_by: ProgressFor) -> bool {
        match wanted_by {
            ProgressFor::Nobody => false,
            ProgressFor::Router => *self.0.lock() != Attitude::Refuses,
            ProgressFor::Client => true,
        }
    }

    /// Notes that a request with a token got a result.
    pub fn note_result(&self) {
        *self.0.lock() = Attitude::Accepts;
    }

    /// Notes the error for a request with the router's own token. Returns whether the error names
    /// the token, which shows that the request did not run and may be sent again without one.
    pub fn note_error(&self, error: &RpcError) -> bool {
        static TOKEN: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?-u)\b_meta\b|progressToken").expect("a fixed pattern"));
        let mut attitude = self.0.lock();
        if *attitude == Attitude::Accepts {
            return false;
        }
        let data = error.data.as_ref().map(ToString::to_string);
        let names_it = TOKEN.is_match(&error.message) || data.is_some_and(|it| TOKEN.is_match(&it));
        let may_mean_it = matches!(
            error.code,
            ErrorCode::INVALID_PARAMS | ErrorCode::INVALID_REQUEST
        );
        if names_it || may_mean_it {
            *attitude = Attitude::Refuses;
        }
        names_it
    }
}
