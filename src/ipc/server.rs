//! The daemon's end of one connection: reads the hello, then moves lines to and from a session.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use rmcp::model::RequestId;
use serde::Deserialize;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, BufReader};

use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::control::ControlRequest;
use super::hello::{HELLO, Hello, Welcome};
use crate::base::build::Build;
use crate::base::{Json, limits};
use crate::mcp::{Modes, Outbox, Queue, Request, Responder, RpcSession};
use crate::session::{Session, SessionKind, Sessions};
use crate::tools::offer::ReadOnlyTool;
use crate::wire::{
    Encoded, LineReader, LineWriter, Malformed, Message, Notification, Payload, RpcError, Sender,
};

/// `socat` ends its output as soon as its input ends, and then waits this long for replies.
const LAST_REPLIES: Duration = Duration::from_millis(500);

/// Answers the control requests of commands.
pub trait Control: Send + Sync {
    fn answer<'a>(
        &'a self,
        session: &'a Arc<Session>,
        request: ControlRequest,
    ) -> BoxFuture<'a, Result<Json, RpcError>>;
}

#[derive(Deserialize)]
struct HelloRequest {
    id: RequestId,
    method: String,
    params: Hello,
}

/// Serves one connection. Returns when the client has gone, or after `shutdown`.
pub async fn serve(
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
    sessions: Arc<Sessions>,
    modes: Arc<Modes>,
    control: Arc<dyn Control>,
    shutdown: CancellationToken,
) -> io::Result<()> {
    let mut input = BufReader::new(input);
    let mut writer = LineWriter::new(output);
    let mut first_line = Vec::new();
    let mut limited = (&mut input).take(limits::HELLO_BYTES);
    let read = shutdown
        .run_until_cancelled(limited.read_until(b'\n', &mut first_line))
        .await;
    if matches!(read.transpose()?, None | Some(0)) {
        return Ok(());
    }

    // A client that is no shim starts with MCP at once.
    let (hello_id, hello) = match serde_json::from_slice::<HelloRequest>(&first_line) {
        Ok(request) if request.method == HELLO => {
            first_line = Vec::new();
            (Some(request.id), request.params)
        }
        _ => (None, Hello::default()),
    };
    let entry = hello.entry.clone();
    let guard = match sessions.open(hello.into_session_options()) {
        Ok(guard) => guard,
        Err(failure) => {
            let refusal = Encoded::error(hello_id.as_ref(), &failure.into_rpc());
            return writer.write(refusal.line).await;
        }
    };
    if let Some(id) = hello_id {
        let welcome = Welcome {
            build: Build::own(),
            pid: std::process::id(),
        };
        // A failure shows as the end of input, which closes the session.
        let _ = writer.write(Encoded::reply(&id, &Ok(welcome)).line).await;
    }

    let session = &guard.session;
    let (outbox, queue) = Outbox::new(limits::UNSENT_MESSAGES);
    let mut responder = match entry.direct {
        Some(server) => modes.direct(session, server, entry.waits, outbox.clone()),
        None => {
            session.apply_client_rules().await;
            let read_only_tool = if entry.has_read_only_tool {
                ReadOnlyTool::Listed
            } else {
                ReadOnlyTool::Hidden
            };
            modes.search(session, read_only_tool, outbox.clone())
        }
    };
    if session.kind == SessionKind::Commands {
        responder = Arc::new(CommandResponder {
            mcp: responder,
            session: Arc::clone(session),
            control,
        });
    }
    let rpc = RpcSession::new(responder);
    let reader = LineReader::new(io::Cursor::new(first_line).chain(input), Sender::Client);

    let mut writing = pin!(write_messages(queue, writer, rpc.ended.clone()));
    let reading = shutdown.run_until_cancelled(async {
        read_messages(reader, &rpc, &outbox).await;
        let _ = timeout(LAST_REPLIES, rpc.requests.fewer_than(1)).await;
    });
    tokio::select! {
        biased;
        _ = reading => {}
        () = &mut writing => unreachable!("it runs until the session has ended"),
    }
    // What is still open gets no reply: the shim knows best what to say, and what to repeat.
    rpc.ended.cancel();
    drop(guard);
    let _ = timeout(LAST_REPLIES, writing).await;
    Ok(())
}

/// Feeds the client's messages to its session, until its output ends.
async fn read_messages(mut reader: LineReader, rpc: &RpcSession, outbox: &Outbox) {
    while let Some(messages) = reader.next_line().await {
        for message in messages {
            outbox.has_room().await;
            match message {
                Ok(message) => rpc.receive(message, outbox),
                Err(Malformed::Reply(id, error)) => rpc.receive(
                    Message::Error {
                        id: Some(id),
                        error,
                    },
                    outbox,
                ),
                Err(Malformed::Request(id, error)) => {
                    outbox.send(Encoded::error(id.as_ref(), &error)).await
                }
            }
        }
    }
}

/// Writes queued messages until the session has ended and the queue is empty.
async fn write_messages(mut queue: Queue, mut writer: LineWriter, ended: CancellationToken) {
    loop {
        tokio::select! {
            biased;
            // After a failure the client's input ends too, and that ends the session.
            Some(message) = queue.next() => {
                let _ = writer.write(message.line).await;
            }
            () = ended.cancelled() => return,
        }
    }
}

/// Answers a command, which may make control requests as well as MCP's.
struct CommandResponder {
    mcp: Arc<dyn Responder>,
    session: Arc<Session>,
    control: Arc<dyn Control>,
}

impl Responder for CommandResponder {
    fn answer(
        self: Arc<Self>,
        request: Request,
        outbox: &Outbox,
    ) -> BoxFuture<'_, Result<Payload, RpcError>> {
        if !request.method_name.starts_with(ControlRequest::PREFIX) {
            return Arc::clone(&self.mcp).answer(request, outbox);
        }
        async move {
            let request = ControlRequest::parse(&request.method_name, request.params)?;
            Ok(self.control.answer(&self.session, request).await?.into())
        }
        .boxed()
    }

    fn notified(self: Arc<Self>, notification: Notification) {
        Arc::clone(&self.mcp).notified(notification);
    }
}
