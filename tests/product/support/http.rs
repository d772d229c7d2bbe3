//! A caller of the router's HTTP routes.

use reqwest::header::HeaderMap;

use super::{Scratch, Value, eventually, parsed};

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    pub fn json(&self) -> Value {
        parsed(&self.text)
    }
}

/// Follows no redirect.
pub fn fetch(method: &str, url: &str, headers: &[(&str, &str)], body: String) -> Reply {
    let exchange = async {
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .redirect(reqwest::redirect::Policy::none())
            .build()
            .unwrap();
        let request = headers.iter().fold(
            client.request(method.parse().unwrap(), url),
            |request, (name, value)| request.header(*name, *value),
        );
        let response = request.body(body).send().await.unwrap();
        Reply {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            text: response.text().await.unwrap(),
        }
    };
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(exchange)
}

pub struct Http {
    pub origin: String,
    pub bearer: String,
}

impl Http {
    /// Starts the daemon, whose config must have `http.listen`.
    pub fn of(scratch: &Scratch) -> Self {
        scratch.run(&["servers"]).ok();
        let origin = || {
            scratch.report(&["status"])["http"]
                .as_str()
                .unwrap_or_default()
                .to_owned()
        };
        eventually("it listens", || origin().starts_with("http://"));
        Self {
            origin: origin(),
            bearer: format!("Bearer {}", scratch.read(".mcp-router/http-token")),
        }
    }

    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: String) -> Reply {
        let standing = [
            ("authorization", &*self.bearer),
            ("content-type", "application/json"),
        ];
        fetch(
            method,
            &format!("{}{path}", self.origin),
            &[&standing, headers].concat(),
            body,
        )
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, &[], String::new())
    }

    pub fn post(&self, path: &str, body: Value) -> Reply {
        self.send("POST", path, &[], body.to_string())
    }
}
