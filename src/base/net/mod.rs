//! The HTTP client that all outgoing requests start from.

mod system;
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
    /// Where it has no variable that names a proxy, the system's settings apply.
    pub fn client_for(&self, url: &Url) -> reqwest::Result<reqwest::ClientBuilder> {
        let builder = reqwest::Client::builder()
            .user_agent(format!("mcp-router/{}", super::VERSION))
            .connect_timeout(Duration::from_secs(20))
            .tls_backend_preconfigured(trust::tls_config(&self.0, url));
        Ok(match self.or_system().proxy_for(url)? {
            Some(proxy) => builder.proxy(proxy),
            None => builder.no_proxy(),
        })
    }

    /// Adds the system's settings, if no variable names a proxy. Blocks.
    pub fn or_system(&self) -> Self {
        let mut all = self.0.clone();
        if self.proxies().next().is_none() {
            for (name, value) in system::proxy_variables() {
                // Only the exceptions can be in both.
                all.entry(name)
                    .and_modify(|own| *own += &format!(",{value}"))
                    .or_insert(value);
            }
        }
        Self(all)
    }

    fn proxy_for(&self, url: &Url) -> reqwest::Result<Option<reqwest::Proxy>> {
        let of_scheme = format!("{}_PROXY", url.scheme().to_uppercase());
        let address = self.0.get(&of_scheme).or(self.0.get("ALL_PROXY"));
        // A proxy cannot reach this machine's loopback.
        let Some(address) = address.filter(|_| !is_loopback(url)) else {
            return Ok(None);
        };
        let list = self.0.get("NO_PROXY").map_or("", String::as_str);
        let exceptions = reqwest::NoProxy::from_string(&exceptions_for(url, &list.to_lowercase()));
        Ok(Some(reqwest::Proxy::all(address)?.no_proxy(exceptions)))
    }
}

/// Rewrites a list of exceptions, as Node, macOS or Windows takes it, for reqwest and this `url`.
fn exceptions_for(url: &Url, list: &str) -> String {
    let own = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let entries = list.split([',', ' ', '\t']).filter(|it| !it.is_empty());
    let hosts = entries.filter_map(|entry| {
        let host = match entry.rsplit_once(':') {
            Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
                (port.parse().ok() == url.port_or_known_default()).then_some(host)?
            }
            _ => entry,
        };
        let host = host
            .strip_prefix("*.")
            .filter(|domain| !domain.contains('*'))
            .unwrap_or(host)
            .trim_matches(['[', ']']);
        match host.split_once('/') {
            _ if host == system::PLAIN_NAMES => (!own.contains(['.', ':'])).then(|| own.to_owned()),
            _ if host.contains('*') => {
                let pattern = globset::Glob::new(host).ok()?.compile_matcher();
                pattern.is_match(own).then(|| own.to_owned())
            }
            // macOS writes 169.254/16.
            Some((network, bits)) if !network.contains(':') => {
                let zeros = ".0".repeat(4_usize.saturating_sub(network.split('.').count()));
                Some(format!("{network}{zeros}/{bits}"))
            }
            _ => Some(host.to_owned()),
        }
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
            "corp,a,fd00::1,fd00::2,10.0.0.0/8,mcp.corp"
        );
    }

    #[test]
    fn exceptions_may_be_written_as_the_systems_write_them() {
        let list = "169.254/16,192.168.*,*zhihu.com,<local>";
        let of = |url| exceptions_for(&Url::parse(url).unwrap(), list);
        assert_eq!(of("https://mcp.corp/"), "169.254.0.0/16");
        assert_eq!(of("http://192.168.1.7/"), "169.254.0.0/16,192.168.1.7");
        assert_eq!(of("http://www.zhihu.com/"), "169.254.0.0/16,www.zhihu.com");
        let address = Url::parse("http://10.0.0.5/").unwrap();
        assert_eq!(exceptions_for(&address, "*,*.0.*"), "10.0.0.5,10.0.0.5");
        assert_eq!(of("http://wiki/"), "169.254.0.0/16,wiki");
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
