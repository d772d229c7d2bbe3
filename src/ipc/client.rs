//! A connection to the daemon. Blocks: a shim or a command needs no runtime.

use std::io::{self, BufRead, BufReader, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{HELLO, Hello, Welcome};
use crate::base::files::FileError;
use crate::base::home::Home;
use crate::platform;
use crate::wire::{self, RpcError};

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("no daemon is running")]
    NotRunning,
    #[error("the daemon did not start: {0}")]
    NotStarted(String),
    #[error("the daemon (pid {0}) did not stop")]
    NotStopped(u32),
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

/// The two directions of a connection.
pub struct Link {
    pub reader: BufReader<platform::Reader>,
    pub writer: platform::Writer,
}

pub struct Client {
    pub link: Link,
    last_id: u64,
}

impl Client {
    /// Starts no daemon.
    pub fn connect(home: &Home, hello: &Hello) -> Result<(Self, Welcome), LinkError> {
        use io::ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, NotFound};
        let greet = || {
            let (reader, writer) = platform::connect(&home.endpoint())?;
            let mut client = Self {
                link: Link {
                    reader: BufReader::with_capacity(64 << 10, reader),
                    writer,
                },
                last_id: 0,
            };
            let welcome = client.request(HELLO, hello)?;
            Ok((client, welcome))
        };
        greet().map_err(|error| match error {
            LinkError::Io(error)
                if matches!(
                    error.kind(),
                    NotFound | ConnectionRefused | ConnectionReset | BrokenPipe
                ) =>
            {
                LinkError::NotRunning
            }
            LinkError::Closed => LinkError::NotRunning,
            other => other,
        })
    }

    pub fn request<T: DeserializeOwned>(
        &mut self,
        method: &str,
        params: impl Serialize,
    ) -> Result<T, LinkError> {
        self.converse(method, params, |_, _| None)
    }

    /// `listener` gets the method and params of what the daemon sends meanwhile, and answers those that are requests.
    pub fn converse<T: DeserializeOwned>(
        &mut self,
        method: &str,
        params: impl Serialize,
        mut listener: impl FnMut(&str, &Value) -> Option<Value>,
    ) -> Result<T, LinkError> {
        self.last_id += 1;
        self.send(
            &json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }),
        )?;
        loop {
            let mut line = String::new();
            self.link.reader.read_line(&mut line)?;
            if !line.ends_with('\n') {
                return Err(LinkError::Closed);
            }
            let mut message = wire::into_object(serde_json::from_str::<Value>(&line)?);
            if let Some(method) = wire::str_field(&message, "method") {
                match (listener(method, message.get("params").unwrap_or(&Value::Null)), message.get("id")) {
                    (Some(result), Some(id)) => self.send(&json!({ "jsonrpc": "2.0", "id": id, "result": result }))?,
                    (None, Some(id)) => {
                        self.send(&json!({ "jsonrpc": "2.0", "id": id, "error": wire::unknown_method(method) }))?
                    }
                    (_, None) => {}
                }
            } else if let Some(error) = message.remove("error") {
                return Err(LinkError::Refused(serde_json::from_value(error)?));
            } else {
                return Ok(serde_json::from_value(
                    message.remove("result").unwrap_or_default(),
                )?);
            }
        }
    }

    fn send(&mut self, message: &Value) -> io::Result<()> {
        self.link
            .writer
            .write_all(format!("{message}\n").as_bytes())
    }
}
