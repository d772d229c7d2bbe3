//! A client's rule, reduced to one question: may it name this server?
//!
//! The clients' rule languages are not translated. Where there is doubt, the answer is yes.

use std::fmt;
use std::path::PathBuf;

use globset::{Glob, GlobBuilder};

use crate::base::text;
use crate::clients::rules::identity::CommandOrUrl;

/// A rule, hook, profile or agent, or a file of those that cannot be read.
#[derive(Debug, Clone, PartialEq)]
pub struct Rule {
    pub file: PathBuf,
    /// Enough of it for the user to find it.
    pub text: String,
    pub effect: Effect,
    pub subject: Subject,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Effect {
    /// It denies, asks, watches or selects.
    Restricts,
    /// It lets tools run unasked.
    Approves,
    /// It switches a whole server off.
    SwitchesOff,
}

/// What a rule applies to.
#[derive(Debug, Clone, PartialEq)]
pub enum Subject {
    /// The servers whose name matches this glob.
    Server(String),
    /// The servers whose name matches none of these globs.
    ServersOtherThan(Vec<String>),
    /// The tools whose full name, such as `mcp__git__push` or `git_push`, matches this glob.
    Tools(String),
    /// Some tools of any server, as a bare name does.
    AnyTool,
    /// Every call, and so those of the meta-tools too.
    EveryCall,
    /// The local server with this command line.
    Command(Vec<String>),
    /// The remote servers whose URL matches this glob.
    Url(String),
    /// Every entry, by what it starts, as a list of the allowed ones does.
    EveryLaunch,
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "`{}` in {}",
            text::one_line(&self.text, 100),
            self.file.display()
        )
    }
}

impl Rule {
    /// Whether it may apply to the server that the client knows by this name.
    pub fn may_name(&self, server: &str) -> bool {
        match &self.subject {
            Subject::Server(pattern) => matches(&simplified(pattern), &simplified(server)),
            Subject::ServersOtherThan(allowed) => !allowed.iter().any(|it| matches(it, server)),
            Subject::Tools(pattern) => may_match_tools_of(&simplified(pattern), server),
            Subject::AnyTool | Subject::EveryCall => true,
            Subject::Command(_) | Subject::Url(_) | Subject::EveryLaunch => false,
        }
    }

    /// Whether it applies to this server by its command or URL, and so not to an entry that starts
    /// the router in its place.
    pub fn matches_launch(&self, launch: &CommandOrUrl) -> bool {
        match (&self.subject, launch) {
            (Subject::EveryLaunch, _) => true,
            (Subject::Command(words), _) => launch.may_be_command(words),
            (Subject::Url(pattern), CommandOrUrl::Remote(url)) => {
                url.contains("${") || matches(pattern, url) || matches(pattern, &format!("{url}/"))
            }
            _ => false,
        }
    }

    /// Whether it applies to every tool of every server, and so goes on applying to the meta-tools.
    pub fn is_catch_all(&self) -> bool {
        match &self.subject {
            Subject::EveryCall => true,
            Subject::Server(pattern) => pattern == "*",
            Subject::Tools(pattern) => {
                let pattern = simplified(pattern);
                let rest = pattern.strip_prefix("mcp").unwrap_or(&pattern);
                rest.contains('*') && rest.chars().all(|c| c == '*' || c == '_')
            }
            _ => false,
        }
    }

    /// Whether the meta-tools would let a model get around it for this server.
    pub fn is_bypassed_for(&self, server: &str) -> bool {
        // Such a list is about the client's own entries. Having the router on it admits the rest.
        if matches!(self.subject, Subject::ServersOtherThan(_)) {
            return false;
        }
        self.effect != Effect::Approves && !self.is_catch_all() && self.may_name(server)
    }
}

/// Makes the clients' spellings of a tool's name comparable: lower case, with one `_` for any run
/// of punctuation and `*` for any wildcard. `mcp__git__push` and `Mcp(git:push)` come out alike.
fn simplified(pattern: &str) -> String {
    let mut simple = String::new();
    for c in pattern.trim().to_lowercase().chars() {
        match c {
            '*' | '?' => simple.push('*'),
            c if c.is_ascii_alphanumeric() || c == '-' => simple.push(c),
            _ if simple.ends_with('_') => {}
            _ => simple.push('_'),
        }
    }
    simple
}

/// Whether a simplified glob can match the full name of some tool of a server.
fn may_match_tools_of(pattern: &str, server: &str) -> bool {
    let (head, has_wildcard) = match pattern.split_once('*') {
        Some((head, _)) => (head, true),
        None => (pattern, false),
    };
    // Codex writes `_` for `-`.
    let names = [server.to_owned(), server.replace('-', "_")];
    // The last two are GitHub Copilot CLI's `SERVER-TOOL` and Kiro's `@SERVER/TOOL`.
    let spellings = |name| {
        [
            format!("mcp_{name}_"),
            format!("{name}_"),
            format!("{name}-"),
            format!("@{name}/"),
        ]
    };
    let mut prefixes = names.iter().flat_map(spellings).map(|it| simplified(&it));
    prefixes.any(|prefix| {
        let is_marked = prefix.starts_with("mcp_") || prefix.starts_with('_');
        let names_the_server = is_marked && prefix.strip_suffix('_') == Some(head);
        head.starts_with(&prefix) || names_the_server || (has_wildcard && prefix.starts_with(head))
    })
}

/// Matches text against a glob. One that is not valid may match anything.
fn matches(pattern: &str, text: &str) -> bool {
    let glob: Result<Glob, _> = GlobBuilder::new(pattern).case_insensitive(true).build();
    glob.map_or(true, |glob| glob.compile_matcher().is_match(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_tools(pattern: &str) -> Rule {
        Rule {
            file: PathBuf::new(),
            text: String::new(),
            effect: Effect::Restricts,
            subject: Subject::Tools(pattern.into()),
        }
    }

    #[test]
    fn each_clients_spelling_names_the_server() {
        for pattern in [
            "mcp__my-git__push",
            "mcp__my-git",
            "mcp__my_git__push",
            "mcp_my-git_push",
            "my-git_*",
            "my-git/push",
            "my-git-push",
            "my-git(push)",
            "@my-git",
            "@my-git/push",
            "Mcp(my-git:push)",
            "mcp:My-Git:push",
        ] {
            assert!(on_tools(pattern).may_name("my-git"), "{pattern}");
        }
    }

    #[test]
    fn a_wildcard_may_name_the_server() {
        for pattern in [
            "*",
            "mcp__*",
            "my*",
            "m?-git_push",
            "*_push",
            "mcp__*__push",
        ] {
            assert!(on_tools(pattern).may_name("my-git"), "{pattern}");
        }
    }

    #[test]
    fn a_rule_about_something_else_does_not() {
        for pattern in [
            "Bash(git *)",
            "edit",
            "mcp__git__push",
            "mcp__my-git-2__*",
            "other_*",
        ] {
            assert!(!on_tools(pattern).may_name("my-hub"), "{pattern}");
        }
    }

    #[test]
    fn only_a_rule_for_all_tools_survives_the_meta_tools() {
        assert!(!on_tools("mcp__*").is_bypassed_for("git"));
        assert!(!on_tools("*").is_bypassed_for("git"));
        assert!(on_tools("*_push").is_bypassed_for("git"));
    }
}
