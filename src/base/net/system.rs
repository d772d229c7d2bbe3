//! The system's proxy settings, as the variables that would say the same.
//!
//! reqwest's own reader ignores the bypass list of macOS, and speaks TLS to a proxy that Windows
//! names as `https=host:port`.

use crate::base::Env;

/// In a list of exceptions, it stands for every host name without a dot.
pub const PLAIN_NAMES: &str = "<local>";

#[cfg(target_os = "macos")]
pub fn proxy_variables() -> Env {
    let Ok(Some(settings)) = proxy_cfg::get_proxy_config() else {
        return Env::new();
    };
    let proxies = settings.proxies.iter();
    let exceptions = settings.whitelist.iter().map(String::as_str);
    variables(
        proxies.map(|(scheme, address)| (scheme.as_str(), address.as_str())),
        exceptions.chain(settings.exclude_simple.then_some(PLAIN_NAMES)),
    )
}

#[cfg(windows)]
pub fn proxy_variables() -> Env {
    const SETTINGS: &str = r"Software\Microsoft\Windows\CurrentVersion\Internet Settings";
    match windows_registry::CURRENT_USER.open(SETTINGS) {
        Ok(key) if key.get_u32("ProxyEnable").is_ok_and(|it| it != 0) => {
            let text = |name| key.get_string(name).unwrap_or_default();
            from_windows(&text("ProxyServer"), &text("ProxyOverride"))
        }
        _ => Env::new(),
    }
}

#[cfg(not(any(windows, target_os = "macos")))]
pub fn proxy_variables() -> Env {
    Env::new()
}

/// Reads `host:port` or `http=host:port;https=host:port`, and the exceptions to it.
#[cfg(any(windows, test))]
fn from_windows(servers: &str, exceptions: &str) -> Env {
    let servers = servers.split([';', ' ']).filter(|it| !it.is_empty());
    let proxies = servers.map(|it| it.split_once('=').unwrap_or(("all", it)));
    variables(proxies, exceptions.split(';'))
}

/// Each proxy comes with the scheme of the URLs that it serves, or with `socks`.
#[cfg(any(windows, target_os = "macos", test))]
fn variables<'a>(
    proxies: impl Iterator<Item = (&'a str, &'a str)>,
    exceptions: impl Iterator<Item = &'a str>,
) -> Env {
    let mut env = Env::from_iter(proxies.map(|(scheme, address)| match scheme {
        "socks" => ("ALL_PROXY".to_owned(), format!("socks5h://{address}")),
        _ => (
            format!("{}_PROXY", scheme.to_uppercase()),
            address.to_owned(),
        ),
    }));
    env.insert("NO_PROXY".to_owned(), Vec::from_iter(exceptions).join(","));
    env
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_names_a_proxy_by_the_scheme_that_it_serves() {
        let env = from_windows("https=127.0.0.1:7890;socks=127.0.0.1:7891", "10.*;<local>");
        assert_eq!(env["HTTPS_PROXY"], "127.0.0.1:7890");
        assert_eq!(env["ALL_PROXY"], "socks5h://127.0.0.1:7891");
        assert_eq!(env["NO_PROXY"], "10.*,<local>");
        assert_eq!(from_windows("proxy:80", "")["ALL_PROXY"], "proxy:80");
    }
}
