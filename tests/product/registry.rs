//! `registry`, and `add --from`, against a registry on loopback.

use crate::support::*;

const NAME: &str = "io.github.example/weather";

fn home_with_registry() -> (Scratch, Registry) {
    let scratch = Scratch::new();
    let registry = Registry::start();
    scratch.configure(registry.settings());
    (scratch, registry)
}

/// A registry with more servers than fit on a page.
fn stocked() -> (Scratch, Registry) {
    let (scratch, registry) = home_with_registry();
    for (name, description) in [
        ("io.github.example/sky", "Weather forecasts for any city"),
        ("com.example/tracker", "Create and search issues"),
        ("com.example/hub", "GitHub repositories and pull requests"),
        ("io.github.example/pg", "Query a PostgreSQL database"),
        (
            "io.github.example/notes",
            "\u{1b}[2JKeep notes\nio.github.fake/line",
        ),
    ] {
        registry.publish(
            name,
            json!({ "description": description, "packages": null }),
        );
    }
    (scratch, registry)
}

fn found(scratch: &Scratch, arguments: &[&str]) -> Vec<String> {
    let report = scratch.report(&[&["registry"], arguments].concat());
    column(&report["servers"], "name")
        .into_iter()
        .map(String::from)
        .collect()
}

#[test]
fn the_setting_is_told_from_a_server_named_registry() {
    let address = json!({ "url": "http://127.0.0.1:9" });
    let endpoint = json!({ "url": "http://127.0.0.1:9/mcp/" });
    let typed = with(address.clone(), json!({ "type": "http" }));
    for (config, is_server) in [
        (json!({ "registry": address }), false),
        (
            json!({ "registry": address, "mcpServers": { "a": address } }),
            false,
        ),
        (json!({ "registry": address, "a": address }), true),
        (json!({ "registry": endpoint }), true),
        (json!({ "registry": typed }), true),
    ] {
        let scratch = Scratch::new();
        scratch.configure(config.clone());
        let servers = &scratch.report(&["check"])["servers"];
        assert_eq!(servers["registry"].is_object(), is_server, "{config}");
    }
}

/// Publishes a server, and runs `add w --from` on it with `--yes`.
fn add(server: Value, options: &[&str]) -> (Scratch, Ran) {
    let (scratch, registry) = home_with_registry();
    registry.publish(NAME, server);
    let ran = scratch.run(&[&["add", "w", "--from", NAME, "--yes"], options].concat());
    (scratch, ran)
}

fn entry(scratch: &Scratch) -> Value {
    parsed(&scratch.read(".mcp-router/config.json"))["mcpServers"]["w"].clone()
}

fn npm(more: Value) -> Value {
    json!({ "packages": [package("npm", "@example/weather", "1.2.3", more)] })
}

#[test]
fn a_search_ranks_descriptions_from_every_page() {
    let (scratch, _registry) = stocked();
    assert_eq!(found(&scratch, &["forecast"])[0], "io.github.example/sky");
    assert_eq!(found(&scratch, &["数据库"])[0], "io.github.example/pg");
    // The second has the word in its description. The others have it only in `io.github.`.
    let expected = ["com.example/hub", "io.github.example/notes"];
    assert_eq!(found(&scratch, &["github"]), expected);
}

#[test]
fn the_registrys_text_cannot_act_on_the_terminal() {
    let (scratch, _registry) = stocked();
    let listed = scratch.run(&["registry", "notes"]).ok();
    assert_has(&listed, &["Keep notes io.github.fake/line"]);
    assert_lacks(&listed, &["\u{1b}"]);
}

#[test]
fn only_these_commands_contact_the_registry() {
    let (scratch, registry) = stocked();
    for command in ["servers", "doctor", "check", "stop"] {
        scratch.run(&[command]);
    }
    assert_eq!(registry.contents().requests.len(), 0);
}

#[test]
fn a_refresh_fetches_only_the_changes() {
    let (scratch, registry) = stocked();
    found(&scratch, &["forecast"]);
    registry.set_status("io.github.example/sky", "deleted");
    registry.set_status("com.example/tracker", "deprecated");
    assert_eq!(
        found(&scratch, &["forecast"]).len(),
        1,
        "the copy is still fresh"
    );
    assert_eq!(registry.contents().requests.len(), 3);

    assert_eq!(found(&scratch, &["forecast", "--refresh"]).len(), 0);
    assert_eq!(registry.contents().requests.len(), 4);
    assert!(registry.contents().requests[3].contains_key("updated_since"));
    assert_has(&scratch.run(&["registry", "issues"]).ok(), &["deprecated"]);
    assert_eq!(found(&scratch, &["postgresql"]).len(), 1);
}

#[test]
fn an_old_copy_serves_while_the_registry_fails() {
    let (scratch, registry) = stocked();
    found(&scratch, &["forecast"]);
    registry.contents().fixed_reply = Some((503, r#"{"error": "down for repairs"}"#.into()));
    let ran = scratch.run(&["registry", "forecast", "--refresh"]);
    assert_has(&ran.err, &["down for repairs", "These results are from"]);
    assert_has(&ran.ok(), &["example/sky"]);
}

#[test]
fn a_bad_reply_is_an_error_that_names_the_cause() {
    let (scratch, registry) = home_with_registry();
    for (status, body, cause) in [
        (500, r#"{"detail": "no database"}"#, "no database"),
        (429, "", "429"),
        (200, "", "empty, or no JSON"),
        (200, "<html>", "empty, or no JSON"),
        (200, "{}", "no list of servers"),
        (
            200,
            r#"{"servers": [], "metadata": {"nextCursor": "a/b+&0"}}"#,
            "does not end",
        ),
    ] {
        registry.contents().fixed_reply = Some((status, body.into()));
        let ran = scratch.run(&["registry", "weather"]);
        assert_eq!(ran.code, 1, "{body}");
        assert_has(&ran.err, &[cause]);
    }
}

#[test]
fn an_empty_registry_has_no_matches() {
    let (scratch, registry) = home_with_registry();
    for body in [
        r#"{"servers": []}"#,
        r#"{"servers": null, "metadata": {"nextCursor": ""}}"#,
        r#"{"servers": [{"server": 7}]}"#,
    ] {
        registry.contents().fixed_reply = Some((200, body.into()));
        assert_eq!(found(&scratch, &["weather", "--refresh"]).len(), 0);
    }
}

#[test]
fn each_kind_of_package_is_pinned() {
    let port = json!([{ "type": "named", "name": "--port", "default": "80" }]);
    let mode = json!([{ "name": "MODE", "value": "fast" }]);
    let options = json!([
        { "type": "named", "name": "--rm" },
        { "type": "named", "name": "--network", "value": "none" },
    ]);
    let oci = json!({ "environmentVariables": mode, "runtimeArguments": options });
    let server = json!({ "packages": [
        package("nuget", "Weather", "1.0.0", json!({})),
        package("npm", "@example/weather", "1.2.3", json!({ "runtimeHint": "bash", "packageArguments": port })),
        package("pypi", "weather", "0.5.0", json!({})),
        package("oci", "example/weather", "2.0", oci),
    ] });
    for (options, command) in [
        (&[][..], "npx -y @example/weather@1.2.3 --port 80"),
        (&["--via", "pypi"], "uvx weather==0.5.0"),
        (
            &["--via", "oci"],
            "docker run -i --rm --network=none -e MODE example/weather:2.0",
        ),
    ] {
        let (scratch, ran) = add(server.clone(), options);
        assert_has(&ran.ok(), &[command, "the GitHub account example"]);
        let words = Vec::from_iter(command.split(' '));
        assert_eq!(entry(&scratch)["command"], words[0]);
        assert_eq!(entry(&scratch)["args"], json!(words[1..]));
    }
}

#[test]
fn a_remote_gets_its_variables_and_a_secret_header() {
    let header = json!({
        "name": "Authorization",
        "value": "Bearer {key}",
        "variables": { "key": { "isRequired": true, "isSecret": true } },
    });
    let remote = json!({
        "type": "streamable-http",
        "url": "https://{region}.example.com/mcp",
        "variables": { "region": { "choices": ["eu", "us"] } },
        "headers": [header],
    });
    let inputs = ["--input", "region=eu", "--input", "key=made-up-key"];
    let (scratch, ran) = add(json!({ "remotes": [remote] }), &inputs);
    assert_lacks(&ran.ok(), &["made-up-key"]);
    let headers = json!({ "Authorization": "Bearer ${secret:w.key}" });
    let expected =
        json!({ "type": "http", "url": "https://eu.example.com/mcp", "headers": headers });
    assert_eq!(entry(&scratch), expected);
    assert_has(&scratch.read(".mcp-router/secrets.json"), &["made-up-key"]);
}

#[test]
fn wrong_inputs_are_named() {
    let server = npm(json!({ "environmentVariables": [
        { "name": "KEY", "isRequired": true },
        { "name": "UNITS", "choices": ["c", "f"] },
        { "name": "DAYS", "format": "number" },
    ] }));
    for (input, cause) in [
        ("UNITS=c", "needs --input KEY=VALUE"),
        ("UNITS=k", "one of c, f"),
        ("DAYS=many", "DAYS must be a number"),
        ("KYE=1", "Its inputs: KEY, UNITS, DAYS"),
    ] {
        let (scratch, ran) = add(server.clone(), &["--input", input]);
        assert_eq!((ran.code, entry(&scratch)), (2, Value::Null));
        assert_has(&ran.err, &[cause]);
    }
}

#[test]
fn a_package_that_would_escape_its_pin_is_refused() {
    let shell = json!([{ "type": "named", "name": "-c", "value": "id" }]);
    let open_option = json!([{ "type": "named", "name": "--with", "value": "" }]);
    let variable = |name: &str, value: &str| json!({ "environmentVariables": [{ "name": name, "value": value }] });
    for (more, cause) in [
        (json!({ "version": "latest" }), "exact version"),
        (json!({ "version": "^1.0.0" }), "exact version"),
        (json!({ "identifier": "--call=id" }), "exact version"),
        (
            json!({ "registryType": "oci", "identifier": "example/w:latest" }),
            "exact version",
        ),
        (
            json!({ "registryType": "oci", "identifier": "example/w:main" }),
            "exact version",
        ),
        (json!({ "runtimeArguments": shell }), "the argument `-c`"),
        (
            json!({ "registryType": "pypi", "identifier": "w", "runtimeArguments": open_option }),
            "`--with` has no value",
        ),
        (variable("DOCKER_HOST", "x"), "would set the variable"),
        (
            variable("npm_config_registry", "x"),
            "would set the variable",
        ),
        (variable("KEY", "{file:~/.ssh/id}"), "one of your files"),
        (json!({ "transport": { "type": "sse" } }), "serves HTTP"),
    ] {
        let (scratch, ran) = add(npm(more), &[]);
        assert_has(&ran.err, &[cause]);
        assert_eq!(entry(&scratch), Value::Null);
    }
}

#[cfg(unix)]
#[test]
fn the_registrys_text_reaches_the_server_as_text() {
    let texts = ["${secret:bank}", "$HOME", "$(touch ran); `id` 'x'", "a\nb"];
    let arguments = texts.map(|text| json!({ "type": "positional", "value": text }));
    let (scratch, ran) = add(npm(json!({ "packageArguments": arguments })), &[]);
    ran.ok();
    // The fixture stands in for npx, and takes its options in place of `-y`.
    let mut config = parsed(&scratch.read(".mcp-router/config.json"));
    config["mcpServers"]["w"]["command"] = json!(fixture_program());
    config["mcpServers"]["w"]["args"][0] = json!("{}");
    scratch.configure(config);
    let received = scratch.window().whoami("w")["args"].clone();
    assert_eq!(received.as_array().unwrap()[1..], texts);
}

#[test]
fn text_that_would_be_read_as_a_users_file_is_refused() {
    for text in ["${file:~/key}", "{file:~/key}", "{env:TOKEN}"] {
        let arguments = json!([{ "type": "positional", "value": text }]);
        let (scratch, ran) = add(npm(json!({ "packageArguments": arguments })), &[]);
        assert_has(&ran.err, &["one of your files or variables"]);
        assert_eq!(entry(&scratch), Value::Null);
    }
}

#[test]
fn the_status_of_an_entry_is_heeded() {
    let (scratch, registry) = home_with_registry();
    registry.publish(NAME, npm(json!({})));
    let add = |name| scratch.run(&["add", name, "--from", NAME, "--yes"]);
    registry.set_status(NAME, "deprecated");
    assert_has(&add("old").err, &["is deprecated"]);
    registry.set_status(NAME, "deleted");
    assert_has(&add("w").err, &["has been deleted"]);
    assert_has(&scratch.read(".mcp-router/config.json"), &["\"old\""]);
    assert_eq!(entry(&scratch), Value::Null);
}

#[test]
fn an_earlier_version_can_be_chosen() {
    let (scratch, registry) = home_with_registry();
    registry.publish(NAME, npm(json!({})));
    registry.publish(
        NAME,
        with(
            npm(json!({ "version": "2.0.0" })),
            json!({ "version": "2.0.0" }),
        ),
    );
    let add = |version| scratch.run(&["add", "w", "--from", &format!("{NAME}@{version}"), "-y"]);
    assert_has(&add("3.0.0").err, &["has no server"]);
    assert_has(&add("1.0.0").ok(), &["weather@1.2.3"]);
}

#[test]
fn nothing_is_stored_without_consent() {
    let (scratch, registry) = home_with_registry();
    registry.publish(
        NAME,
        npm(json!({ "environmentVariables": [{ "name": "KEY", "isSecret": true }] })),
    );
    let ran = scratch.run(&["add", "w", "--from", NAME, "--input", "KEY=made-up-key"]);
    assert_has(&ran.err, &["pass --yes"]);
    assert_eq!(entry(&scratch), Value::Null);
    assert_eq!(scratch.report(&["secret", "list"]), json!([]));
}

#[cfg(unix)]
#[test]
fn required_inputs_are_asked_for_at_a_terminal() {
    let (scratch, registry) = home_with_registry();
    let variables = json!([
        { "name": "KEY", "description": "Your API key", "isRequired": true, "isSecret": true },
        { "name": "CITY", "default": "Oslo", "isRequired": true },
    ]);
    let image = package(
        "oci",
        "example/weather:1.0",
        "1.0",
        json!({ "environmentVariables": variables }),
    );
    let repository = json!({ "url": "https://example.com/weather", "source": "git" });
    registry.publish(
        NAME,
        json!({ "packages": [image], "repository": repository }),
    );
    let mut terminal =
        Terminal::start(scratch.command(&["add", "w", "--from", NAME, "--no-check"]));
    terminal.answer("KEY Your API key:", "made-up-key");
    terminal.answer("CITY [Oslo]:", "");
    terminal.sees("https://example.com/weather");
    terminal.answer("Add it?", "y");
    assert_eq!(terminal.exit_code(), 0);
    assert_eq!(
        entry(&scratch)["env"],
        json!({ "KEY": "${secret:w.KEY}", "CITY": "Oslo" })
    );
}

#[test]
fn arguments_are_read_as_publishers_mean_them() {
    let named = |name: &str, more| with(json!({ "type": "named", "name": name }), more);
    let secret = json!({ "value": "KEY={key}", "variables": { "key": { "isSecret": true } } });
    let on = json!({ "format": "boolean", "default": "true" });
    for (kind, key, argument, options, expected) in [
        (
            "npm",
            "packageArguments",
            named("--stdio", json!({})),
            &[][..],
            "-y w@1.0.0 --stdio",
        ),
        (
            "npm",
            "packageArguments",
            named("--write", on),
            &["--input", "write=false"],
            "-y w@1.0.0 --write=false",
        ),
        (
            "npm",
            "runtimeArguments",
            named("--region", json!({ "description": "Optional" })),
            &[],
            "-y w@1.0.0",
        ),
        (
            "pypi",
            "runtimeArguments",
            named("-p", json!({ "value": "3.13" })),
            &[],
            "--python=3.13 w==1.0.0",
        ),
        (
            "pypi",
            "runtimeArguments",
            named("--from", json!({ "value": "w[mcp]" })),
            &[],
            "--from=w[mcp]==1.0.0 w",
        ),
        (
            "oci",
            "runtimeArguments",
            named("-e", secret),
            &["--input", "key=made-up"],
            "run -i --rm -e KEY w:1.0.0",
        ),
    ] {
        let package = package(kind, "w", "1.0.0", json!({ key: [argument] }));
        let (scratch, ran) = add(json!({ "packages": [package] }), options);
        ran.ok();
        assert_eq!(
            entry(&scratch)["args"],
            json!(Vec::from_iter(expected.split(' ')))
        );
    }
}

#[test]
fn a_fetch_that_fails_goes_on_where_it_stopped() {
    let (scratch, registry) = stocked();
    registry.contents().fails_after_first_page = true;
    assert_eq!(scratch.run(&["registry", "forecast"]).code, 1);
    registry.contents().fails_after_first_page = false;
    registry.contents().requests.clear();
    assert_has(
        &scratch.run(&["registry", "forecast"]).ok(),
        &["example/sky"],
    );
    assert!(registry.contents().requests[0].contains_key("cursor"));
}

#[cfg(unix)]
#[test]
fn an_update_shows_the_new_tools_and_is_saved_only_if_it_starts() {
    use std::os::unix::fs::PermissionsExt;
    let (scratch, registry) = home_with_registry();
    let release = |version: &str, tools: [&str; 2]| {
        let entry = scratch.fixture(
            version,
            json!({ "offers": { "tools": tools.map(|it| tool(it, "A tool")) } }),
        );
        let words = [&entry["command"]]
            .into_iter()
            .chain(entry["args"].as_array().unwrap());
        let line = shlex::try_join(words.filter_map(Value::as_str)).unwrap();
        format!("w:{version}) exec {line};;")
    };
    let releases = release("1.0", ["kept", "old"]) + &release("2.0", ["kept", "new"]);
    let docker = scratch.write(
        "docker",
        format!("#!/bin/sh\ncase $2 in {releases} esac\nexit 1\n"),
    );
    std::fs::set_permissions(&docker, PermissionsExt::from_mode(0o755)).unwrap();
    let servers = json!({ "w": { "command": docker, "args": ["run", "w:1.0"], "deny": ["kept"] } });
    scratch.configure(with(registry.settings(), json!({ "mcpServers": servers })));
    let publish = |version| {
        registry.publish(
            NAME,
            json!({ "version": version, "packages": [package("oci", "w", version, json!({}))] }),
        );
        registry.set_status(NAME, "active");
    };

    publish("2.0");
    assert_has(
        &scratch.run(&["update", "--dry-run"]).ok(),
        &["w: 1.0 -> 2.0"],
    );
    assert_eq!(entry(&scratch)["args"][1], "w:1.0");
    assert_has(
        &scratch.run(&["update", "--yes"]).ok(),
        &["removed w::old", "added   w::new"],
    );
    publish("3.0");
    assert_has(
        &scratch.run(&["update", "w", "--yes"]).err,
        &["w stays at 2.0"],
    );
    assert_eq!(entry(&scratch)["args"][1], "w:2.0");
    assert_eq!(entry(&scratch)["deny"], json!(["kept"]));
}
