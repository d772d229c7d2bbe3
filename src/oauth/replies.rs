//! Rewrites what real issuers answer into the strict forms that rmcp parses.

use axum::http::Response;
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::{Method, Request, StatusCode};
use serde_json::{Value, json};
use url::form_urlencoded;

use crate::base::{Json, text};
use crate::secrets::scrub;
use crate::wire::{into_object, str_field};

/// How much of an issuer's explanation is kept.
const QUOTED_REASON_CHARS: usize = 300;
/// The error codes after which the same request may yet succeed.
const PASSING_ERRORS: [&str; 3] = ["server_error", "slow_down", "temporarily_unavailable"];

type Reply = Response<Vec<u8>>;

/// What a request to an issuer is for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RequestKind {
    Discovery,
    Registration,
    /// A first token, for a code or for the client's credentials.
    Token,
    Refresh,
}

impl RequestKind {
    /// Tells the kind by the method and the body. Only a token request has a `grant_type`.
    pub fn of(request: &Request) -> Self {
        if request.method() != Method::POST {
            return Self::Discovery;
        }
        let body = request.body().and_then(reqwest::Body::as_bytes);
        let mut form = form_urlencoded::parse(body.unwrap_or_default());
        match form.find(|(name, _)| name == "grant_type") {
            Some((_, grant)) if grant == "refresh_token" => Self::Refresh,
            Some(_) => Self::Token,
            None => Self::Registration,
        }
    }

    /// Whether it goes to the token endpoint.
    pub fn asks_for_token(self) -> bool {
        matches!(self, Self::Token | Self::Refresh)
    }
}

/// The repairs that depend on the sign-in.
#[derive(Default)]
pub struct Repairs {
    /// No user signs in, so the issuer need not have an `authorization_endpoint`.
    pub needs_no_page: bool,
    pub issuer_alias: Option<IssuerAlias>,
    /// How the reply to a registration says to authenticate, which rmcp does not read.
    pub registered_method: Option<String>,
}

/// Two spellings of one issuer.
pub struct IssuerAlias {
    /// As its own metadata has it.
    pub own: String,
    /// As the server has it, and so as rmcp expects it.
    pub expected: String,
}

impl Repairs {
    /// Repairs the reply to a request of this `kind`.
    pub fn apply(&mut self, kind: RequestKind, mut reply: Reply) -> Reply {
        if kind.asks_for_token() {
            return repair_token_reply(kind, &reply);
        }
        let Ok(mut document) = serde_json::from_slice::<Json>(reply.body()) else {
            return reply;
        };
        if !reply.status().is_success() {
            return reply;
        }
        if kind == RequestKind::Registration {
            self.registered_method =
                str_field(&document, "token_endpoint_auth_method").map(str::to_owned);
            if !document.get("redirect_uris").is_some_and(Value::is_array) {
                document.insert("redirect_uris".into(), json!([]));
            }
        } else {
            self.repair_metadata(&mut document);
        }
        *reply.body_mut() = Value::Object(document).to_string().into_bytes();
        reply
    }

    fn repair_metadata(&self, metadata: &mut Json) {
        if let Some(alias) = &self.issuer_alias
            && str_field(metadata, "issuer") == Some(&alias.own)
        {
            metadata.insert("issuer".into(), alias.expected.clone().into());
        }
        if self.needs_no_page && str_field(metadata, "authorization_endpoint").is_none() {
            metadata.insert("authorization_endpoint".into(), "".into());
        }
    }
}

/// Makes the reply that stands in for a token request that got none.
pub fn no_reply(reason: &str) -> Reply {
    error_reply("no_reply", reason)
}

/// Describes the `error` and the `error_description` among an issuer's fields, in one line.
pub fn describe_error(fields: &Json) -> String {
    let code = str_field(fields, "error").unwrap_or_default();
    match str_field(fields, "error_description") {
        Some(reason) if !reason.is_empty() => quote(&format!("{code}: {reason}")),
        _ => quote(code),
    }
}

/// Gives a JSON reply that has either a token and the status 200, or an `error` and 400.
fn repair_token_reply(kind: RequestKind, reply: &Reply) -> Reply {
    let status = reply.status();
    let body = String::from_utf8_lossy(reply.body());
    let body = body.trim_start_matches('\u{feff}').trim();
    let mut fields = parse_fields(body);
    fields.retain(|_, value| !value.is_null() && value != "");
    if status.is_success() && str_field(&fields, "access_token").is_some() {
        repair_tokens(&mut fields);
        return json_reply(StatusCode::OK, fields);
    }

    let Some(code) = str_field(&fields, "error") else {
        // The body of a success is not quoted, since it may hold a token under another name.
        let reason = if status.is_success() {
            "the reply has no `access_token`"
        } else {
            body
        };
        return error_reply(&format!("HTTP {status}"), reason);
    };
    // Only after `invalid_grant` does rmcp give up on a refresh token. Issuers have other words for
    // that, and one that has forgotten the client needs a new sign-in just as much.
    let is_refusal = status.is_success()
        || matches!(
            status,
            StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN
        );
    if kind == RequestKind::Refresh && is_refusal && !PASSING_ERRORS.contains(&code) {
        return error_reply("invalid_grant", &describe_error(&fields));
    }
    let reason = str_field(&fields, "error_description").unwrap_or_default();
    error_reply(code, reason)
}

/// Reads a body as a JSON object or else as a form, whatever its content type says.
fn parse_fields(body: &str) -> Json {
    if let Ok(fields) = serde_json::from_str(body) {
        return fields;
    }
    let mut fields = Json::new();
    for (name, value) in form_urlencoded::parse(body.as_bytes()) {
        fields.insert(name.into_owned(), value.into());
    }
    fields
}

/// Gives the fields beside the access token their proper types, or removes them.
fn repair_tokens(fields: &mut Json) {
    if str_field(fields, "token_type").is_none() {
        fields.insert("token_type".into(), "Bearer".into());
    }
    if str_field(fields, "refresh_token").is_none() {
        fields.shift_remove("refresh_token");
    }
    let seconds = match fields.shift_remove("expires_in") {
        Some(Value::Number(number)) => number.as_f64(),
        Some(Value::String(number)) => number.trim().parse().ok(),
        _ => None,
    };
    if let Some(seconds) = seconds.filter(|seconds| *seconds > 0.0) {
        fields.insert("expires_in".into(), (seconds as u64).into());
    }
    match fields.shift_remove("scope") {
        Some(Value::Array(scopes)) => {
            let scopes: Vec<_> = scopes.iter().filter_map(Value::as_str).collect();
            fields.insert("scope".into(), scopes.join(" ").into());
        }
        Some(Value::String(scopes)) => {
            fields.insert("scope".into(), scopes.into());
        }
        _ => {}
    }
}

fn error_reply(code: &str, reason: &str) -> Reply {
    let mut fields = into_object(json!({ "error": quote(code) }));
    if !reason.is_empty() {
        fields.insert("error_description".into(), quote(reason).into());
    }
    json_reply(StatusCode::BAD_REQUEST, fields)
}

fn json_reply(status: StatusCode, fields: Json) -> Reply {
    let mut reply = Response::new(Value::Object(fields).to_string().into_bytes());
    *reply.status_mut() = status;
    let json = HeaderValue::from_static("application/json");
    reply.headers_mut().insert(CONTENT_TYPE, json);
    reply
}

fn quote(said: &str) -> String {
    text::one_line(&scrub(said), QUOTED_REASON_CHARS)
}

#[cfg(test)]
mod tests {
    use rmcp::transport::auth::OAuthTokenResponse;

    use super::*;

    fn repaired(kind: RequestKind, status: u16, body: &str) -> Value {
        let reply = Response::builder().status(status).body(body.into());
        let reply = Repairs::default().apply(kind, reply.unwrap());
        serde_json::from_slice(reply.body()).unwrap()
    }

    #[test]
    fn a_loose_token_reply_becomes_one_that_rmcp_parses() {
        for body in [
            r#"{"access_token":"t"}"#,
            r#"{"access_token":"t","token_type":null,"refresh_token":null,"scope":null}"#,
            r#"{"access_token":"t","expires_in":"3600","scope":["a","b"]}"#,
            r#"{"access_token":"t","expires_in":3599.5,"refresh_token":false}"#,
            r#"{"access_token":"t","expires_in":-1,"scope":{}}"#,
            r#"{"access_token":"t","expires_in":"never","error":null}"#,
            "\u{feff}{\"access_token\":\"t\"}",
            "access_token=t&scope=&token_type=bearer&expires_in=60\n",
        ] {
            let tokens = repaired(RequestKind::Token, 201, body);
            assert_eq!(tokens["access_token"], "t", "{body}");
            serde_json::from_value::<OAuthTokenResponse>(tokens).expect(body);
        }
    }

    #[test]
    fn an_empty_refresh_token_does_not_replace_the_stored_one() {
        let body = r#"{"access_token":"t","refresh_token":""}"#;
        let tokens = repaired(RequestKind::Refresh, 200, body);
        assert_eq!(tokens.get("refresh_token"), None);
    }

    #[test]
    fn a_refresh_token_is_given_up_only_after_a_refusal() {
        for (status, body, code) in [
            (200, "error=bad_refresh_token", "invalid_grant"),
            (401, r#"{"error":"invalid_client"}"#, "invalid_grant"),
            (400, r#"{"error":"slow_down"}"#, "slow_down"),
            (429, r#"{"error":"too_many"}"#, "too_many"),
            (502, "<h1>Down</h1>", "HTTP 502 Bad Gateway"),
        ] {
            assert_eq!(repaired(RequestKind::Refresh, status, body)["error"], code);
        }
    }

    #[test]
    fn a_success_without_an_access_token_is_not_quoted() {
        let error = repaired(RequestKind::Token, 200, r#"{"jwt":"private"}"#);
        assert_eq!(
            error["error_description"],
            "the reply has no `access_token`"
        );
    }

    #[test]
    fn a_registration_need_not_repeat_the_redirect_uris() {
        let client = repaired(RequestKind::Registration, 201, r#"{"client_id":"c"}"#);
        assert_eq!(client, json!({ "client_id": "c", "redirect_uris": [] }));
    }
}
