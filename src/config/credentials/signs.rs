//! The signs by which a value is a credential: its name, its position in a URL, or its looks.

use std::path::Path;
use std::sync::LazyLock;

use heck::ToSnakeCase;
use regex::Regex;
use url::Url;

/// A name that has one of these as a word names a credential.
const WORDS: [&str; 11] = [
    "key",
    "keys",
    "pass",
    "pwd",
    "pw",
    "pat",
    "jwt",
    "auth",
    "sig",
    "signature",
    "creds",
];
/// So does one with a word that ends in one of these, such as `PGPASSWORD`.
const ENDINGS: [&str; 17] = [
    "token",
    "secret",
    "secrets",
    "password",
    "passwd",
    "passphrase",
    "passcode",
    "credential",
    "credentials",
    "cookie",
    "authorization",
    "bearer",
    "apikey",
    "accesskey",
    "secretkey",
    "privatekey",
    "appkey",
];
/// A name that ends in one of these words says something about a credential, and holds none.
const DESCRIPTIONS: [&str; 22] = [
    "url", "uri", "endpoint", "host", "domain", "file", "path", "dir", "sock", "mode", "type",
    "method", "provider", "scheme", "scope", "scopes", "name", "user", "username", "limit",
    "region", "enabled",
];

/// Whether the name of a variable, header, flag or parameter says that it holds a credential.
pub fn names_a_credential(name: &str) -> bool {
    let name = name.to_snake_case();
    let words = Vec::from_iter(
        name.split('_')
            .map(|it| it.trim_end_matches(char::is_numeric)),
    );
    let is_credential =
        |word: &&str| WORDS.contains(word) || ENDINGS.iter().any(|it| word.ends_with(it));
    words.iter().any(is_credential) && words.last().is_some_and(|it| !DESCRIPTIONS.contains(it))
}

/// Whether a character can be part of a generated key.
pub fn is_key_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_=+/.".contains(c)
}

/// Whether `value` looks like a key that a machine made, and not like a name such as
/// `claude-3-5-sonnet-20241022`: it is long, and letters, capitals and digits alternate in it.
pub fn looks_generated(value: &str) -> bool {
    if value.len() < 16 || !value.chars().all(is_key_character) || is_path(value) {
        return false;
    }
    let kind = |byte: u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let mut changes = 0;
    for run in value.as_bytes().split(|byte| !byte.is_ascii_alphanumeric()) {
        let is_mixed =
            run.iter().any(u8::is_ascii_digit) && run.iter().any(u8::is_ascii_alphabetic);
        if is_mixed && run.len() >= 16 {
            return true;
        }
        // A capital that starts a word is no sign of chance.
        let is_change = |pair: &&[u8]| {
            kind(pair[0]) != kind(pair[1])
                && !(pair[0].is_ascii_uppercase() && pair[1].is_ascii_lowercase())
        };
        changes += run.windows(2).filter(is_change).count();
    }
    changes * 4 >= value.len() || uuid::Uuid::try_parse(value).is_ok()
}

/// Whether a segment of a URL's path is a key, although it is too short to tell by chance alone.
fn is_short_key(segment: &str) -> bool {
    let is_digit = |byte: &u8| byte.is_ascii_digit();
    let changes = segment
        .as_bytes()
        .windows(2)
        .filter(|pair| is_digit(&pair[0]) != is_digit(&pair[1]));
    segment.len() >= 10
        && segment.bytes().all(|it| it.is_ascii_alphanumeric())
        && changes.count() >= 3
}

/// Whether `value` is a path. Base64 can start with `/`, so an absolute one must partly exist.
pub fn is_path(value: &str) -> bool {
    if value.starts_with("./") || value.starts_with("~/") {
        return true;
    }
    let path = Path::new(value);
    let exists_below_root = |folder: &Path| folder.parent().is_some() && folder.exists();
    path.is_absolute() && path.ancestors().any(exists_below_root)
}

/// Returns the values in `text` that follow a credential's name or `Bearer`, as in a connection
/// string, a header, a flag or JSON.
pub fn named_values(text: &str) -> Vec<&str> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r#"(?i-u)\b(?:bearer +|([\w-]+)["']? *[=:] *["']?(?:(?:bearer|basic|token) +)?)"#,
        )
        .expect("a fixed pattern")
    });
    let mut values = Vec::new();
    for found in NAME.captures_iter(text) {
        if found
            .get(1)
            .is_none_or(|name| names_a_credential(name.as_str()))
        {
            let rest = &text[found.get_match().end()..];
            if is_of_a_tools_signature(rest) {
                continue;
            }
            let ends_it = |c: char| c.is_whitespace() || "\"';&,{[".contains(c);
            values.extend(rest.split(ends_it).next());
        }
    }
    values
}

/// Whether what follows a name is a tool's id or a parameter's type, as in the router's own errors.
fn is_of_a_tools_signature(rest: &str) -> bool {
    let word = rest
        .split([' ', ',', ')', '|', '['])
        .next()
        .unwrap_or_default();
    (word.contains("::") && word.contains('(')) || ["string", "integer", "boolean"].contains(&word)
}

/// Returns the private keys in `text`, and the tokens that start as well-known services' do.
pub fn well_known_credentials(text: &str) -> impl Iterator<Item = &str> {
    static FORMAT: LazyLock<Regex> = LazyLock::new(|| {
        let key = r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]*-----|\z)";
        let token = r"(?-u)\b(?:gh[oprsu]_|github_pat_|glpat-|sk[-_]|xox[abps]-|AKIA)[\w-]{16,}";
        Regex::new(&format!("{key}|{token}")).expect("a fixed pattern")
    });
    FORMAT.find_iter(text).map(|found| found.as_str())
}

/// Returns the parts of a URL that are credentials, each as written and decoded.
pub fn url_credentials(text: &str) -> Vec<String> {
    static VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{[^}]*\}").expect("a fixed pattern"));
    // A digit can stand in any part of a URL.
    let text = VARIABLE.replace_all(text, "0");
    let mut credentials = Vec::from_iter(typed_password(&text).map(str::to_owned));
    let Ok(url) = Url::parse(&text) else {
        return credentials;
    };
    for part in private_parts(&url) {
        if !part.is_empty() {
            credentials.push(part.to_owned());
            credentials.push(decoded(part));
        }
    }
    credentials
}

/// Finds a connection string's password as it was typed, with any `@`, `#` or `/` unescaped.
fn typed_password(text: &str) -> Option<&str> {
    let (scheme, rest) = text.split_once("://")?;
    let (user, password) = rest.rsplit_once('@')?.0.split_once(':')?;
    let is_web = scheme.ends_with("http") || scheme.ends_with("https");
    (!is_web && !password.is_empty() && !user.contains('/')).then_some(password)
}

fn decoded(part: &str) -> String {
    let escaped = part
        .replace('=', "%3D")
        .replace('+', "%2B")
        .replace('&', "%26");
    url::form_urlencoded::parse(escaped.as_bytes())
        .map(|(text, _)| text)
        .collect()
}

/// Picks the user, the password, the query's values and the path's segments that are private.
fn private_parts(url: &Url) -> Vec<&str> {
    let mut parts = Vec::new();
    // Over HTTP, a user with no password is a token.
    let is_token = url.password().is_none() && url.scheme().starts_with("http");
    if is_token || looks_generated(url.username()) {
        parts.push(url.username());
    }
    parts.extend(url.password());
    for pair in url.query().unwrap_or_default().split('&') {
        if let Some((name, value)) = pair.split_once('=')
            && (names_a_credential(name) || looks_generated(&decoded(value)))
        {
            parts.push(value);
        }
    }
    parts.extend(
        url.path()
            .split('/')
            .filter(|it| looks_generated(&decoded(it)) || is_short_key(it)),
    );
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knows_the_names_of_credentials() {
        for name in [
            "GITHUB_PAT",
            "PGPASSWORD",
            "X-Api-Key",
            "--accessToken",
            "apikey",
            "TOKEN2",
            "AUTH_HEADER",
        ] {
            assert!(names_a_credential(name), "{name}");
        }
        for name in [
            "AWS_REGION",
            "GIT_AUTHOR_NAME",
            "MAX_TOKENS",
            "KEYBOARD",
            "AUTH_MODE",
            "TOKEN_URL",
            "BYPASS",
        ] {
            assert!(!names_a_credential(name), "{name}");
        }
    }

    #[test]
    fn a_name_with_digits_does_not_look_generated() {
        for value in [
            "claude-3-5-sonnet-20241022",
            "text-embedding-3-small",
            "meta-llama/Llama-3.1-8B-Instruct",
            "GetRepositoryContentsTool",
            "ap-southeast-2",
            "@scope/server-files@2026.8.31",
        ] {
            assert!(!looks_generated(value), "{value}");
        }
    }

    #[test]
    fn random_keys_look_generated() {
        let mut random = fastrand::Rng::with_seed(14);
        for _ in 0..200 {
            let mixed = String::from_iter((0..32).map(|_| random.alphanumeric()));
            let hex = format!("{:032x}", random.u128(..));
            let id = uuid::Uuid::from_u128(random.u128(..)).to_string();
            for key in [format!("sk-live-{mixed}"), hex, id] {
                assert!(looks_generated(&key), "{key}");
            }
        }
    }

    #[test]
    fn finds_values_after_the_name_of_a_credential() {
        for text in [
            "host=db password=it sslmode=require",
            "Server=db;Pwd=it;",
            "--header=Authorization: Bearer it",
            r#"{"X-Version": "2022", "X-Api-Key": "it"}"#,
            "Bearer it",
        ] {
            assert_eq!(named_values(text), ["it"], "{text}");
        }
    }

    #[test]
    fn an_option_in_a_query_is_no_credential() {
        let found = url_credentials("https://example.com/mcp?features=database&api_key=a%2Fb");
        assert_eq!(found, ["a%2Fb", "a/b"]);
    }
}
