//! An editor: speaks MCP to a shim, with no SDK.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc;

use super::{Owned, PATIENCE, STATELESS, Value, eventually, json, parsed, text_of, with};

pub struct Window {
    pub shim: Owned,
    pub greeting: Value,
    /// The answer to each request of the router's, by method.
    pub answers: Value,
    /// Requests and notifications from the router.
    pub heard: Vec<Value>,
    revision: String,
    capabilities: Value,
    lines: mpsc::Receiver<String>,
    replies: HashMap<u64, Option<Value>>,
    last_id: u64,
}

impl Window {
    pub fn open(mut command: Command, revision: &str, capabilities: Value) -> Self {
        let mut shim = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        // Unbuffered, so that a test that stops reading really does.
        let (output, (sender, lines)) = (
            BufReader::new(shim.stdout.take().unwrap()),
            mpsc::sync_channel(0),
        );
        std::thread::spawn(move || {
            output
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        let (answers, heard, replies) = (json!({}), Vec::new(), HashMap::new());
        let mut window = Self {
            shim: Owned(shim),
            greeting: Value::Null,
            answers,
            heard,
            revision: revision.into(),
            capabilities,
            lines,
            replies,
            last_id: 0,
        };
        if revision == STATELESS {
            window.greeting = window.request("server/discover", json!({}));
        } else {
            let hello = json!({ "protocolVersion": revision, "capabilities": window.capabilities, "clientInfo": { "name": "editor", "version": "1" } });
            window.greeting = window.request("initialize", hello);
            window.send(json!({ "method": "notifications/initialized" }));
        }
        window
    }

    pub fn send_line(&mut self, line: &str) {
        self.shim
            .0
            .stdin
            .as_mut()
            .unwrap()
            .write_all(format!("{line}\n").as_bytes())
            .unwrap();
    }

    pub fn send(&mut self, message: Value) {
        self.send_line(&with(json!({ "jsonrpc": "2.0" }), message).to_string());
    }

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

    pub fn start_tool(&mut self, id: &str, arguments: Value) -> u64 {
        self.start("tools/call", json!({ "name": "execute_tool", "arguments": { "id": id, "arguments": arguments }, "_meta": { "progressToken": 1 } }))
    }

    #[track_caller]
    fn read_one(&mut self) {
        let message = parsed(&self.lines.recv_timeout(PATIENCE).expect("a message"));
        match (message["method"].as_str(), message["id"].as_u64()) {
            (None, Some(id)) => assert!(
                self.replies.insert(id, Some(message)).is_none(),
                "a second reply to {id}"
            ),
            (method, id) => {
                if let Some(answer) = id.and(method).and_then(|method| self.answers.get(method)) {
                    self.send(json!({ "id": id, "result": answer }));
                }
                self.heard.push(message);
            }
        }
    }

    /// The whole reply.
    #[track_caller]
    pub fn wait(&mut self, id: u64) -> Value {
        while !self.replies.contains_key(&id) {
            self.read_one();
        }
        self.replies.get_mut(&id).unwrap().take().unwrap()
    }

    /// Takes the first such message that was heard, waiting for one if need be.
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

    /// Answers `input_required`, as a stateless client does.
    #[track_caller]
    pub fn request(&mut self, method: &str, mut params: Value) -> Value {
        loop {
            let id = self.start(method, params.clone());
            let mut reply = self.wait(id);
            let result = reply
                .get_mut("result")
                .map(Value::take)
                .unwrap_or_else(|| panic!("{reply}"));
            let Some(questions) = result["inputRequests"].as_object() else {
                return result;
            };
            self.heard.extend(questions.values().cloned());
            params["inputResponses"] = questions
                .iter()
                .map(|(key, it)| {
                    (
                        key.clone(),
                        self.answers[it["method"].as_str().unwrap()].clone(),
                    )
                })
                .collect();
            params["requestState"] = result["requestState"].clone();
        }
    }

    #[track_caller]
    pub fn error(&mut self, method: &str, params: Value) -> Value {
        let id = self.start(method, params);
        let reply = self.wait(id);
        reply
            .get("error")
            .unwrap_or_else(|| panic!("no error: {reply}"))
            .clone()
    }

    #[track_caller]
    pub fn call(&mut self, name: &str, arguments: Value) -> Value {
        self.request(
            "tools/call",
            json!({ "name": name, "arguments": arguments }),
        )
    }

    #[track_caller]
    pub fn execute(&mut self, id: &str, arguments: Value) -> Value {
        self.call("execute_tool", json!({ "id": id, "arguments": arguments }))
    }

    /// The text of a call that must succeed.
    #[track_caller]
    pub fn ok(&mut self, id: &str, arguments: Value) -> String {
        let result = self.execute(id, arguments);
        assert_ne!(result["isError"], true, "{result}");
        text_of(&result)
    }

    /// The text of a call that must fail.
    #[track_caller]
    pub fn refusal(&mut self, id: &str, arguments: Value) -> String {
        let result = self.execute(id, arguments);
        assert_eq!(result["isError"], true, "{result}");
        text_of(&result)
    }

    #[track_caller]
    pub fn whoami(&mut self, server: &str) -> Value {
        parsed(&self.ok(&format!("{server}::whoami"), json!({})))
    }

    pub fn search_text(&mut self, arguments: Value) -> String {
        text_of(&self.call("search_tools", arguments))
    }

    pub fn search(&mut self, query: &str) -> Vec<String> {
        let text = self.search_text(json!({ "query": query, "limit": 50 }));
        text.lines()
            .filter_map(|line| Some(line.strip_prefix("- [")?.split_once(']')?.0.to_owned()))
            .collect()
    }

    pub fn servers(&mut self) -> String {
        text_of(&self.call("list_servers", json!({})))
    }

    /// Waits until `list_servers` says this.
    #[track_caller]
    pub fn until(&mut self, part: &str) -> String {
        eventually(part, || self.servers().contains(part));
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

    pub fn tool_names(&mut self) -> Vec<String> {
        super::column(&self.request("tools/list", json!({}))["tools"], "name")
            .into_iter()
            .map(str::to_owned)
            .collect()
    }
}
