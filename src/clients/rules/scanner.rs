//! Reads a client's rule files, and collects the rules that its module finds in them.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::values::{items, strings, values};
use crate::base::files;
use crate::clients::rules::locations::Locations;
use crate::clients::rules::rule::{Effect, Rule, Subject};
use crate::config::edit::Draft;

/// A JSON, TOML or YAML file that may hold rules.
pub struct RuleFile {
    pub path: PathBuf,
    pub root: Value,
}

pub struct Scanner<'a> {
    locations: &'a Locations,
    pub rules: Vec<Rule>,
}

fn parse(path: &Path) -> Option<Value> {
    if path.extension().is_some_and(|it| it == "yaml") {
        return yaml_serde::from_str(&files::read_text(path).ok()?).ok();
    }
    Some(Draft::open(path).ok()?.into_document().into_root().into())
}

impl<'a> Scanner<'a> {
    pub fn new(locations: &'a Locations) -> Self {
        Self {
            locations,
            rules: Vec::new(),
        }
    }

    /// Returns the project folders that it reads for.
    pub fn folders(&self) -> &[PathBuf] {
        &self.locations.folders
    }

    /// Parses the files for these patterns. One that cannot be read counts as a rule about any
    /// tool.
    pub fn read(&mut self, patterns: &[&str]) -> Vec<RuleFile> {
        let mut read = Vec::new();
        for path in self.locations.find(patterns) {
            match parse(&path) {
                Some(root) => read.push(RuleFile { path, root }),
                None => self.add_unreadable(&path),
            }
        }
        read
    }

    /// Parses the JSON in an environment variable, as if it were a file.
    pub fn read_variable(&mut self, name: &str) -> Option<RuleFile> {
        let text = self.locations.variable(name)?;
        let path = PathBuf::from(format!("${name}"));
        let root = serde_json::from_str(text).ok();
        if root.is_none() {
            self.add_unreadable(&path);
        }
        Some(RuleFile { path, root: root? })
    }

    /// Parses those of the files for these patterns that can be read, and collects nothing.
    pub fn peek(&self, patterns: &[&str]) -> Vec<Value> {
        self.locations
            .find(patterns)
            .iter()
            .filter_map(|path| parse(path))
            .collect()
    }

    fn read_texts(&mut self, patterns: &[&str]) -> Vec<(PathBuf, String)> {
        let mut texts = Vec::new();
        for path in self.locations.find(patterns) {
            match files::read_text(&path) {
                Ok(text) => texts.push((path, text)),
                Err(_) => self.add_unreadable(&path),
            }
        }
        texts
    }

    pub fn add(&mut self, file: &Path, text: &str, effect: Effect, subject: Subject) {
        let rule = Rule {
            file: file.to_owned(),
            text: text.to_owned(),
            effect,
            subject,
        };
        if !self.rules.contains(&rule) {
            self.rules.push(rule);
        }
    }

    pub fn add_unreadable(&mut self, file: &Path) {
        self.add(
            file,
            "text that cannot be read",
            Effect::Restricts,
            Subject::AnyTool,
        );
    }

    /// Adds a rule for each glob over full tool names.
    pub fn add_tools(&mut self, file: &RuleFile, effect: Effect, patterns: &Value) {
        for pattern in strings(patterns) {
            self.add(
                &file.path,
                pattern,
                effect,
                Subject::Tools(pattern.to_owned()),
            );
        }
    }

    /// Adds the `deny`, `ask` and `allow` lists under `permissions`.
    pub fn add_permissions(&mut self, file: &RuleFile) {
        let permissions = &file.root["permissions"];
        self.add_tools(file, Effect::Restricts, &permissions["deny"]);
        self.add_tools(file, Effect::Restricts, &permissions["ask"]);
        self.add_tools(file, Effect::Approves, &permissions["allow"]);
    }

    /// Like [`Scanner::add_tools`], for a client that also matches a tool by its bare name.
    pub fn add_tools_or_bare_names(
        &mut self,
        file: &RuleFile,
        effect: Effect,
        patterns: &Value,
        own_tools: &[&str],
    ) {
        for pattern in strings(patterns) {
            if let Some(subject) = subject_of_name(pattern, own_tools) {
                self.add(&file.path, pattern, effect, subject);
            }
        }
    }

    /// Adds a rule for each glob over server names.
    pub fn add_servers(&mut self, file: &RuleFile, effect: Effect, patterns: &Value) {
        for pattern in strings(patterns) {
            self.add(
                &file.path,
                pattern,
                effect,
                Subject::Server(pattern.to_owned()),
            );
        }
    }

    /// Adds a rule for each entry that starts nothing itself, and so changes another file's.
    pub fn add_partial_entries(&mut self, file: &RuleFile, map: &Value) {
        for (name, entry) in map.as_object().into_iter().flatten() {
            let has_launch = ["command", "url", "httpUrl"]
                .iter()
                .any(|key| entry.get(key).is_some());
            if entry.is_object() && !has_launch {
                self.add(
                    &file.path,
                    name,
                    Effect::Restricts,
                    Subject::Server(name.clone()),
                );
            }
        }
    }

    /// Adds a rule for every key and string within a value whose form is not known.
    pub fn add_mentions(&mut self, file: &RuleFile, effect: Effect, value: &Value) {
        for word in strings(value) {
            self.add_mention(&file.path, effect, word);
        }
        for inner in values(value).chain(items(value)) {
            self.add_mentions(file, effect, inner);
        }
    }

    fn add_mention(&mut self, file: &Path, effect: Effect, word: &str) {
        self.add(file, word, effect, Subject::Tools(word.to_owned()));
        if !word.contains('*') {
            self.add(file, word, effect, Subject::Server(word.to_owned()));
        }
    }

    /// Adds the hooks that run around a tool's call: `{ EVENT: [{ "matcher": REGEX }] }`.
    ///
    /// `own_tools` is empty for a client that never matches a server's tool by its bare name.
    pub fn add_hooks(&mut self, file: &RuleFile, hooks: &Value, own_tools: &[&str]) {
        for (event, groups) in hooks.as_object().into_iter().flatten() {
            for group in items(groups) {
                self.add_hook(file, event, &group["matcher"], own_tools);
            }
        }
    }

    /// Adds one hook, if its event is about a tool's call.
    pub fn add_hook(&mut self, file: &RuleFile, event: &str, matcher: &Value, own_tools: &[&str]) {
        let is_about = |word: &str| event.to_lowercase().contains(word);
        if !["tool", "permission", "elicitation"]
            .into_iter()
            .any(is_about)
        {
            return;
        }
        let matcher = matcher.as_str().unwrap_or_default();
        let text = format!("{event} {matcher}");
        for subject in subjects_of_matcher(matcher, own_tools) {
            self.add(&file.path, text.trim(), Effect::Restricts, subject);
        }
        if is_about("elicitation") {
            let server = Subject::Server(matcher.into());
            self.add(&file.path, &text, Effect::Restricts, server);
        }
    }

    /// Adds a rule about every call for each of these events that has a hook.
    pub fn add_hooks_on_every_call(&mut self, file: &RuleFile, events: &[&str]) {
        for event in events {
            if file.root["hooks"].get(event).is_some() {
                self.add(&file.path, event, Effect::Restricts, Subject::EveryCall);
            }
        }
    }

    /// Adds each word in the front matter of agents' and prompts' Markdown files, where they list
    /// their tools. Names and descriptions are passed over.
    pub fn add_front_matter(&mut self, patterns: &[&str]) {
        for (path, text) in self.read_texts(patterns) {
            let mut lines = text.trim_start().lines();
            if lines.next().map(str::trim) != Some("---") {
                continue;
            }
            let mut is_about_tools = false;
            for line in lines.take_while(|line| line.trim() != "---") {
                if !line.starts_with([' ', '\t', '-']) {
                    let key = line.split(':').next().unwrap_or_default().to_lowercase();
                    is_about_tools = ["tool", "permission", "mcp", "hook"]
                        .iter()
                        .any(|word| key.contains(word));
                }
                if is_about_tools {
                    for word in words_of(line) {
                        self.add_mention(&path, Effect::Restricts, word);
                    }
                }
            }
        }
    }

    /// Adds each hook or plugin whose code has one of `marks`, as a rule about every call. A word
    /// in it may also name a server's tool.
    pub fn add_programs(&mut self, patterns: &[&str], marks: &[&str]) {
        for (path, text) in self.read_texts(patterns) {
            if !marks.iter().any(|mark| text.contains(mark)) {
                continue;
            }
            self.add(&path, "a hook", Effect::Restricts, Subject::EveryCall);
            let quoted = text.split(['"', '\'', '`']).skip(1).step_by(2);
            for word in quoted.filter(|word| word.contains('_') && !word.contains([' ', '*'])) {
                self.add(
                    &path,
                    word,
                    Effect::Restricts,
                    Subject::Tools(word.to_owned()),
                );
            }
        }
    }
}

/// Splits a line of YAML into its words, leaving out what stands in parentheses.
fn words_of(line: &str) -> impl Iterator<Item = &str> {
    let outside = line.split(['(', ')']).step_by(2);
    let words =
        outside.flat_map(|part| part.split([' ', '\t', ',', '[', ']', '{', '}', '"', '\'', '|']));
    words
        .map(|word| word.trim_end_matches(':'))
        .filter(|word| word.len() > 1 || word.chars().any(|c| c == '*' || c.is_alphanumeric()))
}

/// Says what a tool's name in a rule stands for. `None` for one of the client's own tools.
fn subject_of_name(pattern: &str, own_tools: &[&str]) -> Option<Subject> {
    let name = pattern.split('(').next().unwrap_or_default().to_lowercase();
    if own_tools.contains(&name.as_str()) {
        return None;
    }
    let is_full_name = name.starts_with("mcp_") || name.contains("__") || name == "*";
    if own_tools.is_empty() || is_full_name {
        Some(Subject::Tools(pattern.to_owned()))
    } else {
        Some(Subject::AnyTool)
    }
}

/// Says what a hook's regular expression may match, by reading each alternative as a glob.
fn subjects_of_matcher(matcher: &str, own_tools: &[&str]) -> Vec<Subject> {
    if ["", "*", ".*", ".+"].contains(&matcher.trim()) {
        return vec![Subject::EveryCall];
    }
    let is_list_of_names = matcher
        .chars()
        .all(|c| c.is_alphanumeric() || "_-|, ".contains(c));
    let mut subjects = Vec::new();
    for (alternative, is_anchored) in alternatives(matcher.trim()) {
        let glob = glob_covering(alternative);
        // A client's own tools start with a capital, or are in `own_tools`.
        let may_be_inside_a_name = !is_list_of_names
            && !is_anchored
            && own_tools.is_empty()
            && glob.starts_with(|c: char| c.is_lowercase() || c == '_')
            && !glob.starts_with("mcp");
        if may_be_inside_a_name {
            subjects.push(Subject::AnyTool);
        } else {
            subjects.extend(subject_of_name(&glob, own_tools));
        }
    }
    subjects
}

/// Splits a regular expression into its alternatives, and says of each whether `^` anchors it.
fn alternatives(regex: &str) -> Vec<(&str, bool)> {
    let bare = regex.trim_start_matches('^').trim_end_matches('$');
    let group = bare.strip_prefix('(').and_then(|it| it.strip_suffix(')'));
    let group = group.filter(|inner| !inner.contains(['(', ')', '?']));
    let is_group_anchored = group.is_some() && regex.starts_with('^');
    let mut alternatives = Vec::new();
    for alternative in top_level_alternatives(group.unwrap_or(regex)).map(str::trim) {
        let is_anchored = is_group_anchored || alternative.starts_with('^');
        let bare = alternative.trim_start_matches('^').trim_end_matches('$');
        alternatives.push((bare, is_anchored));
    }
    alternatives
}

/// Returns a glob that starts as a regular expression does. Only what precedes a group is certain.
fn glob_covering(regex: &str) -> String {
    let glob = regex.replace(".*", "*").replace(".+", "*");
    let Some(mut end) = glob.find(['(', '[', '\\', '.', '+', '{', '?']) else {
        return glob;
    };
    if glob[end..].starts_with(['?', '{']) {
        end = glob.floor_char_boundary(end.saturating_sub(1));
    }
    // The rest is marked as more than a wildcard, so that it is not taken for a catch-all.
    format!("{}*x", &glob[..end])
}

fn top_level_alternatives(regex: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    regex.split(move |c| {
        match c {
            '(' => depth += 1,
            ')' => depth -= 1,
            _ => {}
        }
        c == '|' && depth == 0
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hook_may_name(matcher: &str, own_tools: &[&str], server: &str) -> bool {
        let rule = |subject| Rule {
            file: PathBuf::new(),
            text: String::new(),
            effect: Effect::Restricts,
            subject,
        };
        subjects_of_matcher(matcher, own_tools)
            .into_iter()
            .any(|it| rule(it).may_name(server))
    }

    #[test]
    fn a_matcher_that_can_reach_a_servers_tool_names_it() {
        for matcher in [
            "",
            "Bash|mcp__git__.*",
            "^mcp__(git|jira)__push$",
            "mcp__.*__push",
            "mcp__gits?__push",
            "(?i)MCP__GIT",
            ".*push",
            "push.*",
            "Bash|__push$",
        ] {
            assert!(hook_may_name(matcher, &[], "git"), "{matcher}");
        }
    }

    #[test]
    fn a_matcher_for_other_tools_does_not() {
        for matcher in ["Edit|Write", "^(Bash|Read)$", "mcp__jira__.*", "Notebook.*"] {
            assert!(!hook_may_name(matcher, &[], "git"), "{matcher}");
        }
    }

    #[test]
    fn a_bare_name_may_be_any_servers_unless_it_is_the_clients_own() {
        assert!(hook_may_name("push", &["write_file"], "git"));
        assert!(!hook_may_name("write_file", &["write_file"], "git"));
    }
}
