//! The reasons why a model is unavailable. Their messages are shown in `status`.

use std::path::PathBuf;

use reqwest::{Response, StatusCode};
use serde_json::Value;

use super::bert::ModelError;
use crate::base::files::FileError;
use crate::base::tasks::Panicked;
use crate::base::{Cause, cause};
use crate::base::{net, text};
use crate::secrets::scrub;

/// How much of a refusal's body is read.
const MAX_REFUSAL_BYTES: usize = 64 << 10;
/// How much of a service's reason a message quotes.
const QUOTED_REASON_CHARS: usize = 300;
/// Where services put the reason in a JSON body.
const REASON_POINTERS: [&str; 4] = ["/error/message", "/error", "/message", "/detail"];

/// A model could not be downloaded, loaded or run.
#[derive(Debug, thiserror::Error)]
#[error("{}", self.cause())]
pub enum EmbeddingError {
    Model(#[from] ModelError),
    File(#[from] FileError),
    Http(String),
    /// The service answered, but not with what was asked for.
    Refused {
        host: String,
        status: StatusCode,
        reason: String,
    },
    Offline(PathBuf),
    Cut(&'static str),
    BadUrl(&'static str),
    Checksum(&'static str),
    BadReply,
    /// A job on the encoder's threads panicked, or the threads could not be started.
    Crashed,
    /// The worker's own task panicked.
    Panicked(#[from] Panicked),
}

impl EmbeddingError {
    pub fn cause(&self) -> Cause {
        match self {
            Self::Model(error) => Cause::quoting(error),
            Self::File(error) => Cause::quoting(error),
            Self::Http(error) => Cause::quoting(error),
            Self::Refused {
                host,
                status,
                reason,
            } => Cause::quoting(format!("{host}: HTTP {status}: {reason}")),
            Self::Offline(path) => cause!(
                "{path} is missing or damaged, and HF_HUB_OFFLINE forbids a download",
                path = path.display()
            ),
            Self::Cut(file) => cause!("the download of {file} ended early", file),
            Self::BadUrl(key) => cause!("{key} is not a URL", key),
            Self::Checksum(file) => cause!("the downloaded {file} has the wrong checksum", file),
            Self::BadReply => cause!("search.endpoint did not give one vector for each text"),
            Self::Crashed => cause!("the encoder crashed"),
            Self::Panicked(error) => error.cause(),
        }
    }

    /// Whether an endpoint has refused these texts, as for their length, and may take others.
    pub fn is_about_the_input(&self) -> bool {
        matches!(self, Self::Refused { status, .. } if matches!(status.as_u16(), 400 | 413 | 422))
    }

    /// Makes the error for a response with an unwelcome status, with the reason in its body.
    pub async fn from_response(mut response: Response) -> Self {
        let mut body = Vec::new();
        while body.len() < MAX_REFUSAL_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
        Self::refused(response.url(), response.status(), &body)
    }

    /// Makes the error for an answer from `url` whose `body` says what went wrong.
    pub fn refused(url: &url::Url, status: StatusCode, body: &[u8]) -> Self {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let whole_body = String::from_utf8_lossy(body);
        let stated = REASON_POINTERS
            .iter()
            .find_map(|pointer| json.pointer(pointer)?.as_str());
        let reason = match stated.unwrap_or(&whole_body).trim() {
            "" => "no reason given",
            reason => reason,
        };
        Self::Refused {
            host: url.host_str().unwrap_or_default().to_owned(),
            status,
            // Scrubbed first, since a key that is cut in two would not be recognised.
            reason: text::one_line(&scrub(reason), QUOTED_REASON_CHARS),
        }
    }
}

impl From<reqwest::Error> for EmbeddingError {
    /// Names only the host, since the rest of a URL may hold a key.
    fn from(error: reqwest::Error) -> Self {
        let host = error
            .url()
            .and_then(url::Url::host_str)
            .unwrap_or("the request")
            .to_owned();
        Self::Http(format!("{host}: {}", net::cause(error)))
    }
}
