//! An MCP client, written without an SDK, that stands in for one window of an editor.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc;

use super::{Owned, PATIENCE, STATELESS, Value, eventually, json, parsed, text_of, with};

/// A client connected to a shim's stdin and stdout. It reads only while a method waits.
pub struct Window {
    pub shim: Owned,
    /// The result of `initialize` or `server/discover`.
    pub greeting: Value,
    /// The result to give to each of the router's requests, by method.
    pub answers: Value,
    /// Requests and notifications from the router.
    pub heard: Vec<Value>,
    /// The last message, as it was written.
    pub last_line: String,
    revision: String,
    capabilities: Value,
    lines: mpsc::Receiver<String>,
    /// Replies by id. One that was taken stays as `None`, so that a duplicate is noticed.
    replies: HashMap<u64, Option<Value>>,
    last_id: u64,
}

impl Window {
    /// Starts `command`, and does the handshake of `revision` with it.
    pub fn open(command: Command, revision: &str, capabilities: Value) -> Self {
        let mut window = Self::spawn(command, revision, capabilities);
        if revision == STATELESS {
            window.greeting = window.request("server/discover", json!({}));
        } else {
            let hello = json!({
                "protocolVersion": revision,
                "capabilities": window.capabilities,
                "clientInfo": { "name": "editor", "version": "1" },
            });
            window.greeting = window.request("initialize", hello);
            window.send(json!({ "method": "notifications/initialized" }));
        }
        window
    }

    /// Starts `command`, and sends nothing yet.
    pub fn spawn(mut command: Command, revision: &str, capabilities: Value) -> Self {
        let mut shim = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let output = BufReader::new(shim.stdout.take().unwrap());
        // Unbuffered, so that a test that stops reading really does.
        let (sender, lines) = mpsc::sync_channel(0);
        std::thread::spawn(move || {
            for line in output.lines().map_while(Result::ok) {
                if sender.send(line).is_err() {
                    break;
                }
            }
        });
        Self {
            shim: Owned(shim),
            greeting: Value::Null,
            answers: json!({}),
            heard: Vec::new(),
            last_line: String::new(),
            revision: revision.into(),
            capabilities,
            lines,
            replies: HashMap::new(),
            last_id: 0,
        }
    }

    /// Sends a line as it is, valid or not.
    pub fn send_line(&mut self, line: &str) {
        let stdin = self.shim.0.stdin.as_mut().unwrap();
        stdin.write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// Sends a JSON-RPC message, adding its `jsonrpc` key.
    pub fn send(&mut self, message: Value) {
        self.send_line(&with(json!({ "jsonrpc": "2.0" }), message).to_string());
    }

    /// Sends a request without waiting for the reply, and returns its id.
    pub fn start(&mut self, method: &str, mut params: Value) -> u64 {
        if self.revision == STATELESS {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = STATELESS.into();
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
                self.capabilities.clone();
        }
        self.last_id += 1;
        self.send(json!({ "id": self.last_id, "method": method, "params": params }));
        self.last_id
    }

    /// Starts `execute_tool` with a progress token, and returns the request's id.
    pub fn start_tool(&mut self, id: &str, arguments: Value) -> u64 {
        let params = json!({
            "name": "execute_tool",
            "arguments": { "id": id, "arguments": arguments },
            "_meta": { "progressToken": 1 },
        });
        self.start("tools/call", params)
    }

    /// Cancels a request.
    pub fn cancel(&mut self, id: u64) {
        self.send(json!({ "method": "notifications/cancelled", "params": { "requestId": id } }));
    }

    /// Reads one message into `replies` or `heard`. Answers a request that is in `answers`.
    #[track_caller]
    fn read_one(&mut self) {
        let line = self
            .lines
            .recv_timeout(PATIENCE)
            .expect("the router sent no message");
        let message = parsed(&line);
        self.last_line = line;
        match (message["method"].as_str(), message["id"].as_u64()) {
            (None, Some(id)) => {
                let earlier = self.replies.insert(id, Some(message));
                assert!(earlier.is_none(), "a second reply to {id}");
            }
            (Some(method), Some(id)) => {
                if let Some(answer) = self.answers.get(method) {
                    self.send(json!({ "id": id, "result": answer }));
                }
                self.heard.push(message);
            }
            (_, None) => self.heard.push(message),
        }
    }

    /// Waits for the reply to a request, and returns the whole message.
    #[track_caller]
    pub fn wait(&mut self, id: u64) -> Value {
        while !self.replies.contains_key(&id) {
            self.read_one();
        }
        self.replies.get_mut(&id).unwrap().take().unwrap()
    }

    /// Takes the first message with this method out of `heard`, waiting for one if need be. `()`
    /// matches a message that has no method.
    #[track_caller]
    pub fn hear(&mut self, method: impl Into<Value> + Copy) -> Value {
        loop {
            match self
                .heard
                .iter()
                .position(|message| message["method"] == method.into())
            {
                Some(at) => return self.heard.remove(at),
                None => self.read_one(),
            }
        }
    }

    /// Sends a request that must succeed, and returns its result. Answers `input_required` and asks
    /// again, as a stateless client does.
    #[track_caller]
    pub fn request(&mut self, method: &str, mut params: Value) -> Value {
        loop {
            let id = self.start(method, params.clone());
            let mut reply = self.wait(id);
            let Some(result) = reply.get_mut("result").map(Value::take) else {
                panic!("{method} failed: {reply}");
            };
            let Some(questions) = result["inputRequests"].as_object() else {
                return result;
            };
            self.heard.extend(questions.values().cloned());
            let mut responses = json!({});
            for (key, question) in questions {
                responses[key] = self.answers[question["method"].as_str().unwrap()].clone();
            }
            params["inputResponses"] = responses;
            params["requestState"] = result["requestState"].clone();
        }
    }

    /// Sends a request that must fail, and returns its JSON-RPC error.
    #[track_caller]
    pub fn error(&mut self, method: &str, params: Value) -> Value {
        let id = self.start(method, params);
        let reply = self.wait(id);
        reply
            .get("error")
            .unwrap_or_else(|| panic!("no error: {reply}"))
            .clone()
    }

    /// Calls a tool that `tools/list` shows, and returns its result.
    #[track_caller]
    pub fn call(&mut self, name: &str, arguments: Value) -> Value {
        self.request(
            "tools/call",
            json!({ "name": name, "arguments": arguments }),
        )
    }

    /// Calls a tool that `tools/list` shows, and returns the text of its result.
    #[track_caller]
    pub fn call_text(&mut self, name: &str, arguments: Value) -> String {
        text_of(&self.call(name, arguments))
    }

    /// Checks that the next call to a server is refused, because its state is lost.
    #[track_caller]
    pub fn is_told_of_loss(&mut self, server: &str) {
        let refusal = self.refusal(&format!("{server}::whoami"), json!({}));
        super::assert_has(&refusal, &["was not run", "state is lost"]);
    }

    /// Calls a server's tool through `execute_tool`, and returns its result.
    #[track_caller]
    pub fn execute(&mut self, id: &str, arguments: Value) -> Value {
        self.call("execute_tool", json!({ "id": id, "arguments": arguments }))
    }

    /// Executes a tool that must succeed, and returns its text.
    #[track_caller]
    pub fn ok(&mut self, id: &str, arguments: Value) -> String {
        let result = self.execute(id, arguments);
        assert_ne!(result["isError"], true, "{id} failed: {result}");
        text_of(&result)
    }

    /// Executes a tool that must fail, and returns its text.
    #[track_caller]
    pub fn refusal(&mut self, id: &str, arguments: Value) -> String {
        let result = self.execute(id, arguments);
        assert_eq!(result["isError"], true, "{id} did not fail: {result}");
        text_of(&result)
    }

    /// Asks a fixture server for its `pid`, `label`, `cwd`, `env` and `args`.
    #[track_caller]
    pub fn whoami(&mut self, server: &str) -> Value {
        parsed(&self.ok(&format!("{server}::whoami"), json!({})))
    }

    /// Returns the text of `search_tools`.
    pub fn search_text(&mut self, arguments: Value) -> String {
        text_of(&self.call("search_tools", arguments))
    }

    /// Returns the ids that a query finds, best first.
    pub fn search(&mut self, query: &str) -> Vec<String> {
        let text = self.search_text(json!({ "query": query, "limit": 50 }));
        text.lines()
            .filter_map(|line| Some(line.strip_prefix("- [")?.split_once(']')?.0.to_owned()))
            .collect()
    }

    /// Returns the text of `list_servers`.
    pub fn servers(&mut self) -> String {
        text_of(&self.call("list_servers", json!({})))
    }

    /// Waits until `list_servers` contains `part`, and returns its text.
    #[track_caller]
    pub fn until(&mut self, part: &str) -> String {
        eventually(&format!("list_servers says {part:?}"), || {
            self.servers().contains(part)
        });
        self.servers()
    }

    /// Waits until no server is starting.
    #[track_caller]
    pub fn settled(mut self) -> Self {
        eventually("all servers have started", || {
            !self.servers().contains("| starting |")
        });
        self
    }

    /// Returns the names in `tools/list`.
    pub fn tool_names(&mut self) -> Vec<String> {
        super::column(&self.request("tools/list", json!({}))["tools"], "name")
            .into_iter()
            .map(str::to_owned)
            .collect()
    }
}
