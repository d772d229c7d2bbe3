//! Sends a keeper orders, and hands its events to the processes that they are about.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, DuplexStream};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::protocol::{Event, KeptRun, Order};
use crate::base::RunId;
use crate::platform::{LentPipes, Program};
use crate::wire::to_line;

const STDERR_BUFFER_BYTES: usize = 16 << 10;
/// How long a call waits for its note to be written to a keeper that does not read.
const NOTE_WAIT: Duration = Duration::from_secs(2);

/// An order, and a sender that is dropped once the order has been written.
type Queued = (Order, Option<oneshot::Sender<()>>);
type Loan = io::Result<(Option<u32>, ChildStdin, ChildStdout)>;

pub struct KeeperHandle {
    /// Cancelled when the window is closing, or its shim has gone.
    pub leaving: CancellationToken,
    orders: mpsc::UnboundedSender<Queued>,
    unsent: tokio::sync::Mutex<mpsc::UnboundedReceiver<Queued>>,
    listeners: Mutex<HashMap<RunId, Listener>>,
    /// The processes of earlier daemons that this one has not taken over.
    unclaimed: Mutex<Vec<KeptRun>>,
}

/// Where the events of one process go.
struct Listener {
    loan: Option<oneshot::Sender<Loan>>,
    stderr: Option<DuplexStream>,
    fate: watch::Sender<Fate>,
}

#[derive(Clone, Default)]
struct Fate {
    exit_status: Option<String>,
    /// Whether the shim has gone without saying that the process has.
    is_orphaned: bool,
}

/// A process that a keeper has started. Dropping it has the process ended.
pub struct KeptProcess {
    pub pid: Option<u32>,
    run: RunId,
    keeper: Arc<KeeperHandle>,
    /// Closed once no more will be heard of it.
    fate: watch::Receiver<Fate>,
}

/// A process with its stdin, stdout and stderr.
type Lent = (KeptProcess, ChildStdin, ChildStdout, DuplexStream);

impl KeeperHandle {
    /// Makes the handle. Orders wait until [`Self::serve`] has the keeper's connection.
    pub fn new(running: Vec<KeptRun>) -> Arc<Self> {
        let (orders, unsent) = mpsc::unbounded_channel();
        Arc::new(Self {
            leaving: CancellationToken::new(),
            orders,
            unsent: unsent.into(),
            listeners: Mutex::default(),
            unclaimed: Mutex::new(running),
        })
    }

    fn order(&self, order: Order) {
        let _ = self.orders.send((order, None));
    }

    pub async fn start(
        self: &Arc<Self>,
        run: RunId,
        server: &str,
        program: Program,
    ) -> io::Result<Lent> {
        let server = server.to_owned();
        self.borrow_pipes(
            run,
            Order::Start {
                run,
                server,
                program,
            },
        )
        .await
    }

    /// Takes over a process of an earlier daemon.
    pub async fn take_over(self: &Arc<Self>, run: RunId) -> io::Result<Lent> {
        self.borrow_pipes(run, Order::Lend { run }).await
    }

    async fn borrow_pipes(self: &Arc<Self>, run: RunId, order: Order) -> io::Result<Lent> {
        let (loan, lent) = oneshot::channel();
        let (to_stderr, stderr) = tokio::io::duplex(STDERR_BUFFER_BYTES);
        let (to_fate, fate) = watch::channel(Fate::default());
        let listener = Listener {
            loan: Some(loan),
            stderr: Some(to_stderr),
            fate: to_fate,
        };
        self.listeners.lock().insert(run, listener);
        let mut process = KeptProcess {
            pid: None,
            run,
            keeper: Arc::clone(self),
            fate,
        };
        self.order(order);
        let Some(Ok(loan)) = self.leaving.run_until_cancelled(lent).await else {
            return Err(io::Error::other("its window has closed"));
        };
        let (pid, stdin, stdout) = loan?;
        process.pid = pid;
        Ok((process, stdin, stdout, stderr))
    }

    pub fn has_unclaimed(&self, server: &str) -> bool {
        self.unclaimed.lock().iter().any(|it| it.server == server)
    }

    /// Claims what an earlier daemon had started for a server.
    pub fn claim(&self, server: &str) -> Option<KeptRun> {
        self.unclaimed
            .lock()
            .extract_if(.., |it| it.server == server)
            .next()
    }

    /// Ends some of the processes that earlier daemons had started.
    pub fn end_unclaimed(&self, is_unwanted: impl Fn(&KeptRun) -> bool) {
        for kept in self.unclaimed.lock().extract_if(.., |it| is_unwanted(it)) {
            self.order(Order::End { run: kept.run });
        }
    }

    /// Notes that the window calls a run of a server. Returns once a crash of this daemon can no
    /// longer lose the note.
    pub async fn note_called(&self, server: &str, run: RunId) {
        let (written, is_written) = oneshot::channel();
        let server = server.to_owned();
        let _ = self
            .orders
            .send((Order::Called { server, run }, Some(written)));
        let _ = tokio::time::timeout(NOTE_WAIT, is_written).await;
    }

    /// Serves the keeper's connection until that ends, or `released` is cancelled. In that case the
    /// processes are left running.
    pub async fn serve(
        &self,
        input: impl AsyncRead + Unpin,
        pipes: LentPipes,
        mut output: impl AsyncWrite + Unpin,
        released: &CancellationToken,
    ) {
        let mut unsent = self.unsent.lock().await;
        let writing = async {
            while let Some((order, _written)) = unsent.recv().await {
                // After a failure the keeper's output ends too.
                let _ = output.write_all(&to_line(&order)).await;
            }
        };
        let reading = async {
            let mut lines = BufReader::new(input).lines();
            while let Ok(Some(line)) = lines.next_line().await {
                if let Ok(event) = serde_json::from_str(&line) {
                    self.handle(event, &pipes).await;
                }
            }
        };
        tokio::select! {
            biased;
            () = released.cancelled() => {}
            () = reading => {}
            () = writing => {}
        }
        unsent.close();
        self.leaving.cancel();
        for (_, listener) in self.listeners.lock().drain() {
            listener
                .fate
                .send_modify(|fate| fate.is_orphaned = !released.is_cancelled());
        }
    }

    fn with_listener<T>(
        &self,
        run: RunId,
        act: impl FnOnce(&mut Listener) -> Option<T>,
    ) -> Option<T> {
        self.listeners.lock().get_mut(&run).and_then(act)
    }

    async fn handle(&self, event: Event, lent: &LentPipes) {
        let answer = |run, loan| self.with_listener(run, |it| it.loan.take()?.send(loan).ok());
        match event {
            Event::Lent { run, pid, pipes } => {
                answer(
                    run,
                    lent.take(&pipes)
                        .map(|(stdin, stdout)| (pid, stdin, stdout)),
                );
            }
            Event::NotStarted { run, cause } => {
                answer(run, Err(io::Error::other(cause)));
            }
            Event::Stderr { run, base64 } => {
                if let Some(mut stderr) = self.with_listener(run, |it| it.stderr.take()) {
                    let bytes = BASE64_STANDARD.decode(base64).unwrap_or_default();
                    let _ = stderr.write_all(&bytes).await;
                    self.with_listener(run, |it| it.stderr.replace(stderr));
                }
            }
            Event::Exited { run, status } => {
                self.with_listener(run, |it| {
                    it.fate.send_modify(|fate| fate.exit_status = Some(status));
                    it.stderr.take()
                });
            }
            Event::Ended { run } => drop(self.listeners.lock().remove(&run)),
            Event::Leaving => self.leaving.cancel(),
        }
    }
}

impl KeptProcess {
    /// Has the keeper remember what the next daemon needs to take the process over.
    pub fn remember(&self, memo: Value) {
        let run = self.run;
        self.keeper.order(Order::Remember { run, memo });
    }

    /// Waits for the process to exit, and says how it did. Never returns if that is not known.
    pub async fn exited(&mut self) -> String {
        let status = self.fate.wait_for(|fate| fate.exit_status.is_some()).await;
        match status.ok().and_then(|fate| fate.exit_status.clone()) {
            Some(status) => status,
            None => std::future::pending().await,
        }
    }

    /// Has the process ended, and waits for that. Returns false if its shim went first, so that
    /// the process may take a while longer.
    pub async fn end(self) -> bool {
        let mut fate = self.fate.clone();
        drop(self);
        while fate.changed().await.is_ok() {}
        !fate.borrow().is_orphaned
    }
}

impl Drop for KeptProcess {
    fn drop(&mut self) {
        let run = self.run;
        if self.keeper.orders.send((Order::End { run }, None)).is_err() {
            self.keeper.listeners.lock().remove(&run);
        }
    }
}
