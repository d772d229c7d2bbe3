//! Counts tokens as models do, with the cl100k vocabulary.

use std::sync::LazyLock;

use tiktoken::CoreBpe;

use crate::platform;

static VOCABULARY: LazyLock<&CoreBpe> = LazyLock::new(|| {
    let vocabulary = tiktoken::get_encoding("cl100k_base").expect("compiled in");
    // Unpacking it makes a hundred thousand small buffers, and frees them.
    platform::release_free_memory();
    vocabulary
});

pub fn count(text: &str) -> usize {
    VOCABULARY.count(text)
}

/// Takes texts until their tokens would pass a limit.
pub struct Budget<'a> {
    left: usize,
    /// A token is at least a byte, so texts go uncounted, and the vocabulary unloaded, while their bytes fit.
    uncounted: Vec<&'a str>,
    uncounted_bytes: usize,
}

impl<'a> Budget<'a> {
    pub fn of(tokens: usize) -> Self {
        Self {
            left: tokens,
            uncounted: Vec::new(),
            uncounted_bytes: 0,
        }
    }

    pub fn take(&mut self, text: &'a str) -> bool {
        while self.uncounted_bytes + text.len() > self.left {
            let Some(earlier) = self.uncounted.pop() else {
                return self
                    .left
                    .checked_sub(count(text))
                    .map(|left| self.left = left)
                    .is_some();
            };
            self.uncounted_bytes -= earlier.len();
            self.left -= count(earlier);
        }
        self.uncounted_bytes += text.len();
        self.uncounted.push(text);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_takes_exactly_what_counting_everything_would() {
        assert_eq!(count("hello world"), 2);
        let texts = [
            "hello world",
            "读取本地文件的内容",
            "a",
            "list the issues of a repository",
            "x y z",
        ];
        for limit in 0..80 {
            let (mut budget, mut left) = (Budget::of(limit), limit);
            for text in texts {
                let fits = count(text) <= left;
                left -= if fits { count(text) } else { 0 };
                assert_eq!(budget.take(text), fits, "{limit} {text}");
            }
        }
    }
}
