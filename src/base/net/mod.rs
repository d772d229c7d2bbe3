//! The HTTP client that all outgoing requests start from.

mod trust;

use std::error::Error;
use std::time::Duration;

use url::{Host, Url};

use super::{Env, current_env};

/// The variables that choose a proxy. Programs also read them in lower case.
const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];

/// The variables that say how a window reaches the network, named in upper case.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Network(Env);

impl Network {
    /// Takes each variable from the first of `environments` that has it.
    pub fn of(environments: &[&Env]) -> Self {
        let find = |name: &str| {
            let lower = name.to_lowercase();
            let mut values = environments.iter();
            let value = values.find_map(|env| env.get(name).or(env.get(&lower)))?;
            (!value.is_empty()).then(|| (name.to_owned(), value.clone()))
        };
        let names = PROXY_VARIABLES.into_iter().chain(trust::VARIABLES);
        Self(names.filter_map(find).collect())
    }

    pub fn of_this_process() -> Self {
        Self::of(&[&current_env()])
    }

    /// Returns the proxies' addresses, which may have passwords and may lack a scheme.
    pub fn proxies(&self) -> impl Iterator<Item = &str> {
        let names = PROXY_VARIABLES.into_iter().filter(|it| *it != "NO_PROXY");
        names.filter_map(|name| self.0.get(name).map(String::as_str))
    }

    /// Starts a client for requests to `url`. Blocks, to read certificates.
    ///
    /// Where neither the window nor this process has a proxy variable, the system's settings apply.
    pub fn client_for(&self, url: &Url) -> reqwest::Result<reqwest::ClientBuilder> {
        let builder = reqwest::Client::builder()
            .user_agent(format!("mcp-router/{}", super::VERSION))
            .connect_timeout(Duration::from_secs(20))
            .tls_backend_preconfigured(trust::tls_config(&self.0, url));
        // A proxy cannot reach this machine's loopback.
        if is_loopback(url) {
            return Ok(builder.no_proxy());
        }
        let of_scheme = format!("{}_PROXY", url.scheme().to_uppercase());
        if let Some(address) = self.0.get(&of_scheme).or(self.0.get("ALL_PROXY")) {
            let list = self.0.get("NO_PROXY").map_or("", String::as_str);
            let exceptions = reqwest::NoProxy::from_string(&exceptions_for(url, list));
            return Ok(builder.proxy(reqwest::Proxy::all(address)?.no_proxy(exceptions)));
        }
        let has_variables = |it: &Self| PROXY_VARIABLES.iter().any(|name| it.0.contains_key(*name));
        if has_variables(self) || has_variables(&Self::of_this_process()) {
            return Ok(builder.no_proxy());
        }
        Ok(builder)
    }
}

/// Rewrites a `NO_PROXY` list with spaces, `*.` or ports, as Node takes it, for reqwest.
fn exceptions_for(url: &Url, list: &str) -> String {
    let entries = list.split([',', ' ', '\t']).filter(|it| !it.is_empty());
    let hosts = entries.filter_map(|entry| {
        let host = match entry.rsplit_once(':') {
            Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
                (port.parse().ok() == url.port_or_known_default()).then_some(host)?
            }
            _ => entry,
        };
        Some(
            host.strip_prefix("*.")
                .unwrap_or(host)
                .trim_matches(['[', ']']),
        )
    });
    Vec::from_iter(hosts).join(",")
}

/// Whether `url` names this machine: `localhost` or a loopback address.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Whether nobody on the network can read or change what goes to `url`.
pub fn is_secure(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

/// Returns the innermost cause of an error, such as "Connection refused".
///
/// The outer ones only repeat the URL, which may hold credentials.
pub fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exceptions_may_have_stars_ports_and_spaces() {
        let url = Url::parse("https://mcp.corp/").unwrap();
        let list = "*.corp, a:443 b:80,fd00::1,[fd00::2]:443,10.0.0.0/8,*";
        assert_eq!(
            exceptions_for(&url, list),
            "corp,a,fd00::1,fd00::2,10.0.0.0/8,*"
        );
    }

    #[test]
    fn a_windows_variable_wins_even_if_it_is_empty() {
        let env = |value: &str| Env::from([("https_proxy".to_owned(), value.to_owned())]);
        let proxy_of = |window: &Env| {
            Network::of(&[window, &env("shell")])
                .proxies()
                .collect::<String>()
        };
        assert_eq!(proxy_of(&env("own")), "own");
        assert_eq!(proxy_of(&env("")), "");
        assert_eq!(proxy_of(&Env::new()), "shell");
    }
}
