//! Counts tokens as language models do, with the cl100k vocabulary.

use std::sync::LazyLock;

use tiktoken::CoreBpe;

use crate::platform;

static VOCABULARY: LazyLock<&CoreBpe> = LazyLock::new(|| {
    let vocabulary = tiktoken::get_encoding("cl100k_base").expect("compiled in");
    // Unpacking it makes a hundred thousand small buffers, and frees them.
    platform::release_free_memory();
    vocabulary
});

/// Counts the tokens of `text`. The first call is slow, since it unpacks the vocabulary.
pub fn count(text: &str) -> usize {
    VOCABULARY.count(text)
}

/// Takes texts until their tokens would pass a limit.
pub struct Budget<'a> {
    /// The limit, less the tokens of the texts that have been counted.
    left: usize,
    /// Texts that were taken without counting. A token is at least a byte, so while their bytes
    /// fit, the vocabulary need not be loaded.
    uncounted: Vec<&'a str>,
    uncounted_bytes: usize,
}

impl<'a> Budget<'a> {
    /// Makes a budget with a limit of `tokens`.
    pub fn new(tokens: usize) -> Self {
        Self {
            left: tokens,
            uncounted: Vec::new(),
            uncounted_bytes: 0,
        }
    }

    /// Takes `text` if it fits, and says whether it did.
    pub fn take(&mut self, text: &'a str) -> bool {
        while self.uncounted_bytes + text.len() > self.left {
            let Some(earlier) = self.uncounted.pop() else {
                return self.take_counted(text);
            };
            self.uncounted_bytes -= earlier.len();
            self.left -= count(earlier);
        }
        self.uncounted_bytes += text.len();
        self.uncounted.push(text);
        true
    }

    /// Takes `text` if its tokens fit. All earlier texts must have been counted.
    fn take_counted(&mut self, text: &str) -> bool {
        let tokens = count(text);
        if tokens > self.left {
            return false;
        }
        self.left -= tokens;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_words_are_one_token_each() {
        assert_eq!(count("hello world"), 2);
    }

    #[test]
    fn a_budget_takes_exactly_what_counting_everything_would() {
        let texts = [
            "hello world",
            "读取本地文件的内容",
            "a",
            "list the issues of a repository",
            "x y z",
        ];
        for limit in 0..80 {
            let mut budget = Budget::new(limit);
            let mut left = limit;
            for text in texts {
                let fits = count(text) <= left;
                if fits {
                    left -= count(text);
                }
                assert_eq!(budget.take(text), fits, "{limit} {text}");
            }
        }
    }
}
