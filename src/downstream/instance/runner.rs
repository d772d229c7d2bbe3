//! The task of one run: starts a server, serves it until it is stopped or fails, and closes it.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::actor::{Run, Runner};
use super::handle::{Instance, Message, Stop};
use super::serving::{Publisher, Running};
use super::startup::{StartError, Startup};
use crate::base::active::ActiveCount;
use crate::base::home::Home;
use crate::base::{Cause, limits, tasks};
use crate::downstream::connection::CloseReason;
use crate::downstream::listing::ListingSink;
use crate::stats::{Event, History, ServerEventKind};

/// A start that takes longer is more likely waiting than computing, and lets the next one begin.
const START_TURN: Duration = Duration::from_secs(3);

/// What every run needs from the rest of the daemon.
pub struct RunContext {
    pub home: Home,
    pub history: History,
    pub sink: Arc<dyn ListingSink>,
}

/// Runs real servers, and limits how many start at once.
pub struct ServerRunner {
    /// Ends every run at once, with no time for calls in flight.
    pub shutdown: CancellationToken,
    context: RunContext,
    on_change: Box<dyn Fn() + Send + Sync>,
    start_turns: Semaphore,
    /// By server, how many processes are being ended.
    ending: Mutex<HashMap<String, ActiveCount>>,
}

impl Runner for ServerRunner {
    fn run(self: Arc<Self>, run: Run) -> BoxFuture<'static, ()> {
        async move { self.run_to_end(run).await }.boxed()
    }

    fn record(&self, server: &str, kind: ServerEventKind, cause: Cause) {
        self.context
            .history
            .record(Event::server(server, kind, cause));
    }

    fn note_change(&self) {
        (self.on_change)();
    }
}

impl ServerRunner {
    /// `on_change` is called whenever an instance's status has changed.
    pub fn new(context: RunContext, on_change: impl Fn() + Send + Sync + 'static) -> Self {
        Self {
            shutdown: CancellationToken::new(),
            context,
            on_change: Box::new(on_change),
            start_turns: Semaphore::new(limits::CONCURRENT_STARTS),
            ending: Mutex::default(),
        }
    }

    async fn run_to_end(&self, run: Run) {
        let Run {
            instance,
            number,
            is_fresh,
            stop,
        } = run;
        let server = instance.server.load_full();
        let ending = self
            .ending
            .lock()
            .entry(server.name.clone())
            .or_default()
            .clone();
        let publisher = Publisher {
            server: &server,
            owner: &instance.listing_owner,
            sink: self.context.sink.as_ref(),
        };
        let report_end = |reason| instance.mailbox.send(Message::Down(number, reason));
        let mut stopped = pin!(async {
            let stop = self.shutdown.run_until_cancelled(stop).await;
            stop.and_then(Result::ok)
                .unwrap_or(Stop::at_once(CloseReason::Closed))
        });
        let starting = async {
            let turn = instance.wait_for_predecessors().await;
            (
                turn,
                self.start(&instance, &publisher, &ending, is_fresh).await,
            )
        };
        let (_turn, mut running) = tokio::select! {
            biased;
            _ = &mut stopped => return,
            (turn, outcome) = starting => match outcome {
                Ok(running) => (turn, running),
                Err(StartError::NeedsAuth) => return report_end(CloseReason::NeedsAuth),
                Err(StartError::Failed(cause)) => return report_end(CloseReason::Failed(cause)),
            },
        };
        let connection = Arc::clone(&running.carrier.connection);
        instance
            .mailbox
            .send(Message::Up(number, Arc::clone(&connection)));
        let grace = tokio::select! {
            biased;
            Stop { grace, reason } = &mut stopped => {
                connection.end(reason);
                grace
            }
            reason = running.serve(&publisher) => {
                report_end(reason);
                // Over HTTP, one request's failure says nothing of the others in flight.
                match connection.process_id {
                    Some(_) => Duration::ZERO,
                    None => server.timeouts.max_call,
                }
            }
        };
        tokio::select! {
            _ = tokio::time::timeout(grace, connection.no_calls_open()) => {}
            () = running.carrier.watch() => {}
            () = instance.hurried.cancelled() => {}
            () = self.shutdown.cancelled() => {}
        }
        let _ending = ending.enter();
        running.carrier.close().await;
    }

    /// Starts the server or takes it over, and puts its listing in force.
    async fn start(
        &self,
        instance: &Instance,
        publisher: &Publisher<'_>,
        ending: &ActiveCount,
        is_fresh: bool,
    ) -> Result<Running, StartError> {
        let Publisher { server, sink, .. } = *publisher;
        let startup = Startup {
            server,
            launch: &instance.launch.load_full(),
            home: &self.context.home,
            host: &instance.host,
            audience: &instance.audience,
            ending,
            resolution: &instance.resolution,
        };
        if is_fresh {
            instance.forget_resolution();
        }
        let (running, listing) = if let Some(mut running) = startup.take_over().await {
            let connection = Arc::clone(&running.carrier.connection);
            // It may be busy with a call of the earlier daemon, so no time limit applies.
            let listing = match sink.cached(server, &instance.listing_owner.key) {
                Some(cached) => {
                    connection.doubt_lists();
                    cached
                }
                None => {
                    let watching = running.carrier.watch().then(|()| std::future::pending());
                    tokio::select! {
                        listing = running.lister.list(&connection) => listing.map_err(|it| StartError::Failed(it.cause()))?.into(),
                        never = watching => never,
                    }
                }
            };
            (running, listing)
        } else {
            let turn = self.start_turns.acquire().await;
            let remembered = sink.last_revision(server).filter(|_| !is_fresh);
            let mut starting = pin!(startup.start(remembered));
            let within_turn = tokio::time::timeout(START_TURN, &mut starting).await;
            drop(turn);
            let (running, listing) = match within_turn {
                Ok(outcome) => outcome?,
                Err(_) => starting.await?,
            };
            tasks::spawn(
                "measurement",
                startup
                    .resolver()
                    .note_start(running.carrier.connection.process_id),
            );
            instance.note_memory(0);
            (running, listing.into())
        };
        let published = publisher
            .publish(&running.carrier.connection, listing)
            .await;
        published.map_err(|it| StartError::Failed(it.cause()))?;
        Ok(running)
    }
}
