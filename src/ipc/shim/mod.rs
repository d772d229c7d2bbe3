//! What an editor runs: copies lines between its stdio and the daemon, and outlives the daemon.
//!
//! It has a blocking thread for each direction: there is one shim for each window, and it is on the
//! path of every call. Its [`Keeper`] has the window's processes.

mod ledger;
mod message;

use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ledger::Ledger;
use message::{MessageHead, failure_lines, parse_heads};
use parking_lot::{Condvar, Mutex};

use super::client::{DaemonClient, IpcError, Streams};
use super::hello::Hello;
use super::keeper::Keeper;
use super::launcher;
use crate::base::home::Home;
use crate::platform;

/// How long to wait for replies after the editor's last line, for those who pipe requests in.
const LAST_REPLIES_WAIT: Duration = Duration::from_secs(2);
/// How long to wait, after a write has failed, for the other thread to see the connection end.
const DISCONNECT_WAIT: Duration = Duration::from_secs(2);
/// How many tries one line gets. Connecting counts as one, and so does writing.
const FORWARD_TRIES: usize = 3;
/// How often a daemon is sought, since one may die while the shim is joining it.
const CONNECT_TRIES: usize = 3;
/// A line buffer that a large message has grown is shrunk to this.
const KEPT_BUFFER_BYTES: usize = 64 << 10;

/// How often a shim that has processes looks for the next daemon.
const RECONNECT_POLL: Duration = Duration::from_millis(250);

/// What the threads share.
struct Shim {
    home: Home,
    /// This binary, which is started as the daemon if none runs.
    program: PathBuf,
    hello: Hello,
    ledger: Mutex<Ledger>,
    /// Woken by each reply, and by the end of a connection.
    changed: Condvar,
    /// Locked before the ledger. `None` once the editor has gone.
    daemon: Mutex<Option<DaemonSide>>,
}

struct DaemonSide {
    keeper: Keeper,
    writer: Option<platform::Writer>,
}

/// Connects this process's stdio to the daemon, until the editor closes stdin. Then it ends the
/// window's servers.
///
/// It exits the process if the editor closes stdout.
pub fn run(home: &Home, program: &Path, hello: Hello) {
    let mut daemon = DaemonSide {
        keeper: Keeper::new(program),
        writer: None,
    };
    let shim = Arc::new(Shim {
        home: home.clone(),
        program: program.to_owned(),
        hello,
        ledger: Mutex::default(),
        changed: Condvar::new(),
        daemon: Mutex::default(),
    });
    let mut side = shim.daemon.lock();
    if let Err(error) = shim.connect(&mut daemon) {
        let _ = writeln!(io::stderr(), "mcp-router: {error}");
    }
    *side = Some(daemon);
    drop(side);
    let mut input = io::stdin().lock();
    let mut line = Vec::new();
    while input.read_until(b'\n', &mut line).is_ok() && !line.is_empty() {
        if !line.ends_with(b"\n") {
            line.push(b'\n');
        }
        shim.forward(&mut line);
        reset_buffer(&mut line);
    }
    shim.wait_for_last_replies();
    shim.daemon.lock().take();
}

impl Shim {
    fn hello(&self, daemon: &mut DaemonSide) -> Hello {
        let mut hello = self.hello.clone();
        hello.kept = Some(daemon.keeper.kept());
        hello.is_resumed = self.ledger.lock().is_resumed();
        hello
    }

    /// Reaches or starts a daemon, and carries the session over to it.
    fn connect(self: &Arc<Self>, daemon: &mut DaemonSide) -> Result<(), IpcError> {
        let mut tries = 0;
        loop {
            tries += 1;
            let client = launcher::reach(&self.home, &self.program, &self.hello(daemon));
            match client.and_then(|client| self.resume(daemon, client)) {
                Err(IpcError::NotRunning | IpcError::NotStarted(_) | IpcError::Refused(_))
                    if tries < CONNECT_TRIES => {}
                outcome => return outcome,
            }
        }
    }

    /// Relays a daemon's lines in a new thread, and replays the session to it.
    fn resume(
        self: &Arc<Self>,
        daemon: &mut DaemonSide,
        client: DaemonClient,
    ) -> Result<(), IpcError> {
        daemon.keeper.serve(&self.home, &client)?;
        let Streams { reader, writer } = client.streams;
        let replay = self.ledger.lock().connected();
        let shim = Arc::clone(self);
        std::thread::spawn(move || {
            relay_to_editor(reader, &shim);
            shim.repeat_open_requests();
            shim.await_next_daemon();
        });
        // If this daemon has gone too, the new thread sees that.
        let _ = daemon.writer.insert(writer).write_all(&replay);
        Ok(())
    }

    /// Brings the harmless requests that a daemon has left open to the next one, or fails them.
    fn repeat_open_requests(self: &Arc<Self>) {
        let mut daemon = self.daemon.lock();
        let ledger = self.ledger.lock();
        let is_due = !ledger.is_connected && ledger.awaits_replies();
        drop(ledger);
        if let Some(daemon) = daemon.as_mut().filter(|_| is_due)
            && let Err(error) = self.connect(daemon)
        {
            let mut output = io::stdout().lock();
            let failures = self.ledger.lock().fail_all(&format!("mcp-router: {error}"));
            write_or_exit(&mut output, &failures);
            self.changed.notify_all();
        }
    }

    /// Brings the window's processes to the next daemon, whoever starts that. Until then their
    /// messages wait, and `restart` cannot reach them.
    fn await_next_daemon(self: &Arc<Self>) {
        loop {
            std::thread::sleep(RECONNECT_POLL);
            let mut daemon = self.daemon.lock();
            let Some(daemon) = daemon.as_mut().filter(|it| it.keeper.has_processes()) else {
                return;
            };
            if self.ledger.lock().is_connected {
                return;
            }
            if platform::connect(&self.home.endpoint()).is_ok()
                && let Ok(Some(client)) = launcher::reach_running(&self.home, &self.hello(daemon))
            {
                let _ = self.resume(daemon, client);
            }
        }
    }

    /// Sends an editor's line to the daemon, or else fails the requests in it.
    fn forward(self: &Arc<Self>, line: &mut Vec<u8>) {
        let messages = parse_heads(line);
        if let Err(error) = self.send(&messages, line) {
            let failures = failure_lines(&messages, &format!("mcp-router: {error}"));
            write_or_exit(&mut io::stdout().lock(), &failures);
        }
    }

    /// Sends a line, connecting first if it holds a request and the daemon has gone.
    ///
    /// An error means that its requests have not left, and that nothing else will answer them.
    fn send(
        self: &Arc<Self>,
        messages: &[MessageHead],
        line: &mut Vec<u8>,
    ) -> Result<(), IpcError> {
        let mut daemon = self.daemon.lock();
        let daemon = daemon.as_mut().ok_or(IpcError::Closed)?;
        for _ in 0..FORWARD_TRIES {
            let mut ledger = self.ledger.lock();
            if !ledger.is_connected {
                if !messages.iter().any(MessageHead::is_request) {
                    ledger.note_unsent(messages, line);
                    return Ok(());
                }
                drop(ledger);
                self.connect(daemon)?;
                continue;
            }
            if !ledger.note_sent(messages, line) {
                return Ok(());
            }
            drop(ledger);
            if let Some(writer) = &mut daemon.writer
                && writer.write_all(line).is_ok()
            {
                return Ok(());
            }
            // The line's end never left, so it can be sent again, unless its failure has been
            // reported already.
            let mut ledger = self.ledger.lock();
            if !ledger.take_back(messages) {
                return Ok(());
            }
            let changed = &self.changed;
            changed.wait_while_for(&mut ledger, |ledger| ledger.is_connected, DISCONNECT_WAIT);
        }
        Err(IpcError::Closed)
    }

    /// Gives the requests in flight a short time to be answered.
    fn wait_for_last_replies(&self) {
        let mut ledger = self.ledger.lock();
        let changed = &self.changed;
        changed.wait_while_for(
            &mut ledger,
            |ledger| ledger.awaits_replies(),
            LAST_REPLIES_WAIT,
        );
        drop(ledger);
        // A reply leaves the ledger before it is written. This waits for the writer's lock.
        let _ = io::stdout().flush();
    }
}

/// Copies one daemon's lines to the editor. When it goes, fails the calls that it left open.
///
/// Stdout is locked before the ledger, so that the process cannot end between the two.
fn relay_to_editor(mut daemon: BufReader<platform::Reader>, shim: &Shim) {
    let mut line = Vec::new();
    while daemon.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
        let messages = parse_heads(&line);
        let mut output = io::stdout().lock();
        let is_for_editor = shim.ledger.lock().note_received(&messages, &mut line);
        if is_for_editor {
            write_or_exit(&mut output, &line);
        }
        shim.changed.notify_all();
        reset_buffer(&mut line);
    }
    let mut output = io::stdout().lock();
    let failures = shim.ledger.lock().disconnected();
    write_or_exit(&mut output, &failures);
    shim.changed.notify_all();
}

/// Writes to the editor. If that fails the editor has gone, and the process exits.
fn write_or_exit(output: &mut impl Write, lines: &[u8]) {
    if output.write_all(lines).is_err() || output.flush().is_err() {
        std::process::exit(0);
    }
}

fn reset_buffer(line: &mut Vec<u8>) {
    line.clear();
    line.shrink_to(KEPT_BUFFER_BYTES);
}
