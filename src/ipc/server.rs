//! The daemon's end of one connection: reads the hello, then moves lines to and from a session.

use std::collections::HashMap;
use std::io;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use rmcp::model::RequestId;
use serde::Deserialize;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::control::ControlRequest;
use super::hello::{EntryOptions, HELLO, Hello, Welcome};
use crate::base::build::Build;
use crate::base::{Json, limits, unguessable};
use crate::config::check_name;
use crate::mcp::{Modes, Outbox, Queue, Request, Responder, RpcSession, Start};
use crate::platform::{self, AsyncReader, AsyncWriter, Restrictions};
use crate::session::{Failure, Session, SessionGuard, SessionKind, SessionOptions, Sessions};
use crate::tools::offer::ReadOnlyTool;
use crate::wire::{Encoded, LineReader, LineWriter, Malformed, Message, Payload, RpcError, Sender};

/// `socat` ends its output as soon as its input ends, and then waits this long for replies.
const LAST_REPLIES: Duration = Duration::from_millis(500);

/// How long a keeper is listened to after its session has ended, while its processes end.
const LAST_ORDERS: Duration = Duration::from_secs(5);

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

/// Serves the connections on the socket or pipe.
pub struct Server {
    pub sessions: Arc<Sessions>,
    pub modes: Arc<Modes>,
    pub control: Arc<dyn Control>,
    /// Ends every connection. Windows keep their processes.
    pub shutdown: CancellationToken,
    /// By token, the sessions whose keeper has yet to connect.
    pub awaited_keepers: Mutex<HashMap<String, Weak<Session>>>,
}

impl Server {
    /// Serves one connection. Returns when the client has gone, or at the shutdown.
    pub async fn serve(&self, input: AsyncReader, mut output: AsyncWriter) -> io::Result<()> {
        let shutdown = &self.shutdown;
        let peer = platform::peer_id(&output);
        let mut input = BufReader::new(input);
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
        let welcome = |keeper_token| {
            let welcome = Welcome {
                build: Build::own(),
                pid: std::process::id(),
                keeper_token,
            };
            hello_id
                .as_ref()
                .map(|id| Encoded::reply(id, &Ok(welcome)).line)
                .unwrap_or_default()
        };
        if let Some(token) = &hello.keeper_of {
            let session = self
                .awaited_keepers
                .lock()
                .remove(token)
                .and_then(|it| it.upgrade());
            output.write_all(&welcome(None)).await?;
            if let Some(session) = session {
                self.serve_keeper(session, input.into_inner(), output).await;
            }
            return Ok(());
        }
        let entry = hello.entry.clone();
        let start = if hello.is_resumed {
            Start::Resumed
        } else {
            Start::Fresh
        };
        let options = hello.into_session_options(peer.and_then(Restrictions::of));
        let guard = match self.open(options).await {
            Ok(guard) => guard,
            Err(failure) => {
                let refusal = Encoded::error(hello_id.as_ref(), &failure.into_rpc());
                return output.write_all(&refusal.line).await;
            }
        };
        output
            .write_all(&welcome(self.await_keeper(&guard.session)))
            .await?;
        let input = io::Cursor::new(first_line).chain(input);
        self.serve_session(
            guard,
            entry,
            start,
            LineReader::new(input, Sender::Client),
            LineWriter::new(output),
        )
        .await;
        Ok(())
    }

    async fn open(&self, options: SessionOptions) -> Result<SessionGuard, Failure> {
        let catalog = &self.sessions.around.catalog;
        match &options.wrapped {
            Some(_) if options.kept.is_none() || options.kind != SessionKind::Window => {
                return Err(Failure::invalid(
                    "a wrapped server must be started by its own shim",
                ));
            }
            Some(wrapped) => {
                let server = &wrapped.server;
                check_name(&server.name).map_err(Failure::Invalid)?;
                catalog
                    .add_wrapped(server)
                    .await
                    .map_err(|error| Failure::invalid(error.to_string()))?;
            }
            None if options.kind == SessionKind::Commands => catalog.recall_wrapped().await,
            None => {}
        }
        self.sessions.open(options)
    }

    /// Returns the token with which a session's keeper is to connect, if it has one.
    fn await_keeper(&self, session: &Arc<Session>) -> Option<String> {
        session.keeper.as_ref()?;
        let token = unguessable();
        let mut awaited = self.awaited_keepers.lock();
        awaited.retain(|_, session| session.strong_count() > 0);
        awaited.insert(token.clone(), Arc::downgrade(session));
        Some(token)
    }

    async fn serve_keeper(&self, session: Arc<Session>, input: AsyncReader, output: AsyncWriter) {
        let (Some(keeper), ended) = (session.keeper.clone(), session.ended.clone()) else {
            return;
        };
        drop(session);
        let (input, pipes) = platform::with_lent_pipes(input);
        let released = self.shutdown.child_token();
        let outlasts_session = async {
            ended.cancelled().await;
            tokio::time::sleep(LAST_ORDERS).await;
            released.cancel();
            std::future::pending().await
        };
        tokio::select! {
            () = keeper.serve(input, pipes, output, &released) => {}
            never = outlasts_session => never,
        }
    }

    async fn serve_session(
        &self,
        guard: SessionGuard,
        entry: EntryOptions,
        start: Start,
        reader: LineReader,
        writer: LineWriter,
    ) {
        let session = &guard.session;
        let (outbox, queue) = Outbox::new(limits::UNSENT_MESSAGES);
        let mut responder = match entry.direct {
            Some(server) => self
                .modes
                .direct(session, server, entry.waits, outbox.clone(), start),
            None => {
                session.apply_client_rules().await;
                let read_only_tool = if entry.has_read_only_tool {
                    ReadOnlyTool::Listed
                } else {
                    ReadOnlyTool::Hidden
                };
                self.modes
                    .search(session, read_only_tool, outbox.clone(), start)
            }
        };
        if session.kind == SessionKind::Commands {
            responder = Arc::new(CommandResponder {
                mcp: responder,
                session: Arc::clone(session),
                control: Arc::clone(&self.control),
            });
        }
        let rpc = RpcSession::new(responder);

        let mut writing = pin!(write_messages(queue, writer, rpc.ended.clone()));
        let leaving = session
            .keeper
            .as_ref()
            .map(|it| it.leaving.clone())
            .unwrap_or_default();
        let reading = self.shutdown.run_until_cancelled(async {
            read_messages(reader, &rpc, &outbox).await;
            let _ = timeout(LAST_REPLIES, rpc.requests.fewer_than(1)).await;
        });
        tokio::select! {
            biased;
            _ = reading => {}
            () = leaving.cancelled() => {}
            () = &mut writing => unreachable!("it runs until the session has ended"),
        }
        // What is still open gets no reply: the shim knows best what to say, and what to repeat.
        rpc.ended.cancel();
        drop(guard);
        let _ = timeout(LAST_REPLIES, writing).await;
    }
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
            let request = ControlRequest::parse(&request.method_name, request.params.into_tree())?;
            Ok(self.control.answer(&self.session, request).await?.into())
        }
        .boxed()
    }

    fn notified(&self, method: String, params: Payload) {
        self.mcp.notified(method, params);
    }
}
