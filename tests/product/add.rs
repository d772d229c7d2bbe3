//! How `add` tries a server, and what it does about tokens.

use crate::support::*;

const CONFIG: &str = ".mcp-router/config.json";

/// Returns a home with no servers, and the block for a server `a` with more keys.
fn home_and_block(more: Value) -> (Scratch, String) {
    let scratch = Scratch::new();
    scratch.configure(json!({}));
    let block = with(scratch.fixture("a", json!({})), more).to_string();
    (scratch, block)
}

#[test]
fn a_check_shows_the_tools() {
    let (scratch, block) = home_and_block(json!({}));
    let shown = scratch.run(&["add", "a", &block, "--check"]).ok();
    assert_has(&shown, &["4 tools", "echo, lines", "Added a"]);
}

#[test]
fn a_failed_check_gives_the_remedy_and_adds_nothing() {
    let (scratch, _) = home_and_block(json!({}));
    let ran = scratch.run(&["add", "a", "--check", "--", "npxx", "server"]);
    assert_eq!(ran.code, 1);
    assert_has(&ran.out, &["`npxx` was not found", "remedy"]);
    assert_lacks(&scratch.read(CONFIG), &["npxx"]);
}

#[test]
fn a_script_starts_nothing() {
    let (scratch, block) = home_and_block(json!({}));
    scratch.run(&["add", "a", &block]).ok();
    assert_eq!(scratch.journal("a", "start").len(), 0);
}

#[test]
fn a_script_is_warned_of_a_missing_command_and_its_token_is_stored() {
    let (scratch, _) = home_and_block(json!({}));
    let ran = scratch.run(&["add", "a", "-e", "API_TOKEN=made-up-token", "--", "npxx"]);
    assert_has(&ran.err, &["`npxx` was not found"]);
    assert_lacks(&ran.err, &["made-up-token"]);
    ran.ok();
    assert_has(&scratch.read(CONFIG), &["npxx", "${secret:"]);
    assert_lacks(&scratch.read(CONFIG), &["made-up-token"]);
}

#[cfg(unix)]
mod at_a_terminal {
    use super::*;

    #[test]
    fn a_token_is_moved_out_of_the_config() {
        let env = json!({ "API_TOKEN": "made-up-token", "REGION": "eu-central-1" });
        let (scratch, block) = home_and_block(json!({ "env": env }));
        Ran::of(
            &mut scratch.command(&["secret", "set", "a.API_TOKEN"]),
            "earlier",
        )
        .ok();
        let mut terminal = Terminal::start(scratch.command(&["add", "a", &block]));
        terminal.answer("`API_TOKEN` holds a token", "");
        terminal.sees("4 tools");
        assert_eq!(terminal.exit_code(), 0);
        assert_has(
            &scratch.read(CONFIG),
            &["${secret:a.API_TOKEN-2}", "eu-central-1"],
        );
        assert_eq!(
            scratch.window().whoami("a")["env"]["API_TOKEN"],
            "made-up-token"
        );
    }

    #[test]
    fn a_failed_server_is_added_only_on_request() {
        for (answer, code, secrets) in [("", 1, json!([])), ("y", 0, json!(["a.args"]))] {
            let (scratch, _) = home_and_block(json!({}));
            let words = ["add", "a", "--", "npxx", "--token=made-up-token"];
            let mut terminal = Terminal::start(scratch.command(&words));
            terminal.answer("holds a token", "y");
            terminal.answer("Add it anyway?", answer);
            assert_eq!(terminal.exit_code(), code);
            assert_eq!(
                scratch.read(CONFIG).contains("--token=${secret:a.args}"),
                code == 0
            );
            assert_eq!(scratch.report(&["secret", "list"]), secrets);
        }
    }

    #[test]
    fn a_sign_in_is_offered() {
        let (scratch, _) = home_and_block(json!({}));
        let (_server, origin) = scratch.remote("a", json!({ "oauth": true }));
        let mut command = scratch.command(&["add", "a", "--url", &format!("{origin}/mcp")]);
        command.env("BROWSER", "true");
        let mut terminal = Terminal::start(command);
        terminal.answer("Sign in to a now?", "");
        terminal.sees("Sign in at:");
        let link = || {
            let shown = terminal.sees("Sign in at:");
            let line = shown
                .split_inclusive('\n')
                .find(|it| it.starts_with("http") && it.ends_with('\n'));
            line.map(|line| line.trim().to_owned())
        };
        eventually("the link is shown", || link().is_some());
        crate::oauth::browse(&link().unwrap());
        assert_eq!(terminal.exit_code(), 0);
        assert_eq!(scratch.window().whoami("a")["label"], "a");
    }
}
