//! Signing in to a real issuer, through a real proxy, with certificates from a private CA.

use super::*;
use crate::oauth::run_login;

/// Makes `NAME.key` and `NAME.pem`.
fn make_certificate(scratch: &Scratch, name: &str, options: &str) {
    let line = format!(
        "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name} -keyout {name}.key -out {name}.pem {options}"
    );
    let mut openssl = scratch.environment("openssl");
    openssl
        .current_dir(scratch.path(""))
        .args(line.split_whitespace());
    Ran::of(&mut openssl, "").ok();
}

const NAMES: &str = "-addext subjectAltName=DNS:id.corp.test,DNS:mcp.corp.test";

/// Starts the company's servers, configures one as `a`, and returns the address of its proxy.
fn start_company(scratch: &Scratch) -> (Owned, String) {
    let mut command = node_script(scratch, "company.mjs");
    command.current_dir(scratch.path("")).stdout(Stdio::piped());
    let mut company = Owned(command.spawn().unwrap());
    let line = BufReader::new(company.0.stdout.as_mut().unwrap())
        .lines()
        .next();
    let addresses: Value = serde_json::from_str(&line.unwrap().unwrap()).unwrap();
    scratch.serve(json!({ "a": { "url": addresses["url"] } }));
    (company, addresses["proxy"].as_str().unwrap().to_owned())
}

/// Prepares the router's command in a terminal that has the proxy, and trusts one file.
fn in_company(scratch: &Scratch, proxy: &str, trusted: &str) -> Command {
    let mut command = scratch.command(&[]);
    command
        .env("HTTPS_PROXY", proxy)
        .env("NODE_EXTRA_CA_CERTS", scratch.path(trusted));
    command
}

#[test]
#[ignore = "needs oidc-provider, proxy-chain, openssl and curl"]
fn a_sign_in_outlives_its_first_token() {
    let scratch = Scratch::new();
    make_certificate(&scratch, "ca", "");
    make_certificate(
        &scratch,
        "leaf",
        &format!("-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE {NAMES}"),
    );
    let (_company, proxy) = start_company(&scratch);
    // The daemon starts from a window that does not have the CA.
    let mut outsider = Window::open(
        in_company(&scratch, &proxy, "none.pem"),
        STATEFUL,
        json!({}),
    );

    let browse = |link: &str| {
        let mut curl = scratch.environment("curl");
        curl.args([
            "--fail-with-body",
            "--silent",
            "--location",
            "--cookie",
            "",
            "--noproxy",
            "127.0.0.1",
            "--proxy",
            &proxy,
            link,
        ]);
        assert_has(
            &Ran::of(curl.arg("--cacert").arg(scratch.path("ca.pem")), "").ok(),
            &["Signed in"],
        );
    };
    run_login(in_company(&scratch, &proxy, "ca.pem"), browse).ok();
    let mut window = Window::open(in_company(&scratch, &proxy, "ca.pem"), STATEFUL, json!({}));
    for _ in 0..3 {
        assert_eq!(window.ok("a::whoami", json!({})), "user");
    }
    assert_has(&outsider.refusal("a::whoami", json!({})), &["certificate"]);
}

#[test]
#[ignore = "needs oidc-provider, proxy-chain and openssl"]
fn doctor_and_the_registry_trust_a_ca_in_any_of_its_variables() {
    let scratch = Scratch::new();
    make_certificate(&scratch, "ca", "");
    let options = format!("-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE {NAMES}");
    make_certificate(&scratch, "leaf", &options);
    scratch.write("trusted/ca.pem", scratch.read("ca.pem"));
    let (_company, proxy) = start_company(&scratch);
    let mut config = parsed(&scratch.read(".mcp-router/config.json"));
    config["registry"]["url"] = config["mcpServers"]["a"]["url"]
        .as_str()
        .unwrap()
        .trim_end_matches("/mcp")
        .into();
    scratch.configure(config);
    for (variable, path) in [
        ("UNUSED", "ca.pem"),
        ("NODE_EXTRA_CA_CERTS", "ca.pem"),
        ("SSL_CERT_FILE", "ca.pem"),
        ("SSL_CERT_DIR", "trusted"),
    ] {
        for (words, once_connected) in [
            (&["doctor"][..], "mcp-router login a"),
            (&["registry", "time"], "answered 401"),
        ] {
            let mut command = scratch.command(words);
            let ran = Ran::of(
                command
                    .env("HTTPS_PROXY", &proxy)
                    .env(variable, scratch.path(path)),
                "",
            );
            let expected = if variable == "UNUSED" {
                "certificate"
            } else {
                once_connected
            };
            assert_has(&(ran.out + &ran.err), &[expected]);
        }
    }
}

#[test]
#[ignore = "needs oidc-provider, proxy-chain and openssl"]
fn a_self_signed_certificate_is_accepted_only_if_it_is_trusted_and_has_the_name() {
    for (names, trusted, expected) in [
        (NAMES, "leaf.pem", "mcp-router login a"),
        (NAMES, "other.pem", "certificate"),
        (
            "-addext subjectAltName=DNS:other.corp.test",
            "leaf.pem",
            "certificate",
        ),
    ] {
        let scratch = Scratch::new();
        make_certificate(&scratch, "leaf", names);
        make_certificate(&scratch, "other", NAMES);
        let (_company, proxy) = start_company(&scratch);
        let mut window = Window::open(in_company(&scratch, &proxy, trusted), STATEFUL, json!({}));
        assert_has(&window.refusal("a::whoami", json!({})), &[expected]);
    }
}
