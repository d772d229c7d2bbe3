//! Looks after one process, from its start until nothing is left of it.

use std::io::{self, Write};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use futures::FutureExt;
use futures::future::FusedFuture;
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::process::ChildStderr;
use tokio::sync::mpsc;

use crate::base::RunId;
use crate::downstream::keeper::protocol::Event;
use crate::platform::{self, KeptPipes, Program, Spawner};
use crate::wire::to_line;

const STDERR_CHUNK_BYTES: usize = 8 << 10;
/// How long the last words of a process that has exited may take to arrive.
const LAST_WORDS: Duration = Duration::from_millis(100);

pub(super) enum Instruction {
    Lend,
}

/// The way to the current daemon. Without one, events are dropped.
#[derive(Clone, Default)]
pub(super) struct Events(Arc<Mutex<Option<platform::Writer>>>);

impl Events {
    pub fn connect(&self, writer: Option<platform::Writer>) {
        *self.0.lock() = writer;
    }

    pub fn send(&self, event: &Event) {
        self.write(|writer| writer.write_all(&to_line(event)));
    }

    fn write(&self, write: impl FnOnce(&mut platform::Writer) -> io::Result<()>) {
        if let Some(writer) = &mut *self.0.lock() {
            // The daemon has gone, which the reader of its orders will see.
            let _ = write(writer);
        }
    }
}

/// Starts a program and keeps it, until it exits or `instructions` is closed.
pub(super) async fn keep(
    run: RunId,
    program: &Program,
    spawner: &Spawner,
    events: &Events,
    instructions: mpsc::UnboundedReceiver<Instruction>,
) {
    if !instructions.is_closed()
        && let Err(error) = start_and_keep(run, program, spawner, events, instructions).await
    {
        events.send(&Event::NotStarted {
            run,
            cause: error.to_string(),
        });
    }
    events.send(&Event::Ended { run });
    spawner.rest();
}

async fn start_and_keep(
    run: RunId,
    program: &Program,
    spawner: &Spawner,
    events: &Events,
    mut instructions: mpsc::UnboundedReceiver<Instruction>,
) -> io::Result<()> {
    let (mut tree, pipes) = spawner.start(program)?;
    let kept = KeptPipes::new(pipes.stdin, pipes.stdout)?;
    let pid = tree.id();
    let lend =
        || events.write(|to| kept.lend(to, |pipes| to_line(&Event::Lent { run, pid, pipes })));
    lend();
    // It is read here, so that a server never waits for a daemon that is not running.
    let mut stderr = pin!(pass_on_stderr(run, pipes.stderr, events).fuse());
    let status = loop {
        tokio::select! {
            instruction = instructions.recv() => match instruction {
                Some(Instruction::Lend) => lend(),
                None => break None,
            },
            status = tree.exited() => break status.ok(),
            () = &mut stderr => {}
        }
    };
    drop((instructions, kept));
    if let Some(status) = status {
        if !stderr.is_terminated() {
            let _ = tokio::time::timeout(LAST_WORDS, &mut stderr).await;
        }
        events.send(&Event::Exited {
            run,
            status: status.to_string(),
        });
    }
    tokio::select! {
        () = tree.end() => {}
        () = stderr.then(|()| std::future::pending()) => {}
    }
    Ok(())
}

async fn pass_on_stderr(run: RunId, mut stderr: ChildStderr, events: &Events) {
    let mut chunk = Vec::with_capacity(STDERR_CHUNK_BYTES);
    while let Ok(1..) = stderr.read_buf(&mut chunk).await {
        let base64 = BASE64_STANDARD.encode(&chunk);
        events.send(&Event::Stderr { run, base64 });
        chunk.clear();
    }
}
