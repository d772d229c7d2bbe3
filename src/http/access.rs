//! Who may use the HTTP port: the allowed hosts, the bearer token, and browsers' cookies.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use tokio::time::Instant;
use url::Url;

use super::error::WebError;
use crate::base::files::{self, FileError};
use crate::base::home::Home;
use crate::base::{blocking, digest, net, unguessable};
use crate::config::{Config, HttpSettings, HttpToken};
use crate::secrets::{Secret, conceal};
use crate::session::Sessions;

const CODE_LIFE: Duration = Duration::from_secs(5 * 60);
const COOKIE_LIFE: Duration = Duration::from_secs(30 * 86_400);
/// Of codes, and of cookies. Issuing one more drops the oldest.
const KEPT_TOKENS: usize = 64;

#[derive(Default, PartialEq)]
pub enum Access {
    /// HTTP has been switched off, although a connection may still be open.
    #[default]
    Closed,
    Open,
    Token(Secret),
}

/// What the config says about access, with its token resolved.
#[derive(Default)]
pub struct AccessRules {
    pub access: Access,
    /// Allowed besides loopback, each with or without a port.
    hosts: Vec<String>,
}

/// Compares two secrets so that neither their content nor their length shows in the time taken.
pub fn is_same_secret(given: &str, secret: &str) -> bool {
    digest(given)
        .as_bytes()
        .ct_eq(digest(secret).as_bytes())
        .into()
}

/// Reads the home's token, making one first if there is none. Blocks.
fn generated_token(home: &Home) -> Result<String, FileError> {
    let _lock = files::lock(&home.root().join("run/http-token.lock"))?;
    let path = home.root().join("http-token");
    if let Some(token) = files::read_optional(&path)?
        && !token.trim().is_empty()
    {
        return Ok(token);
    }
    let token = unguessable();
    files::write_durably(&path, token.as_bytes())?;
    Ok(token)
}

/// Refuses to listen beyond loopback without a token.
pub fn check_exposure(settings: &HttpSettings, address: SocketAddr) -> Result<(), WebError> {
    let is_open = matches!(settings.token, Some(HttpToken::Required(false)));
    if is_open && !address.ip().is_loopback() {
        return Err(WebError::Unguarded(address));
    }
    Ok(())
}

impl AccessRules {
    /// Works out the rules for listening on `address`.
    pub async fn resolve(
        home: &Home,
        sessions: &Sessions,
        config: &Config,
        address: SocketAddr,
    ) -> Result<Self, WebError> {
        let settings = &config.settings.http;
        check_exposure(settings, address)?;
        let token = match &settings.token {
            Some(HttpToken::Required(false)) => None,
            Some(HttpToken::Given(template)) => Some(
                sessions
                    .around
                    .login_shell
                    .expand(template, config.folder(), &sessions.own().sources())
                    .await?,
            ),
            Some(HttpToken::Required(true)) | None => {
                let home = home.clone();
                Some(blocking(move || generated_token(&home)).await?)
            }
        };
        let access = match token.as_deref().map(str::trim) {
            None => Access::Open,
            Some("") => return Err(WebError::EmptyToken),
            Some(token) => {
                conceal(token);
                Access::Token(Secret::new(token.to_owned()))
            }
        };
        let from_environment = std::env::var("ALLOWED_MCP_HOSTS").unwrap_or_default();
        let hosts = settings
            .allowed_hosts
            .iter()
            .map(String::as_str)
            .chain(from_environment.split(','));
        Ok(Self {
            access,
            hosts: hosts.map(bare_host).collect(),
        })
    }

    /// Whether an origin, such as `http://localhost:8000`, is loopback or an allowed host.
    pub fn allows_origin(&self, origin: &str) -> bool {
        let Ok(url) = Url::parse(origin) else {
            return false;
        };
        if !url.username().is_empty() || url.path() != "/" {
            return false;
        }
        let host = url.host_str().unwrap_or_default();
        let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
        net::is_loopback(&url) || self.hosts.iter().any(|it| it == host || *it == with_port)
    }
}

/// Strips the scheme and the final slash that users may write around a host.
fn bare_host(host: &str) -> String {
    let without_scheme = host.trim().rsplit("://").next().unwrap_or_default();
    without_scheme.trim_end_matches('/').to_lowercase()
}

/// The one-time codes of dashboard links, and the cookies that they are exchanged for.
pub struct BrowserTokens {
    codes: Mutex<ExpiringTokens>,
    cookies: Mutex<ExpiringTokens>,
    /// Keeps a cookie's key from being worked out from the cookie.
    salt: String,
}

impl Default for BrowserTokens {
    fn default() -> Self {
        Self {
            codes: Mutex::default(),
            cookies: Mutex::default(),
            salt: unguessable(),
        }
    }
}

/// Tokens with the end of their life, newest first.
#[derive(Default)]
struct ExpiringTokens(VecDeque<(String, Instant)>);

impl ExpiringTokens {
    fn issue(&mut self, life: Duration) -> String {
        let token = unguessable();
        self.0.truncate(KEPT_TOKENS - 1);
        self.0.push_front((token.clone(), Instant::now() + life));
        token
    }

    fn position(&self, given: &str) -> Option<usize> {
        self.0
            .iter()
            .position(|(token, until)| is_same_secret(given, token) && Instant::now() < *until)
    }
}

impl BrowserTokens {
    pub fn new_code(&self) -> String {
        self.codes.lock().issue(CODE_LIFE)
    }

    /// Uses a code up, and returns a cookie's value for it.
    pub fn exchange(&self, code: &str) -> Option<String> {
        let mut codes = self.codes.lock();
        let position = codes.position(code)?;
        codes.0.remove(position);
        Some(self.cookies.lock().issue(COOKIE_LIFE))
    }

    pub fn is_valid_cookie(&self, value: &str) -> bool {
        self.cookies.lock().position(value).is_some()
    }

    /// Returns the key that the page must send beside a cookie in order to act.
    ///
    /// A browser sends a cookie to every port of its host, so any local web server can learn it.
    /// The page keeps the key in its own storage, which no other port can read.
    pub fn key_for(&self, cookie: &str) -> String {
        digest(format!("{cookie}{}", self.salt))
    }

    pub fn revoke_cookies(&self) {
        self.cookies.lock().0.clear();
    }
}
