//! What all calls share, and the whole path for those that pass unchanged.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::Value;

use super::authorize::{self, Allowed, Clock, Target, Terms, Unlisted};
use super::choices::Choices;
use super::pending::PendingCalls;
use super::record::{CallRecorder, Records};
use super::send;
use crate::base::ToolId;
use crate::downstream::Caller;
use crate::session::{Failure, Session};
use crate::stats::History;
use crate::telemetry::metrics::Metrics;
use crate::wire::Payload;

pub struct Calls {
    pub pending: PendingCalls,
    records: Records,
    last_request_id: AtomicU64,
}

impl Calls {
    pub fn new(history: History, choices: Arc<Choices>, metrics: Arc<Metrics>) -> Self {
        Self {
            pending: PendingCalls::default(),
            records: Records {
                history,
                choices,
                metrics,
            },
            last_request_id: AtomicU64::new(0),
        }
    }

    /// Starts the record of a call of `id`, as the caller wrote it. Fails, with a record, if the
    /// session has too many in flight.
    pub fn begin<'a>(
        &'a self,
        session: &'a Session,
        id: &str,
        arguments: impl FnOnce() -> Value,
    ) -> Result<CallRecorder<'a>, Failure> {
        CallRecorder::start(
            &self.records,
            session,
            self.next_request_id(),
            id,
            arguments,
        )
    }

    /// Allows a call with exactly these params, after the user's consent if a rule asks for it.
    pub async fn authorize<'a>(
        &self,
        target: Target<'a>,
        params: Payload,
        caller: &'a Arc<dyn Caller>,
    ) -> Result<Allowed<'a>, Failure> {
        authorize::authorize(target, params, caller, &self.pending).await
    }

    /// Runs a tool whose params and result pass unchanged. The server judges its own tools' names
    /// and arguments.
    pub async fn pass_through(
        &self,
        session: &Session,
        server: &str,
        params: Payload,
        caller: &Arc<dyn Caller>,
    ) -> Result<Payload, Failure> {
        const TERMS: Terms = Terms {
            unlisted: Unlisted::Run,
            clock: Clock::Client,
            must_be_read_only: false,
        };
        let name = params.string("name").unwrap_or_default();
        let id = ToolId::new(server, &name);
        let arguments = || params.get("arguments").unwrap_or_default().into_owned();
        let mut record = self.begin(session, &id, arguments)?;
        let outcome = async {
            let view = session.view().await;
            view.runnable_server(server)?;
            // A tool that is known to be withheld starts no server.
            if let Some(found) = view.group(server).and_then(|it| it.find_for_app(&name)) {
                found.map_err(|reason| Failure::withheld(&id, reason))?;
                record.identify(id.clone());
            }
            let target = Target::find(session, server, &name, TERMS).await?;
            let allowed = self.authorize(target, params, caller).await?;
            send::send(allowed, &record).await
        }
        .await;
        match &outcome {
            Ok(result) => record.note_result(&id, result),
            Err(failure) => record.note_failure(failure),
        }
        outcome
    }

    /// Sends a server a request that is no tool call.
    pub async fn forward(
        &self,
        session: &Session,
        server: &str,
        method: &str,
        params: &Payload,
        caller: &Arc<dyn Caller>,
        clock: Clock,
    ) -> Result<Payload, Failure> {
        let id = self.next_request_id();
        send::forward(session, server, id, method, params, caller, clock).await
    }

    fn next_request_id(&self) -> u64 {
        self.last_request_id.fetch_add(1, Ordering::Relaxed) + 1
    }
}
