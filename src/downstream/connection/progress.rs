//! Decides whether a request asks its server for progress.
//!
//! Progress keeps a long call from timing out, so the router asks for it on its own account too.
//! A few servers refuse any request that has a `_meta`, and those are not asked again.

use std::sync::LazyLock;

use parking_lot::Mutex;
use regex::Regex;
use rmcp::model::ErrorCode;

use super::caller::ProgressFor;
use crate::base::CallDigest;
use crate::wire::{Payload, RpcError, to_line};

/// What one server has shown about progress tokens.
#[derive(Clone, Default, PartialEq)]
enum Attitude {
    #[default]
    Unknown,
    /// It refused this request without saying why. If that is repeated, it goes without a token.
    Doubtful(CallDigest),
    Accepts,
    Refuses,
}

#[derive(Default)]
pub(super) struct TokenSupport(Mutex<Attitude>);

impl TokenSupport {
    pub fn should_send(&self, wanted_by: ProgressFor, params: &Payload) -> bool {
        match (wanted_by, &*self.0.lock()) {
            (ProgressFor::Nobody, _) | (ProgressFor::Router, Attitude::Refuses) => false,
            (ProgressFor::Router, Attitude::Doubtful(refused)) => *refused != digest_of(params),
            (ProgressFor::Router | ProgressFor::Client, _) => true,
        }
    }

    /// Notes that a request got a result.
    pub fn note_result(&self, wanted_by: ProgressFor, had_token: bool) {
        let mut attitude = self.0.lock();
        if had_token {
            *attitude = Attitude::Accepts;
        } else if wanted_by == ProgressFor::Router {
            *attitude = Attitude::Refuses;
        }
    }

    /// Notes the error for a request with the router's own token. Returns whether it refuses what
    /// the router added, which proves that the request did not run.
    pub fn note_error(&self, error: &RpcError, params: &Payload) -> bool {
        static META: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?-u)\b_meta\b").expect("a fixed pattern"));
        let mut attitude = self.0.lock();
        let may_mean_it =
            [ErrorCode::INVALID_PARAMS, ErrorCode::INVALID_REQUEST].contains(&error.code);
        if *attitude == Attitude::Accepts || !may_mean_it {
            return false;
        }
        // A word that the caller sent too may be the tool's own complaint.
        let sent = String::from_utf8_lossy(&to_line(params)).into_owned();
        let said = format!(
            "{} {}",
            error.message,
            error.data.clone().unwrap_or_default()
        );
        let names_it = (META.is_match(&said) && !META.is_match(&sent))
            || (said.contains("progressToken") && !sent.contains("progressToken"));
        let is_proof = names_it && error.code == ErrorCode::INVALID_PARAMS;
        *attitude = if names_it {
            Attitude::Refuses
        } else {
            Attitude::Doubtful(digest_of(params))
        };
        is_proof
    }
}

fn digest_of(params: &Payload) -> CallDigest {
    CallDigest::of(to_line(&[params.raw("name"), params.raw("arguments")]))
}
