//! Keeps the end of a server's stderr, and picks from it the lines that explain a failure.

use std::collections::VecDeque;
use std::sync::LazyLock;

use regex::Regex;

/// Enough to reach the message above a long stack trace.
const KEPT_LINES: usize = 80;
const SHOWN_LINES: usize = 6;

/// The line with which Node, Python, Java, Go or Rust names an uncaught error.
static ERROR_HEADING: LazyLock<Regex> = LazyLock::new(|| {
    let named = r"[A-Za-z0-9_.$]*(Error|Exception)( \[[A-Z0-9_]+\])?: ";
    let pattern = format!(
        r"^(Uncaught |Caused by: |Exception in thread .+? )?{named}|^panic: |^thread .* panicked at"
    );
    Regex::new(&pattern).expect("a fixed pattern")
});

/// The unindented lines with which those runtimes surround a stack trace.
static DECORATION: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^(\}$|Node\.js v|Require stack:|- (/|[A-Z]:)|goroutine |note: run with)";
    Regex::new(pattern).expect("a fixed pattern")
});

struct Line {
    text: String,
    is_indented: bool,
}

#[derive(Default)]
pub struct StderrTail(VecDeque<Line>);

impl StderrTail {
    pub fn push(&mut self, text: String, is_indented: bool) {
        if self.0.len() == KEPT_LINES {
            self.0.pop_front();
        }
        self.0.push_back(Line { text, is_indented });
    }

    /// Returns the uncaught error that ended the output, without its stack trace. If there is none,
    /// returns the last lines.
    pub fn explanation(&self) -> Vec<&str> {
        let statements = self
            .0
            .iter()
            .filter(|line| !line.is_indented && !DECORATION.is_match(&line.text));
        let mut lines = last_few(statements);
        match lines.iter().rposition(|it| ERROR_HEADING.is_match(it)) {
            Some(heading) => lines.split_off(heading),
            None => last_few(self.0.iter()),
        }
    }
}

fn last_few<'a>(lines: impl DoubleEndedIterator<Item = &'a Line>) -> Vec<&'a str> {
    let mut texts = Vec::from_iter(lines.rev().take(SHOWN_LINES).map(|it| it.text.as_str()));
    texts.reverse();
    texts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn explain(stderr: &str) -> String {
        let mut tail = StderrTail::default();
        for line in stderr.lines() {
            tail.push(line.trim().to_owned(), line.starts_with([' ', '\t']));
        }
        tail.explanation().join(" / ")
    }

    #[test]
    fn nodes_message_is_found_above_its_frames() {
        let frames = "    at Module._load (node:internal/modules/cjs/loader:1038:27)\n".repeat(10);
        let stderr = format!(
            "node:internal/modules/cjs/loader:1210\n  throw err;\n  ^\n\
             Error: Cannot find module 'zod'\nRequire stack:\n- /srv/index.js\n{frames}  \
             code: 'MODULE_NOT_FOUND',\n}}\nNode.js v20.20.2"
        );
        assert_eq!(explain(&stderr), "Error: Cannot find module 'zod'");
    }

    #[test]
    fn pythons_message_is_found_below_its_frames() {
        let stderr = "Traceback (most recent call last):\n  File \"s.py\", line 1, in <module>\n    \
                      import mcp\nModuleNotFoundError: No module named 'mcp'";
        assert_eq!(
            explain(stderr),
            "ModuleNotFoundError: No module named 'mcp'"
        );
    }

    #[test]
    fn an_error_from_long_before_the_end_is_not_blamed() {
        let stderr = "Error: retrying\n1\n2\n3\n4\n5\nout of disk";
        assert_eq!(explain(stderr), "1 / 2 / 3 / 4 / 5 / out of disk");
    }

    #[test]
    fn other_indented_output_is_kept() {
        let stderr = "  × No solution found\n  ╰─▶ nosuch was not found";
        assert_eq!(
            explain(stderr),
            "× No solution found / ╰─▶ nosuch was not found"
        );
    }
}
