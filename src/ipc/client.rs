//! A connection to the daemon. It blocks, so that a shim or a command needs no runtime.

use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::time::Duration;

use rmcp::model::RequestId;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::control::ControlRequest;
use super::hello::{HELLO, Hello, Welcome};
use crate::base::files::FileError;
use crate::base::home::Home;
use crate::base::{Json, object};
use crate::platform;
use crate::wire::{self, ClientMethod, Encoded, Method, Payload, RpcError};

/// How long a command waits for a running daemon to answer at all.
pub(super) const ANSWER_WAIT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum IpcError {
    #[error("no daemon is running")]
    NotRunning,
    #[error("the daemon did not start: {0}")]
    NotStarted(String),
    #[error(
        "an older daemon is running, and this build cannot take over until the config is fixed: {0}"
    )]
    BrokenConfig(String),
    #[error("the daemon (pid {0}) did not stop")]
    NotStopped(u32),
    #[error("the daemon does not answer; `mcp-router stop` ends it")]
    Frozen,
    #[error("the daemon ended the connection")]
    Closed,
    #[error("{}", .0.message)]
    Refused(RpcError),
    #[error("the daemon's reply cannot be read ({0}); run `mcp-router stop` and try again")]
    Unreadable(#[from] serde_json::Error),
    #[error("cannot reach the daemon: {0}")]
    Io(#[from] io::Error),
    #[error(transparent)]
    File(#[from] FileError),
}

/// Runs `talk` on a thread, and gives up on it after `patience`. Windows pipes have no timeouts.
pub(super) fn within<T: Send + 'static>(
    patience: Duration,
    talk: impl FnOnce() -> Result<T, IpcError> + Send + 'static,
) -> Result<T, IpcError> {
    let (finish, outcome) = std::sync::mpsc::channel();
    std::thread::Builder::new().spawn(move || drop(finish.send(talk())))?;
    outcome
        .recv_timeout(patience)
        .map_err(|_| IpcError::Frozen)?
}

/// The two directions of a connection.
pub struct Streams {
    pub reader: BufReader<platform::Reader>,
    pub writer: platform::Writer,
}

/// Makes requests of the daemon, one at a time.
pub struct DaemonClient {
    pub streams: Streams,
    /// Set if the daemon wants this process to start its servers.
    pub(super) keeper_token: Option<String>,
    last_id: u64,
}

/// Answers the params of an elicitation request.
type Elicitor<'a> = Option<&'a dyn Fn(&Value) -> Value>;

impl DaemonClient {
    /// Connects to the daemon and says hello. Starts no daemon.
    pub fn connect(home: &Home, hello: &Hello) -> Result<(Self, Welcome), IpcError> {
        Self::connect_within(home, hello, ANSWER_WAIT)
    }

    /// Connects, and gives the daemon `patience` to answer the hello.
    pub fn connect_within(
        home: &Home,
        hello: &Hello,
        patience: Duration,
    ) -> Result<(Self, Welcome), IpcError> {
        let endpoint = home.endpoint();
        let request = object! { "method": HELLO, "params": hello };
        within(patience, move || Self::greet(&endpoint, request))
    }

    fn greet(endpoint: &Path, request: Json) -> Result<(Self, Welcome), IpcError> {
        use io::ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, NotFound};

        let greet = || {
            let (reader, writer) = platform::connect(endpoint)?;
            let reader = BufReader::with_capacity(64 << 10, reader);
            let mut client = Self {
                streams: Streams { reader, writer },
                keeper_token: None,
                last_id: 0,
            };
            let welcome: Welcome = client.exchange(request, None)?;
            client.keeper_token.clone_from(&welcome.keeper_token);
            Ok((client, welcome))
        };
        greet().map_err(|error| match error {
            IpcError::Io(error)
                if matches!(
                    error.kind(),
                    NotFound | ConnectionRefused | ConnectionReset | BrokenPipe
                ) =>
            {
                IpcError::NotRunning
            }
            IpcError::Closed => IpcError::NotRunning,
            other => other,
        })
    }

    /// Makes a control request, and reads its reply as a `T`.
    pub fn control<T: DeserializeOwned>(&mut self, request: ControlRequest) -> Result<T, IpcError> {
        self.exchange(wire::to_object(&request), None)
    }

    /// Makes an MCP request. `elicit` answers any question that is put to the user meanwhile.
    pub fn request<T: DeserializeOwned>(
        &mut self,
        method: Method,
        params: Value,
        elicit: Elicitor<'_>,
    ) -> Result<T, IpcError> {
        self.exchange(
            object! { "method": method.as_str(), "params": params },
            elicit,
        )
    }

    fn exchange<T: DeserializeOwned>(
        &mut self,
        mut request: Json,
        elicit: Elicitor<'_>,
    ) -> Result<T, IpcError> {
        self.last_id += 1;
        request.insert("jsonrpc".into(), "2.0".into());
        request.insert("id".into(), self.last_id.into());
        self.send(&request)?;
        loop {
            let mut message = self.receive()?;
            if let Some(error) = message.take("error") {
                return Err(IpcError::Refused(serde_json::from_value(error)?));
            }
            let Some(method) = &message.string("method") else {
                return Ok(serde_json::from_str(
                    &message.raw("result").unwrap_or("null".into()),
                )?);
            };
            if let Some(id) = message.take("id") {
                let id: RequestId = serde_json::from_value(id)?;
                let answer = match (method.parse(), elicit) {
                    (Ok(ClientMethod::Elicit), Some(elicit)) => {
                        Ok(elicit(&message.take("params").unwrap_or(json!({}))))
                    }
                    _ => Err(wire::unknown_method(method)),
                };
                self.streams
                    .writer
                    .write_all(&Encoded::reply(&id, &answer).line)?;
            }
        }
    }

    fn receive(&mut self) -> Result<Payload, IpcError> {
        let mut line = String::new();
        self.streams.reader.read_line(&mut line)?;
        if !line.ends_with('\n') {
            return Err(IpcError::Closed);
        }
        Ok(serde_json::from_str(&line)?)
    }

    fn send(&mut self, message: &impl Serialize) -> Result<(), IpcError> {
        let line = serde_json::to_string(message)? + "\n";
        Ok(self.streams.writer.write_all(line.as_bytes())?)
    }
}
