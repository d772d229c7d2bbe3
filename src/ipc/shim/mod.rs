//! What an editor runs: copies lines between its stdio and the daemon, and outlives the daemon.
//!
//! It has two blocking threads, one for each direction, and no runtime: there is one shim for each
//! window, and it is on the path of every call.

mod ledger;
mod message;

use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ledger::Ledger;
use message::{MessageHead, failure_lines, parse_heads};
use parking_lot::{Condvar, Mutex};

use super::{Hello, IpcError, Streams};
use crate::base::home::Home;
use crate::platform;

/// How long to wait for replies after the editor's last line, for those who pipe requests in.
const LAST_REPLIES_WAIT: Duration = Duration::from_secs(2);
/// How long to wait, after a write has failed, for the other thread to see the connection end.
const DISCONNECT_WAIT: Duration = Duration::from_secs(2);
/// How many tries one line gets. Connecting counts as one, and so does writing.
const FORWARD_TRIES: usize = 3;
/// A line buffer that a large message has grown is shrunk to this.
const KEPT_BUFFER_BYTES: usize = 64 << 10;

/// What the two threads share.
#[derive(Default)]
struct Shared {
    ledger: Mutex<Ledger>,
    /// Woken by each reply, and by the end of a connection.
    changed: Condvar,
}

/// The main thread's state. That thread carries the editor's lines to the daemon.
struct Shim<'a> {
    home: &'a Home,
    /// This binary, which is started as the daemon if none runs.
    program: &'a Path,
    hello: Hello,
    shared: Arc<Shared>,
    writer: Option<platform::Writer>,
}

/// Connects this process's stdio to the daemon, until the editor closes stdin.
///
/// It exits the process if the editor closes stdout.
pub fn run(home: &Home, program: &Path, hello: Hello) {
    let mut shim = Shim {
        home,
        program,
        hello,
        shared: Arc::default(),
        writer: None,
    };
    if let Err(error) = shim.connect() {
        let _ = writeln!(io::stderr(), "mcp-router: {error}");
    }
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
}

impl Shim<'_> {
    /// Reaches or starts a daemon, relays its lines in a new thread, and replays the session to it.
    fn connect(&mut self) -> Result<(), IpcError> {
        let Streams { reader, mut writer } =
            super::reach(self.home, self.program, &self.hello)?.streams;
        let replay = self.shared.ledger.lock().connected();
        let shared = Arc::clone(&self.shared);
        std::thread::spawn(move || relay_to_editor(reader, &shared));
        writer.write_all(&replay)?;
        self.writer = Some(writer);
        Ok(())
    }

    /// Sends an editor's line to the daemon, or else fails the requests in it.
    fn forward(&mut self, line: &mut Vec<u8>) {
        let messages = parse_heads(line);
        if let Err(error) = self.send(&messages, line) {
            let failures = failure_lines(&messages, &format!("mcp-router: {error}"));
            write_or_exit(&mut io::stdout().lock(), &failures);
        }
    }

    /// Sends a line, connecting first if it holds a request and the daemon has gone.
    ///
    /// An error means that its requests have not left, and that nothing else will answer them.
    fn send(&mut self, messages: &[MessageHead], line: &mut Vec<u8>) -> Result<(), IpcError> {
        for _ in 0..FORWARD_TRIES {
            let mut ledger = self.shared.ledger.lock();
            if !ledger.is_connected {
                if !messages.iter().any(MessageHead::is_request) {
                    ledger.note_unsent(messages, line);
                    return Ok(());
                }
                drop(ledger);
                self.connect()?;
                continue;
            }
            if !ledger.note_sent(messages, line) {
                return Ok(());
            }
            drop(ledger);
            if let Some(writer) = &mut self.writer
                && writer.write_all(line).is_ok()
            {
                return Ok(());
            }
            // The line's end never left, so it can be sent again, unless its failure has been
            // reported already.
            let mut ledger = self.shared.ledger.lock();
            if !ledger.take_back(messages) {
                return Ok(());
            }
            let changed = &self.shared.changed;
            changed.wait_while_for(&mut ledger, |ledger| ledger.is_connected, DISCONNECT_WAIT);
        }
        Err(IpcError::Closed)
    }

    /// Gives the requests in flight a short time to be answered.
    fn wait_for_last_replies(&self) {
        let mut ledger = self.shared.ledger.lock();
        let changed = &self.shared.changed;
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

/// Copies one daemon's lines to the editor. When it goes, fails the requests that it left open.
///
/// Stdout is locked before the ledger, so that the process cannot end between the two.
fn relay_to_editor(mut daemon: BufReader<platform::Reader>, shared: &Shared) {
    let mut line = Vec::new();
    while daemon.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
        let messages = parse_heads(&line);
        let mut output = io::stdout().lock();
        let is_for_editor = shared.ledger.lock().note_received(&messages, &mut line);
        if is_for_editor {
            write_or_exit(&mut output, &line);
        }
        shared.changed.notify_all();
        reset_buffer(&mut line);
    }
    let mut output = io::stdout().lock();
    let failures = shared.ledger.lock().disconnected();
    write_or_exit(&mut output, &failures);
    shared.changed.notify_all();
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
