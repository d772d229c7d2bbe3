//! The task of one run: starts a server, serves it until it is stopped or fails, and closes it.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::actor::{Run, Runner};
use super::handle::Message;
use super::startup::{Running, StartError, Startup, publish};
use crate::base::home::Home;
use crate::base::limits;
use crate::config::Server;
use crate::downstream::connection::CloseReason;
use crate::downstream::listing::{ListingOwner, ListingSink};
use crate::launch::Launch;
use crate::platform::Spawner;
use crate::stats::{Event, History, ServerEventKind};

/// A start that takes longer is more likely waiting than computing, and lets the next one begin.
const START_TURN: Duration = Duration::from_secs(3);

/// What every run needs from the rest of the daemon.
pub struct RunContext {
    pub home: Home,
    pub spawner: Spawner,
    pub history: History,
    pub sink: Arc<dyn ListingSink>,
}

/// Runs real servers, and limits how many start at once.
pub struct ServerRunner {
    context: RunContext,
    start_turns: Semaphore,
    /// Ends every run at once, with no time for calls in flight.
    pub shutdown: CancellationToken,
}

impl Runner for ServerRunner {
    fn run(self: Arc<Self>, run: Run) -> BoxFuture<'static, ()> {
        async move { self.run_to_end(run).await }.boxed()
    }

    fn record(&self, server: &str, kind: ServerEventKind, detail: &str) {
        self.context
            .history
            .record(Event::server(server, kind, detail));
    }
}

impl ServerRunner {
    pub fn new(context: RunContext) -> Self {
        Self {
            context,
            start_turns: Semaphore::new(limits::CONCURRENT_STARTS),
            shutdown: CancellationToken::new(),
        }
    }

    async fn run_to_end(
        &self,
        Run {
            instance,
            number,
            is_fresh,
            stop,
        }: Run,
    ) {
        let server = instance.server.load_full();
        let launch = instance.launch.load_full();
        let report_end = |reason| instance.mailbox.send(Message::Down(number, reason));
        let mut stopped = pin!(async {
            match self.shutdown.run_until_cancelled(stop).await {
                Some(Ok(grace)) => grace,
                Some(Err(_)) | None => Duration::ZERO,
            }
        });

        let mut running = tokio::select! {
            biased;
            _ = &mut stopped => return,
            outcome = self.start(&server, &launch, &instance.owner, is_fresh) => match outcome {
                Ok(running) => running,
                Err(StartError::NeedsAuth) => return report_end(CloseReason::NeedsAuth),
                Err(StartError::Failed(cause)) => return report_end(CloseReason::Failed(cause)),
            },
        };
        let connection = Arc::clone(&running.carrier.connection);
        instance
            .mailbox
            .send(Message::Up(number, Arc::clone(&connection)));

        let grace = tokio::select! {
            grace = &mut stopped => grace,
            reason = running.serve(&server, &instance.owner, self.context.sink.as_ref()) => {
                report_end(reason);
                // Over HTTP, one request's failure says nothing of the others in flight.
                match connection.process_id {
                    Some(_) => Duration::ZERO,
                    None => server.timeouts.max_call,
                }
            }
        };
        tokio::select! {
            _ = tokio::time::timeout(grace, connection.inbox.no_calls_pending()) => {}
            () = running.carrier.watch() => {}
            () = self.shutdown.cancelled() => {}
        }
        running.carrier.close().await;
    }

    /// Waits for a turn, starts the server, and puts its listing in force.
    async fn start(
        &self,
        server: &Arc<Server>,
        launch: &Launch,
        owner: &ListingOwner,
        is_fresh: bool,
    ) -> Result<Running, StartError> {
        let RunContext {
            home,
            spawner,
            sink,
            ..
        } = &self.context;
        let startup = Startup {
            server,
            launch,
            home,
            spawner,
        };
        let turn = self.start_turns.acquire().await;
        let remembered = if is_fresh {
            None
        } else {
            sink.last_revision(server)
        };
        let mut starting = pin!(startup.start(remembered));
        let within_turn = tokio::time::timeout(START_TURN, &mut starting).await;
        drop(turn);
        let (running, listing) = match within_turn {
            Ok(outcome) => outcome?,
            Err(_) => starting.await?,
        };
        publish(
            &running.carrier.connection,
            server,
            owner,
            listing,
            sink.as_ref(),
        )
        .await
        .map_err(|error| StartError::Failed(error.to_string()))?;
        Ok(running)
    }
}
