//! Counts tokens as language models do, with the cl100k vocabulary.

use std::sync::OnceLock;

use tiktoken::CoreBpe;

use crate::base::offload;
use crate::platform;

/// A longer text is estimated from samples, since some texts take quadratic time.
const EXACT_BYTES: usize = 16 << 10;
const SAMPLES: usize = 32;
const SAMPLE_BYTES: usize = 1024;

/// From this many tokens on, a budget takes plain words without counting them.
const LARGE_BUDGET: usize = 1000;

static VOCABULARY: OnceLock<&CoreBpe> = OnceLock::new();

fn vocabulary() -> &'static CoreBpe {
    VOCABULARY.get_or_init(|| {
        let vocabulary = tiktoken::get_encoding("cl100k_base").expect("compiled in");
        // Unpacking it makes a hundred thousand small buffers, and frees them.
        platform::release_free_memory();
        vocabulary
    })
}

/// Leaves the shared thread if the next count would have to unpack the vocabulary.
pub async fn prepare() {
    if VOCABULARY.get().is_none() {
        offload::leave_shared_thread().await;
    }
}

/// Counts the tokens of `text`, or estimates those of a very long one. The first call is slow.
pub fn count(text: &str) -> usize {
    if text.len() <= EXACT_BYTES {
        return vocabulary().count(text);
    }
    let mut tokens = 0;
    let mut bytes = 0;
    for number in 0..SAMPLES {
        let start = text.floor_char_boundary(text.len() / SAMPLES * number);
        let sample = &text[start..text.floor_char_boundary(start + SAMPLE_BYTES)];
        tokens += vocabulary().count(sample);
        bytes += sample.len();
    }
    (text.len() as f64 * tokens as f64 / bytes as f64) as usize
}

/// Estimates the tokens of a search reply, rather too high, without the vocabulary's 8 MB.
pub fn estimate(text: &str) -> usize {
    text.len().div_ceil(3)
}

/// Takes texts until their tokens would pass a limit.
pub struct Budget {
    /// The limit, less the tokens of the texts that have been counted.
    left: usize,
    /// Texts that were taken without counting. While their upper bounds fit, the vocabulary
    /// need not be loaded, which takes 8 MB.
    uncounted: Vec<String>,
    uncounted_tokens: usize,
    is_large: bool,
}

impl Budget {
    /// Makes a budget with a limit of `tokens`.
    pub fn new(tokens: usize) -> Self {
        Self {
            left: tokens,
            uncounted: Vec::new(),
            uncounted_tokens: 0,
            is_large: tokens >= LARGE_BUDGET,
        }
    }

    /// Returns how many tokens are left at the least.
    pub fn left(&self) -> usize {
        self.left.saturating_sub(self.uncounted_tokens)
    }

    /// Returns a number of tokens that `text` does not exceed.
    ///
    /// A token is at least a byte. Over a long text, letters and spaces come two or more to a
    /// token.
    pub fn upper_bound(&self, text: &str) -> usize {
        let is_plain = |byte: &u8| self.is_large && (byte.is_ascii_lowercase() || *byte == b' ');
        text.len() - text.bytes().filter(is_plain).count() / 2
    }

    /// Takes `text` if it fits, and says whether it did.
    pub fn take(&mut self, text: &str) -> bool {
        let at_most = self.upper_bound(text);
        while self.uncounted_tokens + at_most > self.left {
            let Some(earlier) = self.uncounted.pop() else {
                return self.take_counted(text);
            };
            self.uncounted_tokens -= self.upper_bound(&earlier);
            self.left = self.left.saturating_sub(count(&earlier));
        }
        self.uncounted_tokens += at_most;
        self.uncounted.push(text.to_owned());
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
    fn a_very_long_text_is_estimated_closely() {
        let estimate = count(&" hello world".repeat(100_000));
        assert!(estimate.abs_diff(200_000) < 4000, "{estimate}");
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
