//! What an editor runs: copies lines between its stdio and the daemon, and outlives the daemon.
//!
//! Two blocking threads and no runtime, since there is one shim for each window and it is on the path of every call.

mod ledger;

use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ledger::Ledger;
use parking_lot::{Condvar, Mutex};

use super::{Hello, Link, LinkError};
use crate::base::home::Home;
use crate::platform;

/// After the editor's last line, for those who pipe requests in.
const LAST_REPLIES: Duration = Duration::from_secs(2);
const KEPT_BUFFER_BYTES: usize = 64 << 10;

#[derive(Default)]
struct Shared {
    ledger: Mutex<Ledger>,
    /// Woken by each reply, and by the end of a connection.
    changed: Condvar,
}

struct Shim<'a> {
    home: &'a Home,
    program: &'a Path,
    hello: Hello,
    shared: Arc<Shared>,
    writer: Option<platform::Writer>,
}

/// Returns when the editor closes stdin.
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
    let (mut input, mut line) = (io::stdin().lock(), Vec::new());
    while let Ok(1..) = input.read_until(b'\n', &mut line) {
        line.extend((!line.ends_with(b"\n")).then_some(b'\n'));
        shim.forward(&mut line);
        recycle(&mut line);
    }
    shim.shared.changed.wait_while_for(
        &mut shim.shared.ledger.lock(),
        |ledger| ledger.awaits_replies(),
        LAST_REPLIES,
    );
    // A reply leaves the ledger before it is written.
    let _ = io::stdout().flush();
}

fn recycle(line: &mut Vec<u8>) {
    line.clear();
    line.shrink_to(KEPT_BUFFER_BYTES);
}

fn write_out(output: &mut impl Write, lines: &[u8]) {
    if output
        .write_all(lines)
        .and_then(|()| output.flush())
        .is_err()
    {
        // The editor has gone.
        std::process::exit(0);
    }
}

impl Shim<'_> {
    fn connect(&mut self) -> Result<(), LinkError> {
        let Link { reader, mut writer } = super::reach(self.home, self.program, &self.hello)?.link;
        let (shared, replay) = (
            Arc::clone(&self.shared),
            self.shared.ledger.lock().connected(),
        );
        std::thread::spawn(move || relay_replies(reader, &shared));
        writer.write_all(&replay)?;
        self.writer = Some(writer);
        Ok(())
    }

    fn forward(&mut self, line: &mut Vec<u8>) {
        let messages = ledger::outline(line);
        let mut problem = LinkError::Closed;
        for _ in 0..3 {
            let mut ledger = self.shared.ledger.lock();
            if !ledger.is_connected {
                if !messages.iter().any(ledger::Outline::is_request) {
                    return ledger.note_unsent(&messages, line);
                }
                drop(ledger);
                match self.connect() {
                    Ok(()) => continue,
                    Err(error) => problem = error,
                }
                break;
            }
            if !ledger.note_sent(&messages, line) {
                return;
            }
            drop(ledger);
            if self
                .writer
                .as_mut()
                .is_some_and(|writer| writer.write_all(line).is_ok())
            {
                return;
            }
            // The line's end never left, so it can be sent again, unless its failure has been reported already.
            let mut ledger = self.shared.ledger.lock();
            if !ledger.take_back(&messages) {
                return;
            }
            self.shared.changed.wait_while_for(
                &mut ledger,
                |ledger| ledger.is_connected,
                LAST_REPLIES,
            );
        }
        write_out(
            &mut io::stdout().lock(),
            &ledger::refusals(&messages, &format!("mcp-router: {problem}")),
        );
    }
}

fn relay_replies(mut daemon: BufReader<platform::Reader>, shared: &Shared) {
    let mut line = Vec::new();
    while daemon.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
        let (messages, mut output) = (ledger::outline(&line), io::stdout().lock());
        if shared.ledger.lock().note_received(&messages, &mut line) {
            write_out(&mut output, &line);
        }
        shared.changed.notify_all();
        recycle(&mut line);
    }
    let mut output = io::stdout().lock();
    let failures = shared.ledger.lock().disconnected();
    write_out(&mut output, &failures);
    shared.changed.notify_all();
}
