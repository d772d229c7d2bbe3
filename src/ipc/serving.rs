//! The daemon's end of one connection: a window, and an rmcp session for it.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use rmcp::model::{
    CancelledNotification, CancelledNotificationParam, ClientNotification, ClientRequest,
    ClientResult, CustomNotification, CustomRequest, CustomResult, ErrorCode, RequestId,
    ServerConfig, ServerRequest, ServerResult,
};
use rmcp::service::{NotificationContext, PeerRequestOptions, RequestContext, serve_directly};
use rmcp::{Peer, RoleServer, Service, ServiceError};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio_util::sync::CancellationToken;

use super::{HELLO, Hello, Welcome, own_version};
use crate::base::{Json, limits};
use crate::mcp::{Conversation, Incoming, Outlet};
use crate::router::{Arrival, Router, Window, WindowKind};
use crate::wire::{LineTransport, RpcError, rpc_error};

/// `socat` ends its output as soon as its input ends, and then waits this long for replies.
const LAST_REPLIES: Duration = Duration::from_millis(500);

/// Answers the `router/…` requests of commands.
pub trait Control: Send + Sync {
    fn answer<'a>(
        &'a self,
        window: &'a Arc<Window>,
        method: &'a str,
        params: Json,
    ) -> BoxFuture<'a, Result<Json, RpcError>>;
}

#[derive(Deserialize)]
struct Opening {
    id: Value,
    method: String,
    params: Hello,
}

/// Returns when the client has gone, or after `shutdown`.
pub async fn serve(
    (reader, mut writer): (
        impl AsyncRead + Send + Unpin + 'static,
        impl AsyncWrite + Send + Unpin + 'static,
    ),
    router: Arc<Router>,
    control: Arc<dyn Control>,
    shutdown: CancellationToken,
) -> io::Result<()> {
    let (mut reader, mut first_line) = (BufReader::new(reader), Vec::new());
    let mut limited = (&mut reader).take(limits::HELLO_BYTES);
    let Some(1..) = shutdown
        .run_until_cancelled(limited.read_until(b'\n', &mut first_line))
        .await
        .transpose()?
    else {
        return Ok(());
    };
    let opening = serde_json::from_slice::<Opening>(&first_line)
        .ok()
        .filter(|opening| opening.method == HELLO);
    let (id, hello) = opening.map(|opening| (opening.id, opening.params)).unzip();
    let Hello {
        directory,
        env,
        servers,
        is_command,
        ..
    } = hello.unwrap_or_default();
    let kind = if is_command {
        WindowKind::Commands
    } else {
        WindowKind::Session
    };
    let window = match router.open_window(Arrival {
        kind,
        env,
        directory,
        only: servers,
    }) {
        Ok(window) => window,
        Err(failure) => {
            let refusal = json!({ "jsonrpc": "2.0", "id": id, "error": failure.into_rpc() });
            return writer.write_all(format!("{refusal}\n").as_bytes()).await;
        }
    };
    if let Some(id) = id {
        first_line = Vec::new();
        let welcome = Welcome {
            version: own_version(),
            pid: std::process::id(),
        };
        let welcome = json!({ "jsonrpc": "2.0", "id": id, "result": welcome });
        // A failure shows as the end of input, which closes the window.
        let _ = writer.write_all(format!("{welcome}\n").as_bytes()).await;
    }

    let transport =
        LineTransport::<RoleServer>::new(io::Cursor::new(first_line).chain(reader), writer);
    let (input_ended, hang_up) = (transport.ended(), transport.hang_up());
    let outlet = Arc::new(ToPeer::default());
    let conversation = Conversation::new(router, window, outlet.clone());
    let handler = Handler {
        conversation: Arc::clone(&conversation),
        outlet: Arc::clone(&outlet),
        control: is_command.then_some(control),
    };
    let session = serve_directly(handler, transport, None);
    outlet.0.get_or_init(|| session.peer().clone());

    let stop = session.cancellation_token();
    let cutting_short = async {
        shutdown
            .run_until_cancelled(
                input_ended
                    .cancelled()
                    .then(|()| tokio::time::sleep(LAST_REPLIES)),
            )
            .await;
        // Without a reply to what is still open: the shim knows best what to say, and what to repeat.
        let _ = tokio::time::timeout(LAST_REPLIES, hang_up).await;
        stop.cancel();
    };
    tokio::select! {
        _ = session.waiting() => {}
        () = cutting_short => {}
    }
    conversation.end();
    Ok(())
}

#[derive(Default)]
struct ToPeer(OnceLock<Peer<RoleServer>>);

/// Tells the client when a question is dropped unanswered, so that it can close its dialog.
struct Withdrawal(Peer<RoleServer>, Option<RequestId>);

impl Drop for Withdrawal {
    fn drop(&mut self) {
        if let (Some(id), Ok(runtime)) = (self.1.take(), tokio::runtime::Handle::try_current()) {
            let (peer, notice) = (
                self.0.clone(),
                CancelledNotification::new(CancelledNotificationParam::new(Some(id), None)),
            );
            runtime.spawn(async move { peer.send_notification(notice.into()).await });
        }
    }
}

impl Outlet for ToPeer {
    fn notify<'a>(&'a self, method: &'a str, params: Json) -> BoxFuture<'a, ()> {
        async move {
            if let Some(peer) = self.0.get() {
                let _ = peer
                    .send_notification(CustomNotification::new(method, Some(params.into())).into())
                    .await;
            }
        }
        .boxed()
    }

    fn request<'a>(
        &'a self,
        method: &'a str,
        params: Value,
    ) -> BoxFuture<'a, Result<Value, RpcError>> {
        async move {
            let gone = || rpc_error(ErrorCode::INTERNAL_ERROR, "the client has gone");
            let (peer, request) = (
                self.0.get().ok_or_else(gone)?,
                ServerRequest::CustomRequest(CustomRequest::new(method, Some(params))),
            );
            let handle = peer
                .send_request_with_option(request, PeerRequestOptions::no_options())
                .await
                .map_err(|_| gone())?;
            let mut withdrawal = Withdrawal(peer.clone(), Some(handle.id));
            let reply = handle.rx.await;
            withdrawal.1 = None;
            match reply {
                Ok(Ok(ClientResult::CustomResult(answer))) => Ok(answer.0),
                Ok(Err(ServiceError::McpError(error))) => Err(error),
                _ => Err(gone()),
            }
        }
        .boxed()
    }
}

struct Handler {
    conversation: Arc<Conversation>,
    outlet: Arc<ToPeer>,
    /// For commands only.
    control: Option<Arc<dyn Control>>,
}

impl Service<RoleServer> for Handler {
    async fn handle_request(
        &self,
        request: ClientRequest,
        context: RequestContext<RoleServer>,
    ) -> Result<ServerResult, RpcError> {
        let request = Incoming::new(context.id, request, context.meta.0.0);
        // Boxed, since rmcp moves this function's future several times before it runs.
        let answer = Box::pin(async {
            match self
                .control
                .as_ref()
                .filter(|_| request.method.starts_with("router/"))
            {
                Some(control) => {
                    control
                        .answer(self.conversation.window(), &request.method, request.params)
                        .await
                }
                None => {
                    self.conversation
                        .answer(request, self.outlet.as_ref())
                        .await
                }
            }
        });
        let result = context
            .ct
            .run_until_cancelled(answer)
            .await
            .ok_or_else(|| rpc_error(ErrorCode::INTERNAL_ERROR, "cancelled"))?;
        Ok(ServerResult::CustomResult(CustomResult(result?.into())))
    }

    async fn handle_notification(
        &self,
        notification: ClientNotification,
        _: NotificationContext<RoleServer>,
    ) -> Result<(), RpcError> {
        if let ClientNotification::CustomNotification(notification) = notification {
            self.conversation.hear(&notification.method);
        }
        Ok(())
    }

    fn get_info(&self) -> ServerConfig {
        ServerConfig::default()
    }
}
